//! Address space set aside for the moment when memory runs out.
//!
//! Rust aborts when a small allocation fails, and so does OCaml inside a minor collection. Giving
//! this reserve up lets both go on, far enough to collect and to report `OutOfMemory`. Its pages
//! are never touched, so it costs no physical memory.
//!
//! One allocation whose size depends on the input must be fallible. A loop that makes small ones,
//! as many as the input says, calls [`secure`] in each round.

use crate::idle_blocks::stop_caching_if_unlocked;
use nx_array_core::fallible::try_push;
use nx_array_core::{Error, Result};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Relaxed},
};

const MIB: usize = 1 << 20;
/// The reserve's size in MiB, and a smaller one to try if that cannot be mapped.
const SIZES: [usize; 2] = [16, 4];
/// With less than this to be had, memory has run out.
pub const LEAST: usize = 2 * MIB;
/// A mapping is aligned to a page, which leaves these bits for its size in MiB.
const SIZE_BITS: usize = 0xFFF;

/// The reserve's address, with its size in `SIZE_BITS`, or 0 while there is none.
static RESERVE: AtomicUsize = AtomicUsize::new(0);

/// Sets the reserve aside if it is not. An error means that the caller should allocate no more.
#[inline]
pub fn secure() -> Result<()> {
    if RESERVE.load(Relaxed) != 0 { Ok(()) } else { take() }
}

/// Collects items whose making may allocate, as many as the input says.
pub fn gather<T>(items: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let (items, mut gathered) = (items.into_iter(), Vec::new());
    gathered.try_reserve_exact(items.size_hint().0)?;
    for item in items {
        secure()?;
        try_push(&mut gathered, item?)?;
    }
    Ok(gathered)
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

/// Whether there is address space to start a thread. glibc aborts if a new thread gets its stack,
/// but then cannot allocate.
pub(crate) fn has_room_for_a_thread() -> bool {
    // SAFETY: just mapped.
    map(SIZES[0]).inspect(|&mapping| unsafe { unmap(mapping) }).is_some()
}

/// Installs a reserve, or 0 for none. `true` if that gave an earlier one up.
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

/// Whether the C allocator could give so many bytes.
pub fn probe(bytes: usize) -> Result<()> {
    // SAFETY: plain calls to the C allocator. Without `black_box`, the optimiser would drop both
    // and take success for granted.
    unsafe {
        let room = without_idle_blocks(|| std::hint::black_box(libc::malloc(bytes)));
        libc::free(room);
        if room.is_null() { Err(Error::OutOfMemory) } else { Ok(()) }
    }
}

/// If `allocate` fails, it is tried again once the idle blocks are freed.
#[inline(always)]
fn without_idle_blocks<T>(allocate: impl Fn() -> *mut T) -> *mut T {
    let start = allocate();
    if !start.is_null() {
        return start;
    }
    stop_caching_if_unlocked();
    allocate()
}

/// The system's allocator, which frees the idle blocks and spends the reserve before it fails.
pub struct Allocator;

#[inline(always)]
fn insist(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let start = without_idle_blocks(&allocate);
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
