//! Converting contiguous runs between any two dtypes, through a hub.
//!
//! There is one loop from each dtype to its hub and one from each hub to each dtype. A pair runs
//! the two in turn, a block at a time, so code grows with the dtypes and not with their pairs.

mod conversion;
mod half_floats;
mod narrowing;

pub use conversion::{BLOCK, Conversion, ConversionBlock};
