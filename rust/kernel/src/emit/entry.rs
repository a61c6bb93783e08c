//! Functions, and each dialect's entry point.
//!
//! C and CUDA take their arguments as 64-bit words, two for an array and one for a scalar.

use super::interior::Interior;
use super::{Dialect, Emitter};
use crate::ir::{Expr, Op, POSITIONS, Space, Type, Var};
use crate::program::Helper;
use nx_array_core::Result;

const METAL_SLOTS: usize = 31;

/// What Metal's buffer of some index holds, in the order of the OCaml side's type.
pub enum Binding {
    Elements(String),
    /// An array's length, as a 64-bit integer.
    Length(String),
    Scalar(String),
}

fn declarations(parameters: &[(String, String)]) -> Vec<String> {
    parameters.iter().map(|(ty, name)| format!("{ty}{name}")).collect()
}

fn has_store(expr: &Expr) -> bool {
    expr.find(|part| part.op == Op::Assign && part.args[0].as_var().is_none()).is_some()
}

/// Whether a thread touches no array after a store. GCC, once told that a loop's iterations are
/// independent, also reorders the accesses within one.
fn stores_only_at_the_end(mut body: &Expr) -> bool {
    while body.is_link() && !has_store(&body.args[0]) {
        body = &body.args[1];
    }
    match body.op {
        Op::If => !has_store(&body.args[0]) && body.args[1..].iter().all(stores_only_at_the_end),
        Op::Assign => !body.args.iter().any(has_store),
        _ => !has_store(body),
    }
}

impl<'a> Emitter<'a> {
    /// What every function is given: where its thread is, and whether that has faulted.
    pub(super) fn thread_type(&self) -> String {
        let positions: Vec<String> =
            POSITIONS.iter().map(|position| format!("{}[3]", position.text())).collect();
        let fault = if self.dialect == Dialect::Metal { "" } else { "  i64 *fault;\n" };
        let interior = if self.interior.is_some() { "  bool is_interior;\n" } else { "" };
        format!(
            "typedef struct {{\n  i32 {};\n  bool has_faulted;\n{fault}{interior}}} nx_thread;\n\n",
            positions.join(", ")
        )
    }

