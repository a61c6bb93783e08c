//! Dtypes, layouts, memory, claims and pending work. Knows nothing of OCaml.
//!
//! This crate is **unstable**: any release may change it. Kernel authors depend on `nx-array`.

#[cfg(not(all(unix, target_endian = "little", target_pointer_width = "64")))]
compile_error!("nx_array needs a 64-bit, little-endian Unix");

pub mod abi;
pub mod arena;
pub mod atomic;
pub mod buffer;
pub mod coalesce;
pub mod descriptor;
pub mod door;
pub mod dtype;
pub mod element;
pub mod error;
pub mod family;
pub mod file_id;
pub mod host;
pub mod layout;
pub mod ledger;
pub mod memory;
mod minifloat;
pub mod moves;
pub mod number;
pub mod overlap;
pub mod process;
pub mod reaper;
pub mod subbyte;
pub mod view;
pub mod work;

pub use buffer::{Array, Buffer};
pub use descriptor::Descriptor;
pub use dtype::{Dtype, Kind};
pub use error::{Answer, Error, Result};
pub use layout::{Layout, LayoutBuf, MAX_NUMEL, MAX_RANK, Shape};
pub use memory::{Claim, Device, Memory};
pub use view::View;

/// Operands that one `nx_read` or one `nx_loop` can hold.
pub const MAX_OPERANDS: usize = 18;
