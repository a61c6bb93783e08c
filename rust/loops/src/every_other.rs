//! Copying every other element, with AVX-512.
//!
//! Each element is the low half of a lane twice as wide, and narrowing a register's lanes is one
//! instruction. The loads are masked, since the elements between may be another thread's to write.

use crate::place::Plane;
use crate::simd::{READ_AHEAD, prefetch_near};
use std::arch::x86_64::*;

/// The bytes that one register gives.
pub(crate) const SHORTEST_BYTES: usize = 32;

/// # Safety
/// As for [`Plane::copy`], with `cols.src == 2` and `cols.dst == 1`. The processor has AVX-512,
/// a `T` has at most 4 bytes, and a row has at least [`SHORTEST_BYTES`].
#[target_feature(enable = "avx512f,avx512bw")]
pub(crate) unsafe fn copy<T>(Plane { dst, src, rows, cols }: Plane) {
    let width = size_of::<T>();
    let (bytes, low_halves) = (cols.extent * width, u64::MAX / ((1 << width) + 1));
    for row in 0..rows.extent as isize {
        // The last register steps back to stay inside the row.
        for done in (0..bytes).step_by(SHORTEST_BYTES).map(|it| it.min(bytes - SHORTEST_BYTES)) {
            // SAFETY: the caller's promise, and only elements of the row are loaded and stored.
            unsafe {
                let from = src.offset(row * rows.src * width as isize).add(2 * done);
                prefetch_near(from.wrapping_add(READ_AHEAD));
                let pairs = _mm512_maskz_loadu_epi8(low_halves, from.cast());
                let elements = match width {
                    1 => _mm512_cvtepi16_epi8(pairs),
                    2 => _mm512_cvtepi32_epi16(pairs),
                    _ => _mm512_cvtepi64_epi32(pairs),
                };
                let to = dst.offset(row * rows.dst * width as isize).add(done);
                _mm256_storeu_si256(to.cast(), elements);
            }
        }
    }
}
