//! Memory on any device: the claims on it, the work that is pending on it, and the *door*, which
//! claims and checks a kernel's operands.
//!
//! This crate is **unstable**. Kernel authors depend on `nx-array`.

mod admission;
mod allocation;
mod arena;
mod array;
mod buffer;
pub mod cache;
mod descriptor;
pub mod door;
mod family;
mod file_id;
pub mod headroom;
pub mod host;
mod idle_blocks;
pub mod ledger;
mod memory;
pub mod process;
pub mod quota;
pub mod reaper;
mod recent_blocks;
mod site;
mod small_blocks;
mod sync;
pub mod tidy;
mod views;
mod work;

pub use arena::Arena;
pub use array::{Array, report};
pub use buffer::Buffer;
pub use descriptor::Descriptor;
pub use door::Door;
pub use family::Family;
pub use file_id::FileId;
pub use memory::{Backing, Claim, Exclusive, Memory, Pin};
pub use site::{Location, Site};
pub use views::ClaimedView;
pub use work::Work;
