//! The kernel language: its IR, the analysis of its indices, and one emitter with three dialects.
//! Nothing here compiles or runs a kernel.
//!
//! This crate is **unstable**. Its interface is the OCaml library `nx_array.kernel`.

pub mod access;
pub mod affine;
mod argument;
pub mod body;
mod check;
pub mod emit;
mod geometry;
mod interval;
pub mod ir;
mod program;
pub mod stack;
pub mod traced;

pub use argument::Argument;
pub use check::check;
pub use geometry::{Geometry, MAX_GRID};
pub use program::Program;
