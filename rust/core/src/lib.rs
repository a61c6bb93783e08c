//! Dtypes, elements, layouts and views. It knows nothing of OCaml, and has no statics.
//!
//! This crate is **unstable**: any release may change it. Kernel authors depend on `nx-array`.

#[cfg(not(all(unix, target_endian = "little", target_pointer_width = "64")))]
compile_error!("nx_array needs a 64-bit, little-endian Unix");

pub mod abi;
mod any_element;
pub mod axes;
pub mod bump;
pub mod coalesce;
pub mod dtype;
pub mod element;
pub mod error;
pub mod fallible;
mod few;
pub mod layout;
mod limits;
mod minifloat;
pub mod moves;
pub mod overlap;
pub mod pair;
pub mod panics;
pub mod subbyte;
pub mod view;

pub use any_element::AnyElement;
pub use dtype::{Dtype, Kind};
pub use error::{Answer, Error, Result};
pub use few::Few;
pub use layout::{Layout, LayoutBuf, Shape};
pub use limits::{MAX_NUMEL, MAX_OPERANDS, MAX_RANK};
pub use view::View;
