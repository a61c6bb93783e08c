//! Indexing by data. Each method of `Gpu` here is as the host's function of its name, on views that
//! are on it.
//!
//! A copy from the host may change indices while a kernel reads them, so each is forced into range.

mod gather;
mod scatter;
mod selection;

pub use selection::Selection;
