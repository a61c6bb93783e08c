//! Sorting and searching.
//!
//! A tile of rows is copied to private memory as [ranks](nx_array_ops::order), which are plain
//! signed integers. So there is a sort for each width, and no other thread can change what it
//! reads.

mod argsort;
mod keys;
#[cfg(target_arch = "x86_64")]
mod quicksort;
#[cfg(target_arch = "x86_64")]
mod registers;
mod search;
mod short_rows;
mod sort;
mod tiles;
mod top_k;

pub use argsort::argsort;
pub use search::search_sorted;
pub use sort::sort;
