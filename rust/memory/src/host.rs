//! Aligned blocks of host memory.

use nx_array_core::{Error, Result, require};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const DEFAULT_ALIGNMENT: usize = 64;
/// From this size on, getting or returning a block is too slow for OCaml's domain lock.
pub const LARGE: usize = 1 << 20;
const HUGE_PAGE: usize = 2 << 20;
const MAX_ALIGNMENT: i64 = 1 << 30;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Bytes in all blocks that have not been dropped.
pub fn live_bytes() -> usize {
    LIVE_BYTES.load(Relaxed)
}

pub fn check_alignment(alignment: i64) -> Result<usize> {
    require!(
        (1..=MAX_ALIGNMENT).contains(&alignment) && alignment.count_ones() == 1,
        "alignment {alignment} is not a power of two from 1 to 2^30"
    );
    Ok(alignment as usize)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    Unspecified,
    Zeros,
}

/// Its bytes may be uninitialised, so it lends no slice.
pub struct HostBlock {
    allocation: *mut u8,
    start: *mut u8,
    len: usize,
}

// SAFETY: it owns its bytes, and hands out only raw pointers from `&self`.
unsafe impl Send for HostBlock {}
// SAFETY: as above.
unsafe impl Sync for HostBlock {}

impl HostBlock {
    /// `alignment` is a power of two.
    #[inline]
    pub fn new(len: usize, alignment: usize, contents: Contents) -> Result<HostBlock> {
        let wants_huge_pages = len >= 2 * HUGE_PAGE;
        let alignment = alignment.max(if wants_huge_pages { HUGE_PAGE } else { 1 });
        // Aligning by hand is faster than `posix_memalign`, and lets `calloc` skip fresh pages.
        let padded = len.checked_add(alignment).ok_or(Error::OutOfMemory)?;
        // SAFETY: plain calls to the C allocator.
        let allocation: *mut u8 = unsafe {
            match contents {
                Contents::Unspecified => libc::malloc(padded),
                Contents::Zeros => libc::calloc(padded, 1),
            }
        }
        .cast();
        if allocation.is_null() {
            return Err(Error::OutOfMemory);
        }
        let start = allocation.map_addr(|address| (address + alignment - 1) & !(alignment - 1));
        #[cfg(target_os = "linux")]
        if wants_huge_pages {
            // SAFETY: the range is this block's, and advice changes no contents.
            unsafe { libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE) };
        }
        LIVE_BYTES.fetch_add(len, Relaxed);
        Ok(HostBlock { allocation, start, len })
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn is_slow_to_drop(&self) -> bool {
        self.len >= LARGE
    }
}

impl Drop for HostBlock {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it came from `malloc` or `calloc`, and is freed only here.
        unsafe { libc::free(self.allocation.cast()) };
        LIVE_BYTES.fetch_sub(self.len, Relaxed);
    }
}

/// A block whose bytes all have a value, and so can be a slice.
pub struct InitialisedBlock(HostBlock);

impl InitialisedBlock {
    pub fn zeroed(len: usize) -> Result<InitialisedBlock> {
        HostBlock::new(len, DEFAULT_ALIGNMENT, Contents::Zeros).map(InitialisedBlock)
    }

    /// # Safety
    /// Every byte of `block` has been written.
    pub unsafe fn assume(block: HostBlock) -> InitialisedBlock {
        InitialisedBlock(block)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are initialised, and only this value reaches them.
        unsafe { std::slice::from_raw_parts_mut(self.0.start, self.0.len) }
    }

    pub fn into_block(self) -> HostBlock {
        self.0
    }
}
