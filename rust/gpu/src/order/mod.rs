//! Sorting and searching. Each public method of `Gpu` here is as the host's function of its name,
//! on views that are on it.
//!
//! The sort is a stable merge sort. A group sorts a tile in shared memory, which makes a *run*, and
//! each later pass merges pairs of runs. If only the first few of a row are wanted, every run is
//! cut to that many.

mod in_group;
mod merge_pass;
mod passes;
mod search;
mod tile_pass;

pub(crate) use passes::{Sorted, dtype_for_positions};
