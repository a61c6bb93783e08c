//! Named arrays in one file or in many, which are read one at a time.

mod catalogue;
mod conversion;
mod folder;
mod index;
mod nearest;
mod shard;

pub use catalogue::Checkpoint;
