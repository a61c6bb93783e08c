//! The trait that every device implements, and users' kernels, which any of them can run.
//!
//! This crate is **unstable**. Its interface is the OCaml library.

pub mod application;
mod checked;
mod code;
mod device;
pub mod disk_cache;
mod fault;
mod kernel;
mod launch;
mod map;
mod shapes;
mod variants;

pub use code::{Code, Loaded};
pub use device::{
    ALIGNMENT, Call, Command, Dense, DenseProduct, Device, Direction, LISTED_ALIGNMENT, Queue,
};
pub use fault::Fault;
pub use kernel::{Kernel, MAX_PARAMETERS};
pub use launch::Launch;
pub use map::{Map, Role};
pub use variants::{Variants, identity};
