//! The host's schedule for all that works along axes: reductions, scans, row kernels, and users'
//! maps that are not plain.
//!
//! The kept axes are cut into *strips*, and the reduced ones into *blocks*. One strip of one block
//! is a tile, which precompiled loops turn into a vector of states. Those vectors are joined
//! pairwise, always splitting at the largest power of two. The order depends on the input's layout
//! alone, and threads take whole subtrees, so the bits never depend on their number.

mod at_level;
mod evaluator;
mod finders;
mod float_extremes;
mod fold_loops;
mod fused;
mod map_loops;
mod patch;
mod plan;
mod reduce;
mod reducer_loops;
mod row_kernel;
mod scan;
mod scan_loops;
mod scratch;
mod state;
mod summariser;
mod tiles;
mod whole;
mod worker;

pub use fused::fused;
pub(crate) use patch::Rows;
pub use reduce::reduce;
pub use row_kernel::row_kernel;
pub use scan::scan;
