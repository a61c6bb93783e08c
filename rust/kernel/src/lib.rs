//! The kernel language: its IR, affine index analysis, one emitter with three dialects, and the
//! host's way to compile and run what that emits.
//!
//! This crate is **unstable**. Its interface is the OCaml library `nx_array.kernel`.

pub mod access;
pub mod affine;
pub mod cache;
mod check;
mod compiler;
pub mod emit;
mod interval;
pub mod ir;
pub mod launch;
pub mod map;
pub mod program;
pub mod stack;
