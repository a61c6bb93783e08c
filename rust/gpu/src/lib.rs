//! How every operation runs on a GPU, from any vendor.
//!
//! Kernels go in order into the device's main queue, and return at once; the ledger records the
//! bytes that each touches. Copies to and from the host go through *channels*, which have queues
//! of their own, and wait only for the kernels that they conflict with.
//!
//! The library's own kernels are written here in the kernel language. Their accesses are not
//! checked: whatever plans a launch gives them only views' own extents and steps.
//!
//! This crate is **unstable**. Its interface is the OCaml library.

mod block;
mod built_in;
mod channel;
mod concat;
mod definitions;
mod elementwise;
mod gpu;
mod hardware;
mod host_scalar;
mod indexing;
mod launch;
mod matmul;
mod order;
mod parameters;
mod progression;
mod rounding;
mod rows;
mod scratch;

pub use block::live_bytes;
pub use channel::{Channel, STAGING_BYTES};
pub use concat::Joiner;
pub use gpu::Gpu;
pub use indexing::Selection;
