//! Files as devices, copies between devices, and file formats.
//!
//! This crate is **unstable**. Kernel authors depend on `nx-array`.

pub mod file;
mod file_copy;
pub mod load;
mod pair;
pub mod safetensors;
mod transfer;
pub mod writer;

pub use transfer::transfer;
