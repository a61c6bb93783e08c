//! The entry points of C. Each takes its arguments as 64-bit words: two for an array, and one for
//! a scalar.

use super::emitter::Emitter;
use super::functions::Parameter;
use super::interior::{Bound, Interior};
use super::text::bare;
use crate::ir::{Expr, Op};
use nx_array_core::Result;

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

impl Emitter<'_> {
    fn unpack_words(&mut self, parameters: &[Parameter]) {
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
            self.line(
                "#if defined(__clang__)\n#pragma clang loop vectorize(assume_safety)\n\
                 #else\n#pragma GCC ivdep\n#endif",
            );
        }
    }

    /// Runs the threads of the box from `first` up to `end`, which for a cooperative kernel is
    /// whole groups. `sizes` is the grid's, then a group's.
    pub(super) fn c_entry(&mut self, name: &str, call: &str) -> Result<()> {
        let parameters = self.all_parameters(&self.program.parameters)?;
        let head = format!(
            "void {name}(const u64 *words, const i32 *sizes, const i32 *first, const i32 *end, \
             i64 *fault)"
        );
        self.block(&head, |this| {
            this.unpack_words(&parameters);
            this.line("const i32 grid[3] = {sizes[0], sizes[1], sizes[2]};");
            this.line("const i32 group[3] = {sizes[3], sizes[4], sizes[5]};");
            if this.program.is_cooperative() {
                return this.each_group(call);
            }
            this.line("const i32 first_x = first[0], end_x = end[0];");
            this.block("for (i32 z = first[2]; z < end[2]; z++)", |this| {
                this.block("for (i32 y = first[1]; y < end[1]; y++)", |this| this.c_row(call))
            })
        })
    }

    /// Declares `nx` for the thread at `x`, and at the variables `y` and `z`.
    pub(super) fn start_c_thread(&mut self, x: &str) {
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

    /// The loops over one row of threads: one over its interior, if it has one, and one over the
    /// rest. See `interior.rs`.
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

    /// Narrows the variables `inner_first` and `inner_end`, given `nx` for any thread of the row.
    fn narrow_to(&mut self, interior: &Interior) -> Result<()> {
        for bound in &interior.bounds {
            let (Bound::Holds(expr) | Bound::From(expr, _) | Bound::Below(expr, _)) = bound;
            let value = self.value(expr)?;
            let limit = |gap: &i32| format!("(i64){value} + {gap}");
            self.line(match bound {
                Bound::Holds(_) => format!("if (!({})) inner_end = 0;", bare(&value)),
                Bound::From(_, gap) => {
                    format!("inner_first = nx_max_i64(inner_first, {});", limit(gap))
                }
                Bound::Below(_, gap) => {
                    format!("inner_end = nx_min_i64(inner_end, {});", limit(gap))
                }
            });
        }
        self.line("if (inner_first >= inner_end) inner_first = inner_end = end_x;");
        Ok(())
    }

    /// The first `inputs` parameters are elements of `runs[1..]`, and the others are in `words`.
    pub(super) fn elements_entry(&mut self, name: &str, call: &str, inputs: usize) -> Result<()> {
        let program = self.program;
        let parameters = self.all_parameters(&program.parameters)?;
        let result = self.element_type(&program.body.ty, &"its result")?;
        let head =
            format!("void {name}(void *const *runs, i64 count, const u64 *words, i64 *fault)");
        self.block(&head, |this| {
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
        })
    }
}
