//! The host: its loops for each operation, its thread pool, and its way to compile and run C.
//! Everything here takes views that have passed the door.
//!
//! This crate is **unstable**. Kernel authors depend on `nx-array`.

pub mod ahead;
mod cast;
mod compare;
mod compiler;
mod elementwise;
mod format;
mod host;
mod indexing;
pub mod linked;
mod map;
mod matmul;
mod order;
mod owned;
mod partial_totals;
pub mod pool;
mod progression;
mod remainder;
mod rows;
mod sharing;
mod stage_loop;

pub use cast::{cast, fill};
pub use compare::same_bits;
pub use elementwise::elementwise;
pub use host::{Host, launch};
pub use indexing::{Selection, check_indices, gather, scatter};
pub use map::map;
pub use matmul::matmul;
pub use order::{argsort, search_sorted, sort};
pub use pool::context;
pub use progression::progression;
pub use rows::{fused, reduce, row_kernel, scan};
