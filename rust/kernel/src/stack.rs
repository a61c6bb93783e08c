//! Making sure of enough stack on any thread. With musl, a thread has only 128 KiB by default.

/// Runs `work` on this thread's stack if that has `bytes` left, and otherwise on a fresh one.
#[inline]
pub fn with_room<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(bytes, 2 * bytes, work)
}

/// For the recursive walks over trees of the greatest depth.
pub(crate) fn for_trees<T>(work: impl FnOnce() -> T) -> T {
    with_room(1 << 20, work)
}
