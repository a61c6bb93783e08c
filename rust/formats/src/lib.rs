//! Files as memory, and the formats of arrays in files.
//!
//! It knows no device but the host, and no thread pool. Whoever calls it lends it those.
//!
//! This crate is **unstable**. Its interface is the OCaml library.

mod bus_error;
mod checkpoint;
mod draft;
mod excerpt;
mod file;
pub mod file_copy;
mod json;
mod load;
pub mod npy;
pub mod safetensors;
mod services;
mod writer;

pub use checkpoint::Checkpoint;
pub use file::OpenFile;
pub use load::{MODES, Mode};
pub use services::{Loader, Transfer};
pub use writer::Writer;
