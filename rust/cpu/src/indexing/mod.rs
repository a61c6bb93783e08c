//! Indexing by data.
//!
//! Another thread may change indices or a mask at any time. So each is copied before it is used,
//! and an index is forced into range after that copy.

mod check;
mod gather;
mod scatter;
mod selection;
mod units;

pub use check::check_indices;
pub use gather::gather;
pub(crate) use gather::load_each;
pub use scatter::scatter;
pub use selection::Selection;
