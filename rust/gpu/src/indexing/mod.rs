//! Indexing by data: gathers, scatters and selections. Every view here is on the GPU.
//!
//! A copy from the host may change indices while a kernel reads them, so each is forced into range.

mod gather;
mod scatter;
mod selection;

pub use selection::Selection;
