//! What the emitter is asked for, and what it gives.

use crate::access::Analysis;

pub struct Source {
    pub text: String,
    /// The function to call or to launch.
    pub entry: String,
    /// Metal's buffers, by index.
    pub bindings: Vec<Binding>,
    /// These two are what the program's methods of the same names give.
    pub is_cooperative: bool,
    pub stack_bytes: usize,
}

/// What one of Metal's buffers holds, with the name of its parameter.
pub enum Binding {
    Elements(String),
    /// An array's length, as a 64-bit integer.
    Length(String),
    Scalar(String),
}

/// What a kernel's code may take for granted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variant {
    /// For each access, whether it is inside its array.
    pub proved: Vec<bool>,
    /// For each parameter that is a shaped array, an axis whose stride is 1.
    pub unit_axes: Vec<Option<usize>>,
}

impl Variant {
    /// Whether its code is right for a launch that `exact` describes.
    pub fn covers(&self, exact: &Variant) -> bool {
        let mut axes = self.unit_axes.iter().zip(&exact.unit_axes);
        self.proved.iter().zip(&exact.proved).all(|(own, known)| own <= known)
            && axes.all(|(own, known)| own.is_none() || own == known)
    }
}

/// Which accesses are checked as they run.
#[derive(Clone, Copy)]
pub enum Checks<'a> {
    Unproved(&'a Variant, &'a Analysis),
    /// Only those to private arrays, which a user's map may declare. This is for the kernels that
    /// the library writes, whose other accesses are in bounds by construction.
    Private,
}
