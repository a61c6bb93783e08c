//! Address space set aside for the moment when memory runs out.
//!
//! Rust aborts when a small allocation fails, and so does OCaml inside a minor collection. Giving
//! this reserve up lets both go on, far enough to collect and to report `OutOfMemory`. Its pages
//! are never touched, so it costs no physical memory.

use crate::{Error, Result};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Relaxed},
};

const MIB: usize = 1 << 20;
/// The reserve's size in MiB, and what to settle for.
const SIZES: [usize; 2] = [16, 4];
/// With less than this to be had, memory has run out.
const LEAST: usize = 2 * MIB;
/// A mapping is aligned to a page, which leaves these bits for its size in MiB.
const SIZE_BITS: usize = 0xFFF;

/// 0 while there is none.
static RESERVE: AtomicUsize = AtomicUsize::new(0);

/// Sets the reserve aside if it is not. An error means that the caller should allocate no more.
#[inline]
pub fn secure() -> Result<()> {
    if RESERVE.load(Relaxed) != 0 { Ok(()) } else { take() }
}

fn map(mib: usize) -> Option<usize> {
    let (access, kind) = (libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: a fresh mapping, wherever the system likes.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), mib * MIB, access, kind, -1, 0) };
    (start != libc::MAP_FAILED).then_some(start as usize | mib)
}

/// # Safety
/// Once for each result of [`map`].
unsafe fn unmap(mapping: usize) {
    // SAFETY: nothing points into it.
    unsafe { libc::munmap((mapping & !SIZE_BITS) as _, (mapping & SIZE_BITS) * MIB) };
}

#[cold]
fn take() -> Result<()> {
    // With no address space left, the allocator may still have plenty that it has not returned.
    let Some(reserve) = SIZES.into_iter().find_map(map) else { return probe(LEAST) };
    replace(reserve);
    Ok(())
}

/// Whether a thread can be started. glibc aborts if one gets its stack, and then no more.
pub(crate) fn has_room_for_a_thread() -> bool {
    can_map(SIZES[0])
}

fn can_map(mib: usize) -> bool {
    // SAFETY: just mapped.
    map(mib).inspect(|&mapping| unsafe { unmap(mapping) }).is_some()
}

/// [`expect`] for small OCaml values. Their heap grows by mappings of its own, so what the C
/// allocator has spare is no help.
#[inline]
pub fn expect_in_heap(bytes: usize) -> Result<()> {
    let mib = (bytes / MIB).min(SIZE_BITS);
    if mib == 0 || can_map(mib) { Ok(()) } else { Err(Error::OutOfMemory) }
}

/// Whether there was a reserve before.
fn replace(reserve: usize) -> bool {
    let old = RESERVE.swap(reserve, AcqRel);
    if old != 0 {
        // SAFETY: the swap made this call its only owner.
        unsafe { unmap(old) };
    }
    old != 0
}

/// Gives the reserve up. `false` if there was none.
#[cold]
pub fn spend() -> bool {
    replace(0)
}

#[cold]
fn probe(bytes: usize) -> Result<()> {
    // SAFETY: plain calls to the C allocator. Without `black_box`, the optimiser would drop both
    // and take success for granted.
    unsafe {
        let room = std::hint::black_box(libc::malloc(bytes));
        libc::free(room);
        if room.is_null() { Err(Error::OutOfMemory) } else { Ok(()) }
    }
}

/// Call it before making allocations that cannot fail, of about `bytes` in all, if the user
/// decides how many. Another thread may still take the room first.
#[inline]
pub fn expect(bytes: usize) -> Result<()> {
    if bytes < MIB { Ok(()) } else { probe(bytes) }
}

/// The system's allocator, which spends the reserve before it fails.
pub struct Allocator;

#[inline(always)]
fn insist(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let start = allocate();
    if start.is_null() && spend() { allocate() } else { start }
}

// SAFETY: every call goes to `System` unchanged, and one that failed changed nothing.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        insist(|| unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        insist(|| unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, len: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        insist(|| unsafe { System.realloc(start, layout, len) })
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}
