//! Files as devices, copies between devices, and file formats.
//!
//! This crate is **unstable**. Kernel authors depend on `nx-array`.

mod admitted;
mod bus_error;
mod draft;
mod engine;
pub mod file;
mod file_copy;
pub mod load;
pub mod npy;
mod pair;
pub mod safetensors;
pub mod stream;
mod transfer;
pub mod writer;

pub use engine::transfer_async;
pub use transfer::transfer;
