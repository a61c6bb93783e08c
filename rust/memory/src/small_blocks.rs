//! The small blocks that a thread has freed, for it to use again.
//!
//! A collection frees hundreds at once. The C allocator would merge them and give their pages back
//! to the system, only to fault them in again for the next arrays.

use crate::allocation::Allocation;
use nx_array_core::fallible::try_push;
use std::cell::RefCell;

/// Each size is a multiple of this.
const GRAIN: usize = 128;
/// For each thread.
const MOST_IDLE_BYTES: usize = 1 << 20;

struct Idle {
    /// By size, in grains. The warmest block is the last.
    shelves: Vec<Vec<Allocation>>,
    bytes: usize,
}

const NONE: Idle = Idle { shelves: Vec::new(), bytes: 0 };

thread_local!(static IDLE: RefCell<Idle> = const { RefCell::new(NONE) });

/// It does nothing in a thread that is ending, or inside an allocation of its own.
#[inline(always)]
fn with_idle<T>(visit: impl FnOnce(&mut Idle) -> Option<T>) -> Option<T> {
    IDLE.try_with(|idle| visit(&mut *idle.try_borrow_mut().ok()?)).ok()?
}

/// The size of the block that serves a request.
#[inline]
pub(crate) fn size_for(len: usize) -> usize {
    len.max(1).next_multiple_of(GRAIN)
}

#[inline]
pub(crate) fn take(size: usize) -> Option<Allocation> {
    with_idle(|idle| idle.shelves.get_mut(size / GRAIN)?.pop().inspect(|_| idle.bytes -= size))
}

/// Frees the block, if there is no room to list it.
#[inline]
pub(crate) fn put(size: usize, block: Allocation) {
    with_idle(|idle| {
        // Sizes that are no longer wanted must not keep the others out.
        if idle.bytes + size > MOST_IDLE_BYTES {
            *idle = NONE;
        }
        while idle.shelves.len() <= size / GRAIN {
            try_push(&mut idle.shelves, Vec::new()).ok()?;
        }
        try_push(&mut idle.shelves[size / GRAIN], block).ok().inspect(|()| idle.bytes += size)
    });
}

/// Frees this thread's.
pub(crate) fn free_all() {
    with_idle(|idle| Some(std::mem::replace(idle, NONE)));
}
