//! Transposition a cache line at a time, which needs AVX-512.
//!
//! Narrower registers come back to each line several times. When rows are a large power of two
//! apart, it has left the first cache by then. Here each line is read once, and written once.

use crate::place::Plane;
use crate::simd::{CACHE_LINE, READ_AHEAD, prefetch};
use crate::transpose::{prefetch_next_line, transposed};
use std::arch::x86_64::*;
use std::mem::MaybeUninit;

/// Segments of 16 bytes in a line.
const SEGMENTS: usize = 4;

#[inline]
pub(crate) fn suits(width: usize, plane: &Plane) -> bool {
    width <= 8 && plane.rows.extent.min(plane.cols.extent) * width >= CACHE_LINE
}

/// # Safety
/// As for [`crate::transpose::in_registers`], at the wide level, and the plane [`suits`]. If
/// `is_uncached`, the destination's rows are whole lines, and a [`crate::uncached::Fence`] drops
/// before any other access.
pub(crate) unsafe fn copy(width: usize, plane: &Plane, is_uncached: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        match width {
            1 => squares::<16>(plane, is_uncached),
            2 => squares::<8>(plane, is_uncached),
            4 => squares::<4>(plane, is_uncached),
            _ => squares::<2>(plane, is_uncached),
        }
    }
}

/// `K` elements fill a segment.
#[target_feature(enable = "avx512f,avx512bw")]
unsafe fn squares<const K: usize>(&Plane { dst, src, rows, cols }: &Plane, is_uncached: bool) {
    let (width, side) = (16 / K, SEGMENTS * K);
    let (src_pitch, dst_pitch) = (cols.src * width as isize, rows.dst * width as isize);
    let lead = side.max(READ_AHEAD / src_pitch.unsigned_abs().max(1)) as isize * src_pitch;
    // The last square of each direction steps back to stay inside, and writes some elements twice.
    let starts = |extent: usize| (0..extent).step_by(side).map(move |it| it.min(extent - side));
    for col in starts(cols.extent) {
        for row in starts(rows.extent) {
            // SAFETY: the square at (`row`, `col`) is inside the plane.
            unsafe {
                let mut from = src.offset(col as isize * src_pitch).add(row * width);
                let mut groups = [MaybeUninit::<[__m512i; K]>::uninit(); SEGMENTS];
                for group in &mut groups {
                    let mut lines = [_mm512_setzero_si512(); K];
                    for line in &mut lines {
                        // An unaligned load needs two lines, and only the later one is new.
                        prefetch(from.wrapping_offset(lead).wrapping_add(CACHE_LINE - 1));
                        if row == 0 {
                            prefetch(from.wrapping_offset(lead));
                        }
                        *line = _mm512_loadu_si512(from.cast());
                        from = from.wrapping_offset(src_pitch);
                    }
                    group.write(transposed(
                        lines,
                        #[inline(always)]
                        |a, b| zip(a, b, width),
                    ));
                }
                // Segment s of line i in each group is now a part of row s * K + i.
                let to = dst.offset(row as isize * dst_pitch).add(col * width);
                for i in 0..K {
                    let lines = [0, 1, 2, 3].map(|group| groups[group].assume_init_ref()[i]);
                    for (s, line) in segments_transposed(lines).into_iter().enumerate() {
                        let to = to.offset((s * K + i) as isize * dst_pitch).cast();
                        if is_uncached {
                            _mm512_stream_si512(to, line);
                        } else {
                            prefetch_next_line(to.cast());
                            _mm512_storeu_si512(to, line);
                        }
                    }
                }
            }
        }
    }
}

/// # Safety
/// The level is wide.
#[inline(always)]
unsafe fn zip(a: __m512i, b: __m512i, width: usize) -> (__m512i, __m512i) {
    // SAFETY: the caller's promise.
    unsafe {
        match width {
            1 => (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)),
            2 => (_mm512_unpacklo_epi16(a, b), _mm512_unpackhi_epi16(a, b)),
            4 => (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b)),
            _ => (_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b)),
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn segments_transposed([a, b, c, d]: [__m512i; SEGMENTS]) -> [__m512i; SEGMENTS] {
    let even = |a, b| _mm512_shuffle_i64x2::<0b10_00_10_00>(a, b);
    let odd = |a, b| _mm512_shuffle_i64x2::<0b11_01_11_01>(a, b);
    let [a, b, c, d] = [even(a, b), even(c, d), odd(a, b), odd(c, d)];
    [even(a, b), even(c, d), odd(a, b), odd(c, d)]
}
