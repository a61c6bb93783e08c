//! The host's kernels and its thread pool. They take views that have passed the door.
//!
//! This crate is **unstable**. Kernel authors depend on `nx-array`.

mod cast;
mod compare;
pub mod concat;
pub mod convert;
pub mod elementwise;
mod half_floats;
pub mod pool;
pub mod reduce;

pub use cast::{cast, fill};
pub use compare::same_bits;
use nx_array_loops::{Context, Level};

/// The best instruction set, and the process's pool.
#[inline]
pub fn context() -> Context<'static> {
    Context { level: Level::best(), workers: &pool::Shared }
}
