//! NVIDIA's GPUs as devices. The driver and NVRTC are loaded at run time, so nothing here needs
//! them to build.
//!
//! This crate is **unstable**. Its interface is the OCaml library.

mod context;
mod device;
mod driver;
mod fences;
mod nvrtc;

pub use context::count;
pub use device::{Cuda, name};
