//! What the emitter is asked for, and what it gives.

use crate::access::Analysis;

pub struct Source {
    pub text: String,
    /// The function to call or to launch.
    pub entry: String,
    /// Metal's buffers, by index.
    pub bindings: Vec<Binding>,
    /// These three are what the program's methods of the same names give.
    pub is_cooperative: bool,
    pub stack_bytes: usize,
    pub cost: usize,
}

/// What one of Metal's buffers holds, with the name of its parameter.
pub enum Binding {
    Elements(String),
    /// An array's length, as a 64-bit integer.
    Length(String),
    Scalar(String),
}

/// Which accesses are checked as they run.
#[derive(Clone, Copy)]
pub enum Checks<'a> {
    All,
    /// Those that a launch's check did not prove, by number.
    Unproved(&'a [bool], &'a Analysis),
    /// Only those to private arrays, which a user's map may declare. This is for the library's own
    /// GPU kernels, whose other accesses are in bounds by construction.
    Private,
}
