//! Stores that bypass the cache.
//!
//! An ordinary store first reads the line that it replaces. For an output too large to stay in the
//! cache, that read is a third of the traffic, and an uncached (non-temporal) store skips it.

use crate::Level;
use crate::simd::CACHE_LINE;

/// Whether they are faster, for operands that are so large together and for runs of that many
/// bytes.
pub fn pays(level: Level, bytes: usize, run_bytes: usize) -> bool {
    cfg!(target_arch = "x86_64")
        && level.is_vector()
        && bytes >= 24 << 20
        && run_bytes >= 4 * CACHE_LINE
}

/// Copies bytes. The whole cache lines among them bypass the cache.
///
/// # Safety
/// [`pays`]; both ranges are valid and apart; a [`Fence`] drops before any other access.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
pub unsafe fn copy(dst: *mut u8, src: *const u8, len: usize) {
    use std::arch::x86_64::{__m256i, _mm256_loadu_si256, _mm256_stream_si256};
    let head = (dst.addr().wrapping_neg() % CACHE_LINE).min(len);
    let tail = head + (len - head) / CACHE_LINE * CACHE_LINE;
    // SAFETY: all offsets are below `len`, and those from `head` on are aligned in `dst`.
    unsafe {
        for line in (head..tail).step_by(CACHE_LINE) {
            let (to, from) = (dst.add(line).cast::<__m256i>(), src.add(line).cast::<__m256i>());
            let halves = (_mm256_loadu_si256(from), _mm256_loadu_si256(from.add(1)));
            _mm256_stream_si256(to, halves.0);
            _mm256_stream_si256(to.add(1), halves.1);
        }
        crate::short_copy::copy_bytes(dst, src, head);
        crate::short_copy::copy_bytes(dst.add(tail), src.add(tail), len - tail);
    }
}

/// # Safety
/// Both ranges are valid and apart.
#[cfg(not(target_arch = "x86_64"))]
pub unsafe fn copy(dst: *mut u8, src: *const u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { dst.copy_from_nonoverlapping(src, len) };
}

/// Orders uncached stores before later ones when dropped, so also after a panic.
pub struct Fence;

impl Drop for Fence {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE is part of x86-64.
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}
