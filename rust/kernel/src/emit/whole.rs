//! Putting a source together.

use super::dialect::Dialect;
use super::emitter::Emitter;
use super::interior::Interior;
use super::prelude;
use super::source::{Binding, Checks, Source};
use super::text::identifier;
use crate::program::Program;
use crate::stack;
use nx_array_core::Result;

/// The source of a kernel, whose body is a statement.
pub fn kernel(program: &Program, dialect: Dialect, checks: Checks) -> Result<Source> {
    let mut emitter = Emitter::new(program, dialect, checks);
    if dialect == Dialect::C && !program.is_cooperative() {
        emitter.interior = stack::for_trees(|| Interior::of(program));
    }
    emitter.finish(|this, name, call| match dialect {
        Dialect::C => this.c_entry(name, call).map(|()| Vec::new()),
        Dialect::Cuda => this.cuda_entry(name, call).map(|()| Vec::new()),
        Dialect::Metal => this.metal_entry(name, call),
    })
}

/// C for a loop over contiguous runs. The program's body is the value of one element, and its first
/// `inputs` parameters are elements too.
pub fn run_of_elements(program: &Program, inputs: usize) -> Result<Source> {
    Emitter::new(program, Dialect::C, Checks::All)
        .finish(|this, name, call| this.elements_entry(name, call, inputs).map(|()| Vec::new()))
}

impl Emitter<'_> {
    /// `define_entry` is given the entry point's name, and the text of a call of the body.
    fn finish(
        mut self,
        define_entry: impl FnOnce(&mut Self, &str, &str) -> Result<Vec<Binding>>,
    ) -> Result<Source> {
        let (program, entry) = (self.program, identifier(&self.program.name, 0));
        let bindings = stack::for_trees(|| {
            program.helpers.iter().try_for_each(|helper| self.define_helper(helper))?;
            let call = self.define_body()?;
            define_entry(&mut self, &entry, &call)
        })?;
        // A launch passes 64-bit words and 32-bit sizes, and reads a fault as 64-bit integers.
        self.assume_layout("i32", (4, 4));
        self.assume_layout("i64", (8, 8));
        let assertion = |(ty, layout): &(String, _)| self.dialect.layout_assertion(ty, *layout);
        let assertions: String = self.assumed_layouts.iter().map(assertion).collect();
        let (types, frame) = (&self.type_definitions, self.frame_type());
        let code = format!("{types}{frame}{assertions}\n{}", self.lines.join("\n"));
        let (header, prelude) = (self.dialect.header(), prelude::needed_by(&code, self.dialect));
        Ok(Source {
            text: format!("{header}{}{prelude}{}\n", self.thread_type(), code.trim_end()),
            entry,
            bindings,
            is_cooperative: program.is_cooperative(),
            stack_bytes: program.stack_bytes(),
            cost: program.cost(),
        })
    }
}