    fn all_parameters<'v>(
        &mut self,
        vars: impl IntoIterator<Item = &'v Var>,
    ) -> Result<Vec<(String, String)>> {
        Ok(vars.into_iter().map(|var| self.parameters(var)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Defines a function, and returns the text of a call that passes variables of the same names.
    fn define(&mut self, name: &str, vars: &[&Var], body: &Expr) -> Result<String> {
        let thread =
            format!("{}nx_thread *", self.dialect.address_space(Space::Private { len: 1 }));
        let parameters =
            [vec![(thread, "nx".into())], self.all_parameters(vars.iter().copied())?].concat();
        let result = self.type_name(&body.ty, &"its result")?;
        // The loop around a body vectorises only if that is inlined.
        let inlined = if self.dialect == Dialect::C && self.helper.is_none() {
            "__attribute__((always_inline)) "
        } else {
            ""
        };
        let head =
            format!("NX_FN {inlined}{result} {name}({})", declarations(&parameters).join(", "));
        self.block(&head, |this| {
            if body.ty == Type::Unit { this.statement(body) } else { this.give_back(body) }
        })?;
        self.line("");
        Ok(format!(
            "{name}({})",
            parameters.into_iter().map(|(_, name)| name).collect::<Vec<_>>().join(", ")
        ))
    }

    pub(super) fn define_helper(&mut self, helper: &'a Helper) -> Result<()> {
        let function = &helper.function;
        let name = self.fresh(&function.name);
        self.helper = Some(&function.name);
        self.define(
            &name,
            &function.parameters.iter().chain(&helper.captures).collect::<Vec<_>>(),
            &function.body,
        )?;
        self.helper = None;
        self.functions.insert(function.clone(), name);
        Ok(())
    }

    fn define_body(&mut self) -> Result<String> {
        let program = self.program;
        let vars: Vec<&Var> =
            program.parameters.iter().chain(&program.features.threadgroup_arrays).collect();
        self.define("nx_body", &vars, &program.body)
    }

    /// Declares `nx`, given the text of each position along an axis.
    fn start_thread(&mut self, position: impl Fn(usize) -> [String; 3]) {
        self.line("nx_thread self = {");
        for (k, known) in POSITIONS.iter().enumerate() {
            self.line(format!("  /* {} */ {{{}}},", known.text(), position(k).join(", ")));
        }
        self.line(if self.dialect == Dialect::Metal { "  false};" } else { "  0, fault};" });
        self.line(format!(
            "{}nx_thread *nx = &self;",
            self.dialect.address_space(Space::Private { len: 1 })
        ));
    }

    fn declare_threadgroup_arrays(&mut self, qualifier: &str) -> Result<()> {
        for array in &self.program.features.threadgroup_arrays {
            let declaration = self.sized_array(array)?;
            self.line(format!("{qualifier} {declaration};"));
        }
        Ok(())
    }

    fn unpack_words(&mut self, parameters: &[(String, String)]) {
        for (k, (ty, name)) in parameters.iter().enumerate() {
            self.line(format!("{ty}const {name} = *({ty}const *)&words[{k}];"));
        }
    }

    /// Lets the compiler vectorise the next loop, if its iterations share nothing but arrays.
    fn promise_independence(&mut self) {
        let features = &self.program.features;
        let has_packed_array = self.program.parameters.iter().any(|var| {
            var.ty
                .as_array()
                .and_then(|array| array.element.dtype())
                .is_some_and(|dtype| dtype.is_packed())
        });
        if features.private_bytes == 0
            && features.atomic_arrays.is_empty()
            && !has_packed_array
            && !self.has_checks()
            && stores_only_at_the_end(&self.program.body)
            && !self.program.helpers.iter().any(|helper| has_store(&helper.function.body))
        {
            self.line("#if defined(__clang__)\n#pragma clang loop vectorize(assume_safety)\n#else\n#pragma GCC ivdep\n#endif");
        }
    }

    pub(super) fn kernel_entry(&mut self) -> Result<(String, Vec<Binding>)> {
        if self.dialect == Dialect::C {
            self.interior = Interior::of(self.program);
        }
        let call = self.define_body()?;
        let (name, program) = (super::identifier(&self.program.name, 0), self.program);
        let parameters = self.all_parameters(&program.parameters)?;
        match self.dialect {
            Dialect::C => self.c_entry(&name, &parameters, &call)?,
            Dialect::Cuda => self.cuda_entry(&name, &parameters, &call)?,
            Dialect::Metal => {
                return self
                    .metal_entry(&name, &parameters, &call)
                    .map(|bindings| (name, bindings));
            }
        }
        Ok((name, Vec::new()))
    }

    /// Runs the threads of a box of the grid. `sizes` is the grid's, then a group's.
    fn c_entry(&mut self, name: &str, parameters: &[(String, String)], call: &str) -> Result<()> {
        let head = format!(
            "void {name}(const u64 *words, const i32 *sizes, const i32 *first, const i32 *end, i64 *fault)"
        );
        self.block(&head, |this| {
            this.unpack_words(parameters);
            this.line("const i32 grid[3] = {sizes[0], sizes[1], sizes[2]}, group[3] = {sizes[3], sizes[4], sizes[5]};");
            this.line("const i32 first_x = first[0], end_x = end[0];");
            this.block("for (i32 z = first[2]; z < end[2]; z++)", |this| {
                this.block("for (i32 y = first[1]; y < end[1]; y++)", |this| this.c_row(call))
            })
        })
    }

    fn start_c_thread(&mut self, x: &str) {
        let texts = [
            "ID",
            "ID % group[N]",
            "ID / group[N]",
            "group[N]",
            "grid[N]",
            "(grid[N] - 1) / group[N] + 1",
        ];
        self.start_thread(|k| {
            [(x, "0"), ("y", "1"), ("z", "2")]
                .map(|(id, n)| texts[k].replace("ID", id).replace('N', n))
        });
    }

    fn c_threads(&mut self, first: &str, end: &str, statements: &[&str]) -> Result<()> {
        self.promise_independence();
        self.block(&format!("for (i32 x = {first}; x < {end}; x++)"), |this| {
            this.start_c_thread("x");
            statements.iter().for_each(|statement| this.line(format!("{statement};")));
            Ok(())
        })
    }

    fn c_row(&mut self, call: &str) -> Result<()> {
        let Some(interior) = self.interior.clone() else {
            return self.c_threads("first_x", "end_x", &[call]);
        };
        self.line("i64 inner_first = first_x, inner_end = end_x;");
        self.start_c_thread("first_x");
        self.narrow_to(&interior)?;
        self.c_threads("(i32)inner_first", "(i32)inner_end", &["self.is_interior = 1", call])?;
        self.block("for (i32 side = 0; side < 2; side++)", |this| {
            this.line(
                "const i32 from = side ? inner_end : first_x, to = side ? end_x : inner_first;",
            );
            this.c_threads("from", "to", &[call])
        })
    }

    fn cuda_entry(
        &mut self,
        name: &str,
        parameters: &[(String, String)],
        call: &str,
    ) -> Result<()> {
        let mut declared = declarations(parameters);
        declared.push("i32 grid_x, i32 grid_y, i32 grid_z, i64 *fault".into());
        self.block(&format!("extern \"C\" __global__ void {name}({})", declared.join(", ")), |this| {
            this.declare_threadgroup_arrays("__shared__")?;
            let texts = ["(blockIdx.N * blockDim.N + threadIdx.N)", "threadIdx.N", "blockIdx.N", "blockDim.N", "grid_N", "gridDim.N"];
            this.start_thread(|k| ["x", "y", "z"].map(|axis| format!("(i32){}", texts[k].replace('N', axis))));
            // Generated programs go by their group's position, and cooperative ones fill their groups.
            if !matches!(this.checks, super::Checks::Private) && !this.program.is_cooperative() {
                this.line("if (nx->global_id[0] >= grid_x || nx->global_id[1] >= grid_y || nx->global_id[2] >= grid_z) return;");
            }
            this.line(format!("{call};"));
            Ok(())
        })
    }

    fn metal_entry(
        &mut self,
        name: &str,
        parameters: &[(String, String)],
        call: &str,
    ) -> Result<Vec<Binding>> {
        let bindings = self.program.parameters.iter().flat_map(|var| match var.ty.as_array() {
            Some(_) => vec![Binding::Elements(var.name.clone()), Binding::Length(var.name.clone())],
            None => vec![Binding::Scalar(var.name.clone())],
        });
        let bindings: Vec<Binding> = bindings.collect();
        if let Some(Binding::Elements(extra) | Binding::Length(extra) | Binding::Scalar(extra)) =
            bindings.get(METAL_SLOTS)
        {
            let what = format!("{} buffer slots, only {METAL_SLOTS}", bindings.len());
            return Err(self.unsupported(&what, &format_args!("parameter {extra:?}")));
        }
        let buffer = |(slot, (ty, name)): (usize, &(String, String))| match ty.ends_with('*') {
            true => format!("{ty}{name} [[buffer({slot})]]"),
            false => format!("constant {ty}&{name} [[buffer({slot})]]"),
        };
        let attributes = [
            "thread_position_in_grid",
            "thread_position_in_threadgroup",
            "threadgroup_position_in_grid",
            "dispatch_threads_per_threadgroup",
            "threads_per_grid",
            "threadgroups_per_grid",
        ];
        let positions = POSITIONS
            .iter()
            .zip(attributes)
            .map(|(known, own)| format!("uint3 {} [[{own}]]", known.text()));
        let declared: Vec<String> =
            parameters.iter().enumerate().map(buffer).chain(positions).collect();
        self.block(&format!("kernel void {name}(\n    {})", declared.join(",\n    ")), |this| {
            this.declare_threadgroup_arrays("threadgroup")?;
            this.start_thread(|k| {
                ["x", "y", "z"].map(|axis| format!("(i32){}.{axis}", POSITIONS[k].text()))
            });
            this.line(format!("{call};"));
            Ok(())
        })?;
        Ok(bindings)
    }

    /// The first `inputs` parameters are elements of `runs[1..]`, and the others are in `words`.
    pub(super) fn elements_entry(&mut self, inputs: usize) -> Result<(String, Vec<Binding>)> {
        let call = self.define_body()?;
        let (name, program) = (super::identifier(&self.program.name, 0), self.program);
        let parameters = self.all_parameters(&program.parameters)?;
        let result = self.element_type(&program.body.ty, &"its result")?;
        self.block(
            &format!("void {name}(void *const *runs, i64 count, const u64 *words, i64 *fault)"),
            |this| {
                this.unpack_words(&parameters[inputs..]);
                this.line(format!("{result} *const output = runs[0];"));
                for (k, input) in program.parameters[..inputs].iter().enumerate() {
                    let stored = this.element_type(&input.ty, &"a parameter")?;
                    this.line(format!("const {stored} *const input{k} = runs[{}];", k + 1));
                }
                this.line("nx_thread self = {.fault = fault}, *nx = &self;");
                this.promise_independence();
                this.block("for (i64 i = 0; i < count; i++)", |this| {
                    for (k, (ty, name)) in parameters[..inputs].iter().enumerate() {
                        this.line(format!("const {ty}{name} = input{k}[i];"));
                    }
                    this.line(format!("output[i] = {call};"));
                    Ok(())
                })
            },
        )?;
        Ok((name, Vec::new()))
    }
}
