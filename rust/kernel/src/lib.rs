//! The kernel language: its IR, the analysis of its indices, and one emitter with three dialects.
//! Nothing here compiles or runs a kernel.
//!
//! This crate is **unstable**. Its interface is the OCaml library `nx_array.kernel`.

pub mod access;
pub mod affine;
mod argument;
pub mod body;
mod check;
mod edges;
pub mod emit;
mod facts;
pub mod formula;
mod geometry;
mod in_place;
mod interval;
pub mod ir;
mod program;
mod resolver;
pub mod stack;
pub mod stages;
pub mod traced;
mod walker;
mod world;

pub use argument::Argument;
pub use check::Verdict;
pub use geometry::{Geometry, MAX_GRID};
pub use program::{MAX_THREADGROUP_BYTES, Program};
pub use walker::analyse;
pub use world::{Numbers, World, evaluate};
