//! The front end. For each call it claims the operands, chooses the device, allocates the output,
//! waits for pending work, and runs the kernel.
//!
//! It knows OCaml only as a [`Caller`], so `cargo test` can drive all of it. A function that takes
//! a `Door` expects its operands pushed, the written ones first, and admits them itself.
//!
//! *The lock* is the caller's: for OCaml, the domain lock.
//!
//! This crate is **unstable**. Its interface is the OCaml library.

pub mod allocate;
mod backend;
mod background;
pub mod buffers;
mod call;
mod caller;
mod concat;
pub mod copies;
pub mod dlpack;
pub mod entry;
pub mod files;
pub mod gpus;
pub mod indexing;
pub mod kernels;
mod major;
pub mod ops;
pub mod order;
mod pace;
mod pad;
mod quotas;
mod scope;
pub mod stream;
mod transfer;
mod wait;
pub mod work;

pub use background::transfer_async;
pub use caller::{Caller, Heap};
pub use pace::before_allocating;
pub use scope::{Scope, Scoped};
