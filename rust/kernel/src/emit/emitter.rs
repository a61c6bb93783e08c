//! The emitter's state: names, types, and the lines so far. Its other files add methods to it.

use super::dialect::Dialect;
use super::source::Checks;
use super::text::identifier;
use crate::ir::{Composite, Function, Unique, Var};
use crate::program::Program;
use nx_array_core::{Result, invalid};
use std::collections::{BTreeMap, BTreeSet};

/// What a thread on the host keeps while it waits at a barrier. See `resumable.rs`.
#[derive(Default)]
pub(super) struct Frame {
    /// The declaration of each field.
    pub fields: Vec<String>,
    /// `None` unless the function being emitted can be resumed.
    pub current: Option<Resumable>,
}

pub(super) struct Resumable {
    /// The field that says where the function stopped, or 0.
    pub field: String,
    /// The places where it may stop, so far.
    pub stops: usize,
    /// A statement that returns from it, with a value that nobody will look at.
    pub leave: String,
}

/// What is special to the loop copy being emitted. See `c_loops.rs` and `c_edges.rs`.
#[derive(Clone, Default)]
pub(super) struct LoopCopy {
    /// The outcomes of comparisons, by their addresses.
    pub assumed: BTreeMap<usize, bool>,
    /// Whether it runs only at an edge, so that the loops inside it need no further copies.
    pub is_at_edge: bool,
    /// Whether a guard around it wraps, which is too rare to be worth clipping any loop.
    pub is_wrapping: bool,
    /// Whether it leaves out its stores.
    pub is_probe: bool,
    /// The text of loads that come from an unpacked block, by their numbers.
    pub unpacked: BTreeMap<usize, String>,
    /// Where a thread that returns jumps to.
    pub label: Option<String>,
}

pub(super) struct Emitter<'a> {
    pub dialect: Dialect,
    pub program: &'a Program,
    pub checks: Checks<'a>,
    /// Every name ends in a number of its own, so no two collide, and none is a keyword.
    pub names_issued: usize,
    pub variables: BTreeMap<Var, String>,
    pub functions: BTreeMap<Unique<Function>, String>,
    pub composites: BTreeMap<Unique<Composite>, String>,
    /// Each comes after those that it contains.
    pub type_definitions: String,
    /// Each type whose layout Rust relies on, with its size and alignment. The source asserts them.
    pub assumed_layouts: BTreeSet<(String, (usize, usize))>,
    /// The statements of the block being emitted.
    pub lines: Vec<String>,
    /// The helper being emitted, if it is not the kernel's body.
    pub helper: Option<&'a str>,
    pub copy: LoopCopy,
    pub frame: Frame,
    /// Those of the function being emitted. See `pieces.rs`.
    pub pieces: Vec<String>,
    pub is_in_piece: bool,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(program: &'a Program, dialect: Dialect, checks: Checks<'a>) -> Emitter<'a> {
        Emitter {
            dialect,
            program,
            checks,
            names_issued: 0,
            variables: BTreeMap::new(),
            functions: BTreeMap::new(),
            composites: BTreeMap::new(),
            type_definitions: String::new(),
            assumed_layouts: BTreeSet::new(),
            lines: Vec::new(),
            helper: None,
            copy: LoopCopy::default(),
            frame: Frame::default(),
            pieces: Vec::new(),
            is_in_piece: false,
        }
    }

    pub(super) fn unsupported(
        &self,
        what: &str,
        place: &dyn std::fmt::Display,
    ) -> nx_array_core::Error {
        let dialect = ["C", "CUDA", "Metal"][self.dialect as usize];
        let helper = self.helper.map_or(String::new(), |name| format!("helper {name:?} of "));
        invalid!(
            "{dialect} cannot have {what}, as in {place}, in {helper}kernel {:?}",
            self.program.name
        )
    }

    pub(super) fn assume_layout(&mut self, ty: &str, size_and_alignment: (usize, usize)) {
        self.assumed_layouts.insert((ty.into(), size_and_alignment));
    }

    pub(super) fn fresh(&mut self, name: &str) -> String {
        self.names_issued += 1;
        identifier(name, self.names_issued)
    }

    pub(super) fn name(&mut self, var: &Var) -> String {
        if !self.variables.contains_key(var) {
            let name = self.fresh(&var.name);
            self.variables.insert(var.clone(), name);
        }
        self.variables[var].clone()
    }

    pub(super) fn line(&mut self, text: impl Into<String>) {
        self.lines.push(text.into());
    }

    /// Runs `emit`, and returns its statements instead of appending them.
    pub(super) fn apart<T>(
        &mut self,
        emit: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Vec<String>, T)> {
        let outer = std::mem::take(&mut self.lines);
        let result = emit(self)?;
        Ok((std::mem::replace(&mut self.lines, outer), result))
    }

    /// Appends `head {`, and the statements indented. The caller closes it.
    pub(super) fn open(&mut self, head: &str, inner: Vec<String>) {
        self.line(format!("{head} {{"));
        self.lines.extend(
            inner
                .into_iter()
                .map(|line| if line.starts_with('#') { line } else { format!("  {line}") }),
        );
    }

    pub(super) fn block(
        &mut self,
        head: &str,
        emit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (inner, ()) = self.apart(emit)?;
        self.open(head, inner);
        self.line("}");
        Ok(())
    }
}
