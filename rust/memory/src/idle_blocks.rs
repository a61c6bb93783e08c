//! Which freed blocks of host memory are kept for reuse, where, and for how long.

use crate::allocation::{Allocation, DEFAULT_ALIGNMENT};
use crate::cache::{Cache, Shelf, size_class};
use crate::process::{Lock, holds_a_lock};
use crate::reaper::{self, Chore};
use crate::{recent_blocks, small_blocks};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Smaller blocks stay with the thread that frees them, which needs no lock.
pub(crate) const LEAST_SHARED: usize = 32 << 10;
/// So do a task's scratch blocks, up to this size. All the threads ask for theirs at once.
const MOST_OWN_SCRATCH: usize = 256 << 10;
/// A [`Shelf`] with this `user` is in the thread's own [`small_blocks`]. Any other is in
/// [`recent_blocks`] or [`IDLE`], and its `user` is an address that identifies a thread, which is
/// never 0.
const UNSHARED: usize = 0;
/// Before a new block is allocated, the idle ones beyond this many bytes are freed.
const IDLE_WHILE_GROWING: usize = 128 << 20;
const SCARCITY: Duration = Duration::from_secs(10);

static IDLE: Cache<Allocation> = Cache::new();
static SCARCE_UNTIL: Lock<Option<Instant>> = Lock::new(None);
/// Whether `SCARCE_UNTIL` is set, which saves taking its lock.
static MAY_BE_SCARCE: AtomicBool = AtomicBool::new(false);

/// Where this thread caches such a block, or `None` if such a block is not cached.
#[inline]
pub(crate) fn shelf_for(len: usize, alignment: usize) -> Option<Shelf> {
    thread_local!(static THIS_THREAD: u8 = const { 0 });
    let user = || THIS_THREAD.with(|it| std::ptr::from_ref(it).addr());
    match len {
        _ if alignment > DEFAULT_ALIGNMENT => None,
        ..LEAST_SHARED => Some(Shelf { size: small_blocks::size_for(len), user: UNSHARED }),
        _ => Some(Shelf { size: size_class(len, DEFAULT_ALIGNMENT)?, user: user() }),
    }
}

/// Where this thread caches a scratch block, or `None` if it is too large to be treated specially.
#[inline]
pub(crate) fn scratch_shelf_for(len: usize) -> Option<Shelf> {
    let size = match len {
        ..LEAST_SHARED => small_blocks::size_for(len),
        LEAST_SHARED..=MOST_OWN_SCRATCH => len.next_multiple_of(LEAST_SHARED),
        _ => return None,
    };
    Some(Shelf { size, user: UNSHARED })
}

#[inline(always)]
pub(crate) fn take(shelf: Shelf) -> Option<Allocation> {
    if shelf.user == UNSHARED {
        return small_blocks::take(shelf.size);
    }
    recent_blocks::take(shelf.size).or_else(|| IDLE.take(shelf))
}

#[inline(always)]
pub(crate) fn put(shelf: Shelf, block: Allocation) {
    if shelf.user == UNSHARED {
        return small_blocks::put(shelf.size, block);
    }
    recent_blocks::put(shelf, block, share);
}

fn share(shelf: Shelf, block: Allocation) {
    let needs_watching = IDLE.put(shelf, block);
    if needs_watching {
        reaper::repeat(&IDLE);
    }
}

/// The blocks to free before a new one is allocated.
pub(crate) fn take_surplus() -> Vec<Allocation> {
    IDLE.take_beyond(IDLE_WHILE_GROWING)
}

pub fn free_idle_blocks() {
    small_blocks::free_all();
    recent_blocks::free_all();
    IDLE.free_all(drop);
}

/// Frees every idle block, since memory has run out. It may run out next for OCaml's heap or for
/// another library, which cannot ask for these blocks, so none is cached for a while.
pub fn stop_caching() {
    *SCARCE_UNTIL.lock() = Some(Instant::now() + SCARCITY);
    MAY_BE_SCARCE.store(true, Relaxed);
    free_idle_blocks();
}

/// [`stop_caching`], from inside an allocator. It does nothing if that might deadlock.
#[cold]
pub(crate) fn stop_caching_if_unlocked() {
    if !holds_a_lock() {
        stop_caching();
    }
}

#[inline]
pub(crate) fn is_scarce() -> bool {
    MAY_BE_SCARCE.load(Relaxed) && {
        let mut until = SCARCE_UNTIL.lock();
        until.take_if(|until| *until < Instant::now());
        MAY_BE_SCARCE.store(until.is_some(), Relaxed);
        until.is_some()
    }
}

impl Chore for Cache<Allocation> {
    fn free_stale(&'static self) -> bool {
        Cache::free_stale(self, drop)
    }
}
