//! Bytes straight from the system.

use std::ptr::null_mut;

pub const DEFAULT_ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// The C allocator would keep freed blocks of up to 32 MiB for itself, in a heap for each thread
/// that mixed sizes fragment. So from this size on, a block is a mapping of its own.
const LEAST_MAPPED: usize = 1 << 20;

/// Dropping it frees it.
pub(crate) struct Allocation {
    pointer: *mut u8,
    /// The length of the mapping, or 0 if it came from the C allocator.
    mapped: usize,
    pub start: *mut u8,
}

// SAFETY: it owns its bytes, and hands out only raw pointers.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    #[inline]
    pub(crate) fn new(size: usize, alignment: usize, is_zeroed: bool) -> Option<Allocation> {
        use libc::{MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE};
        let wants_huge_pages = size >= 2 * HUGE_PAGE;
        let alignment = alignment.max(if wants_huge_pages { HUGE_PAGE } else { 1 });
        // Aligning by hand is faster than `posix_memalign`.
        let padded = size.checked_add(alignment)?;
        let mapped = if size >= LEAST_MAPPED { padded } else { 0 };
        // SAFETY: each call only makes new memory.
        let pointer = unsafe {
            match (mapped, is_zeroed) {
                (0, false) => libc::malloc(padded),
                (0, true) => libc::calloc(padded, 1),
                _ => libc::mmap(
                    null_mut(),
                    mapped,
                    PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANON,
                    -1,
                    0,
                ),
            }
        };
        if pointer.is_null() || pointer == MAP_FAILED {
            return None;
        }
        // It covers the padding too: neighbours that are advised alike merge into one mapping, and
        // a process may have only so many.
        #[cfg(target_os = "linux")]
        if wants_huge_pages {
            // SAFETY: the range is this allocation's, and advice changes no contents.
            unsafe { libc::madvise(pointer, mapped, libc::MADV_HUGEPAGE) };
        }
        let pointer = pointer.cast::<u8>();
        let start = pointer.map_addr(|address| (address + alignment - 1) & !(alignment - 1));
        Some(Allocation { pointer, mapped, start })
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it goes back as it came, and only here.
        unsafe {
            match self.mapped {
                0 => libc::free(self.pointer.cast()),
                len => _ = libc::munmap(self.pointer.cast(), len),
            }
        }
    }
}
