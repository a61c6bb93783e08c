//! The CUDA device. The driver and NVRTC are loaded at run time, so nothing here needs them to build.
//!
//! Kernels run in order on the default stream of the primary context, and return at once; the
//! timeline records the bytes that each touches. Copies to and from the host run on streams of
//! their own, and wait only for the kernels that they conflict with.
//!
//! This crate is **unstable**. Its interface is the OCaml library.

mod driver;
mod elementwise;
mod generate;
mod gpu;
mod lane;
mod launch;
mod nvrtc;
mod pool;
mod reduce;
mod timeline;

pub use gpu::{Gpu, count, is_in_use};
pub use lane::{Lane, STAGING_BYTES};
