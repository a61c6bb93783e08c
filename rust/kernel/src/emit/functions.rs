//! Functions, and what all entry points share.

use super::dialect::Dialect;
use super::emitter::Emitter;
use crate::ir::{Expr, Op, POSITIONS, Space, Type, Var};
use crate::resolver::Helper;
use nx_array_core::Result;

/// A parameter's type, ready for a name to follow, and its name.
pub(super) type Parameter = (String, String);

pub(super) fn declarations(parameters: &[Parameter]) -> Vec<String> {
    parameters.iter().map(|(ty, name)| format!("{ty}{name}")).collect()
}

impl<'a> Emitter<'a> {
    /// What every function is given: where its thread is, and whether that has faulted.
    pub(super) fn thread_type(&self) -> String {
        let positions: Vec<String> =
            POSITIONS.iter().map(|position| format!("{}[3]", position.text())).collect();
        let fault = if self.dialect == Dialect::Metal { "" } else { "  i64 *fault;\n" };
        let waiting = if self.has_frames() { "  bool is_waiting;\n" } else { "" };
        format!(
            "typedef struct {{\n  i32 {};\n  bool has_faulted;\n\
             {fault}{waiting}  i32 is_hasty, met_rare;\n}} nx_thread;\n\n",
            positions.join(", ")
        )
    }

    pub(super) fn all_parameters<'v>(
        &mut self,
        vars: impl IntoIterator<Item = &'v Var>,
    ) -> Result<Vec<Parameter>> {
        Ok(vars.into_iter().map(|var| self.parameters(var)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Defines a function, and returns the text of a call that passes variables of the same names.
    pub(super) fn define(
        &mut self,
        (qualifier, name): (&str, &str),
        vars: &[&Var],
        body: &Expr,
    ) -> Result<String> {
        let thread =
            format!("{}nx_thread *", self.dialect.address_space(Space::Private { len: 1 }));
        let parameters =
            [vec![(thread, "nx".into())], self.all_parameters(vars.iter().copied())?].concat();
        let result = self.type_name(&body.ty, &"its result")?;
        let head = format!("{qualifier} {result} {name}({})", declarations(&parameters).join(", "));
        let emit = |this: &mut Self| {
            if body.ty == Type::Unit { this.statement(body) } else { this.give_back(body) }
        };
        self.block(&head, |this| match this.is_resumable(body) {
            true => this.resumable(&result, emit),
            false => emit(this),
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
        // A loop vectorises only if its calls are inlined. Inlining is forced only for a helper
        // that calls no other, since nested calls could make the code grow exponentially.
        let is_small = self.program.features.nodes * function.body.size <= 1 << 16;
        let calls = function.body.find(|part| matches!(part.op, Op::Call(_))).is_some();
        let qualifier =
            match self.dialect == Dialect::C && is_small && !calls && !function.body.has_barrier {
                true => "NX_FN __attribute__((always_inline))",
                false => "NX_FN",
            };
        self.define(
            (qualifier, &name),
            &function.parameters.iter().chain(&helper.captures).collect::<Vec<_>>(),
            &function.body,
        )?;
        self.helper = None;
        self.functions.insert(function.clone(), name);
        Ok(())
    }

    pub(super) fn define_body(&mut self) -> Result<String> {
        let program = self.program;
        let vars: Vec<&Var> =
            program.parameters.iter().chain(&program.features.threadgroup_arrays).collect();
        self.define(("NX_FN", "nx_body"), &vars, &program.body)
    }

    /// Declares `nx`, given the text of each position along an axis.
    pub(super) fn start_thread(&mut self, position: impl Fn(usize) -> [String; 3]) {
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

    pub(super) fn declare_threadgroup_arrays(&mut self, qualifier: &str) -> Result<()> {
        for array in &self.program.features.threadgroup_arrays {
            let declaration = self.sized_array(array)?;
            self.line(format!("{qualifier}{declaration};"));
        }
        Ok(())
    }
}
