//! The trait that every device implements, and users' kernels, which any of them can run.
//!
//! This crate is **unstable**. Its interface is the OCaml library.

mod code;
mod device;
pub mod disk_cache;
mod fault;
mod kernel;
mod map;
mod variants;

pub use code::{Code, Loaded};
pub use device::{ALIGNMENT, Call, Command, Device, Direction, Queue};
pub use fault::Fault;
pub use kernel::{Kernel, Launch, MAX_PARAMETERS};
pub use map::Map;
pub use variants::{Variants, identity};
