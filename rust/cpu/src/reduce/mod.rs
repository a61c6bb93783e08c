//! The host's schedule for every reduction.
//!
//! The outputs are cut into *strips*, and the reduced elements into *blocks*. One strip of one
//! block is a tile, which a *leaf* loop reduces to a vector of states. Those vectors are joined
//! pairwise, always splitting at the largest power of two. The order depends on the input's layout
//! alone, and threads take whole subtrees, so the bits never depend on their number.

mod leaves;
mod plan;
mod state;
mod tasks;
mod worker;

pub use tasks::reduce;
