//! What the schedules assume of every GPU.

use nx_array_kernel::MAX_THREADGROUP_BYTES;

/// Threads in a group.
pub(crate) const GROUP: i64 = 256;
/// The threads that run in step, and whose loads memory serves together.
pub(crate) const WARP: i64 = 32;
/// The most that one instruction loads or stores.
pub(crate) const VECTOR_BYTES: i64 = 16;
/// The least that memory reads or writes.
pub(crate) const SECTOR_BYTES: i64 = 32;
/// A group's shared memory.
pub(crate) const SHARED_BYTES: i64 = MAX_THREADGROUP_BYTES as i64;
