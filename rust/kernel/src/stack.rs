//! Enough stack, whichever thread calls: one of musl's has only 128 KiB.

use crate::program::Program;
use nx_array_core::process::THREAD_STACK_BYTES;

/// Runs `work` on this thread's stack if that has `bytes` left, and otherwise on a fresh one.
#[inline]
pub fn with_room<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(bytes, 2 * bytes, work)
}

/// For the recursive walks over trees of the greatest depth.
pub(crate) fn for_trees<T>(work: impl FnOnce() -> T) -> T {
    with_room(1 << 20, work)
}

/// For running a program on the host. The pool's threads have room for any.
#[inline]
pub(crate) fn for_running<T>(program: &Program, work: impl FnOnce() -> T) -> T {
    const LOOP_ENGINE_BYTES: usize = 192 << 10;
    // A compiler may keep several copies of a record or an inlined array, and spill each node.
    let bytes =
        LOOP_ENGINE_BYTES + 4 * program.features.private_bytes + 16 * program.features.nodes;
    debug_assert!(bytes < THREAD_STACK_BYTES);
    with_room(bytes, work)
}
