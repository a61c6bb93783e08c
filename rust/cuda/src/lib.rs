//! NVIDIA's GPUs as devices. The driver, NVRTC and cuBLAS are loaded at run time, so nothing here
//! needs them to build.
//!
//! This crate is **unstable**. Its interface is the OCaml library.

mod context;
mod cublas;
mod device;
mod driver;
mod fences;
mod nvrtc;

pub use context::count;
pub use device::{Cuda, name};
