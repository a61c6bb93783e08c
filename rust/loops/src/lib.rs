//! The loop engine: it orders axes for memory, tiles them, and splits the tiles across threads.
//!
//! A kernel is only ever a loop over contiguous runs. The engine hands it an operand's own memory
//! where that is contiguous, and otherwise *stages* the operand through a buffer that stays in the
//! cache: strided, reversed, broadcast, transposed and sub-byte operands all become plain runs.
//! The library's own light kernels also take an input that is one element all along a run.
//!
//! This crate has no statics, and is **unstable**. Kernel authors depend on `nx-array`.

pub mod blocks;
mod boxes;
mod bypass;
pub mod convert;
pub mod cut;
mod engine;
#[cfg(target_arch = "x86_64")]
mod every_other;
mod grid;
#[cfg(target_arch = "x86_64")]
pub mod half_loop;
mod job;
pub mod lines;
pub mod maths_loop;
mod place;
mod plan;
mod planes;
pub mod row_loop;
mod short_copy;
pub mod simd;
mod small_job;
pub mod staged;
mod subbyte_runs;
mod thin_planes;
mod transpose;
#[cfg(target_arch = "x86_64")]
mod transpose_lines;
pub mod uncached;
mod windows;
mod work;

pub use boxes::move_box;
pub use engine::{Context, Serial, Workers};
pub use place::{Axis, Place};
pub use short_copy::{copy_ends, copy_exactly};
pub use simd::Level;
pub use work::{Body, Work};
