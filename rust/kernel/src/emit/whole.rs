//! Putting a source together.

use super::dialect::Dialect;
use super::emitter::Emitter;
use super::maths;
use super::prelude;
use super::source::{Binding, Checks, Source};
use super::text::identifier;
use crate::program::Program;
use crate::stack;
use nx_array_core::Result;

/// The source of a kernel, whose body is a statement.
pub fn kernel(program: &Program, dialect: Dialect, checks: Checks) -> Result<Source> {
    Emitter::new(program, dialect, checks).finish()
}

impl Emitter<'_> {
    fn define_entry(&mut self, name: &str) -> Result<Vec<Binding>> {
        if self.dialect == Dialect::C {
            return self.c_entry(name).map(|()| Vec::new());
        }
        let call = self.define_body()?;
        match self.dialect {
            Dialect::Metal => self.metal_entry(name, &call),
            _ => self.cuda_entry(name, &call).map(|()| Vec::new()),
        }
    }

    fn finish(mut self) -> Result<Source> {
        let (program, entry) = (self.program, identifier(&self.program.name, 0));
        let bindings = stack::for_trees(|| {
            program
                .helpers
                .iter()
                .try_for_each(|it| self.after_its_pieces(|this| this.define_helper(it)))?;
            self.after_its_pieces(|this| this.define_entry(&entry))
        })?;
        // A launch passes 64-bit words and 32-bit sizes, and reads a fault as 64-bit integers.
        self.assume_layout("i32", (4, 4));
        self.assume_layout("i64", (8, 8));
        let assertion = |(ty, layout): &(String, _)| self.dialect.layout_assertion(ty, *layout);
        let assertions: String = self.assumed_layouts.iter().map(assertion).collect();
        let (types, frame) = (&self.type_definitions, self.frame_type());
        let code = format!("{types}{frame}{assertions}\n{}", self.lines.join("\n"));
        let (header, prelude) = (self.dialect.header(), prelude::needed_by(&code, self.dialect));
        let mut header = header + &maths::qualifier(program, self.dialect);
        if self.dialect == Dialect::Cuda && !program.keeps_nans {
            header.push_str("#define NX_ANY_NAN\n");
        }
        Ok(Source {
            text: format!("{header}{}{prelude}{}\n", self.thread_type(), code.trim_end()),
            entry,
            bindings,
            is_cooperative: program.is_cooperative(),
            stack_bytes: program.stack_bytes(),
        })
    }
}
