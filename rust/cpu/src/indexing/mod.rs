//! Indexing by data.
//!
//! Another thread may change indices or a mask at any time. So a mask is copied, and an index is
//! read once for each use and then forced into range.

mod check;
mod gather;
mod permuted;
mod scatter;
mod selection;
mod units;
mod updates;

pub use check::check_indices;
pub use gather::gather;
pub(crate) use gather::load_each;
pub use scatter::scatter;
pub use selection::Selection;
