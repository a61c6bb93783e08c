//! Transposition in vector registers.
//!
//! K rows of K elements fill K 16-byte segments. Interleaving segment i with segment i + K/2, log2
//! K times, transposes them. That is written once here, over the few instructions that differ.

use crate::Level;
use crate::place::{Axis, Plane};
use crate::simd::{CACHE_LINE, READ_AHEAD, prefetch, prefetch_near};

/// A register of one or more 16-byte segments. Every method needs the instruction set.
trait Segments: Copy {
    const COUNT: usize;
    /// Fills segment l from `from + l * gap`.
    unsafe fn load(from: *const u8, gap: isize) -> Self;
    unsafe fn store(self, to: *mut u8);
    /// Interleaves, within each segment, the low halves and the high halves of `width`-byte
    /// elements.
    unsafe fn zip(self, other: Self, width: usize) -> (Self, Self);
}

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i as Segment, __m256i as Register, *};

#[cfg(target_arch = "x86_64")]
impl Segments for Segment {
    const COUNT: usize = 1;

    #[inline(always)]
    unsafe fn load(from: *const u8, _gap: isize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { _mm_loadu_si128(from.cast()) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { _mm_storeu_si128(to.cast(), self) }
    }

    #[inline(always)]
    unsafe fn zip(self, other: Self, width: usize) -> (Self, Self) {
        // SAFETY: SSE2 is part of x86-64.
        unsafe {
            match width {
                1 => (_mm_unpacklo_epi8(self, other), _mm_unpackhi_epi8(self, other)),
                2 => (_mm_unpacklo_epi16(self, other), _mm_unpackhi_epi16(self, other)),
                4 => (_mm_unpacklo_epi32(self, other), _mm_unpackhi_epi32(self, other)),
                _ => (_mm_unpacklo_epi64(self, other), _mm_unpackhi_epi64(self, other)),
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Segments for Register {
    const COUNT: usize = 2;

    #[inline(always)]
    unsafe fn load(from: *const u8, gap: isize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { _mm256_loadu2_m128i(from.offset(gap).cast(), from.cast()) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { _mm256_storeu_si256(to.cast(), self) }
    }

    #[inline(always)]
    unsafe fn zip(self, other: Self, width: usize) -> (Self, Self) {
        // SAFETY: the caller's promise.
        unsafe {
            match width {
                1 => (_mm256_unpacklo_epi8(self, other), _mm256_unpackhi_epi8(self, other)),
                2 => (_mm256_unpacklo_epi16(self, other), _mm256_unpackhi_epi16(self, other)),
                4 => (_mm256_unpacklo_epi32(self, other), _mm256_unpackhi_epi32(self, other)),
                _ => (_mm256_unpacklo_epi64(self, other), _mm256_unpackhi_epi64(self, other)),
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::{uint8x16_t as Register, uint8x16_t as Segment, *};

#[cfg(target_arch = "aarch64")]
impl Segments for Register {
    const COUNT: usize = 1;

    #[inline(always)]
    unsafe fn load(from: *const u8, _gap: isize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { vld1q_u8(from) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { vst1q_u8(to, self) }
    }

    #[inline(always)]
    unsafe fn zip(self, other: Self, width: usize) -> (Self, Self) {
        macro_rules! zip_as {
            ($into:ident, $low:ident, $high:ident, $back:ident) => {{
                let (a, b) = ($into(self), $into(other));
                ($back($low(a, b)), $back($high(a, b)))
            }};
        }
        // SAFETY: NEON is part of AArch64.
        unsafe {
            match width {
                1 => (vzip1q_u8(self, other), vzip2q_u8(self, other)),
                2 => zip_as!(vreinterpretq_u16_u8, vzip1q_u16, vzip2q_u16, vreinterpretq_u8_u16),
                4 => zip_as!(vreinterpretq_u32_u8, vzip1q_u32, vzip2q_u32, vreinterpretq_u8_u32),
                _ => zip_as!(vreinterpretq_u64_u8, vzip1q_u64, vzip2q_u64, vreinterpretq_u8_u64),
            }
        }
    }
}

/// `zip` is as [`Segments::zip`], for elements of which a segment has `K`.
#[inline(always)]
pub(crate) fn transposed<V: Copy, const K: usize>(
    mut segments: [V; K],
    zip: impl Fn(V, V) -> (V, V),
) -> [V; K] {
    // The compiler would leave the longest of these loops rolled, and the segments in memory.
    macro_rules! unrolled {
        ($i:ident below $end:expr, $body:block) => {
            unrolled!([0 1 2 3 4 5 6 7] $i, $end, $body)
        };
        ([$($value:literal)*] $i:ident, $end:expr, $body:block) => {
            $(let $i: usize = $value; if $i < $end $body)*
        };
    }
    unrolled!(round below K.ilog2() as usize, {
        let before = segments;
        unrolled!(i below K / 2, {
            (segments[2 * i], segments[2 * i + 1]) = zip(before[i], before[i + K / 2]);
        });
    });
    segments
}

/// Fetches what a row of the destination stores to after the 64 bytes at `to`. The hardware cannot
/// follow so many rows at once.
#[inline(always)]
pub(crate) fn prefetch_next_line(to: *const u8) {
    prefetch_near(to.wrapping_add(2 * CACHE_LINE - 1));
}

/// Copies what it can of a plane with `rows.src == 1` and `cols.dst == 1`, which is a
/// transposition, and returns the rest.
///
/// # Safety
/// As for [`Plane::copy`].
pub(crate) unsafe fn in_registers(level: Level, width: usize, plane: Plane) -> Option<Plane> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if level.is_vector() {
        // SAFETY: the level has the instructions; the rest is the caller's promise.
        return unsafe {
            match width {
                1 => sized::<16>(plane),
                2 => sized::<8>(plane),
                4 => sized::<4>(plane),
                8 => sized::<2>(plane),
                _ => Some(plane),
            }
        };
    }
    Some(plane)
}

/// A separate function for each width, so that each loop has all the registers to itself.
///
/// A side that is shorter than a segment is taken as a whole one if it is dense. The segment then
/// reaches into later elements of the plane, so the last few are left to the caller.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
unsafe fn sized<const K: usize>(plane: Plane) -> Option<Plane> {
    let (Plane { rows, cols, .. }, width) = (plane, 16 / K);
    let all_but_a_segment = |long: Axis, short: Axis| long.extent.saturating_sub(K / short.extent);
    // SAFETY: the caller's promise, and each part has whole blocks.
    unsafe {
        if rows.extent >= K && cols.extent >= K * Register::COUNT {
            blocks::<Register, K, false>(&plane);
            None
        } else if rows.extent >= K && cols.extent >= K {
            blocks::<Segment, K, false>(&plane);
            None
        } else if rows.extent < K && cols.src == rows.extent as isize {
            let [early, late] = plane.swapped().parted(width, all_but_a_segment(cols, rows));
            let is_worth_it = early.rows.extent >= K * Register::COUNT;
            is_worth_it.then(|| blocks::<Register, K, true>(&early.swapped()));
            Some(if is_worth_it { late.swapped() } else { plane })
        } else if cols.extent < K && rows.dst == cols.extent as isize {
            let [early, late] = plane.parted(width, all_but_a_segment(rows, cols));
            let is_worth_it = early.rows.extent >= K;
            is_worth_it.then(|| blocks::<Segment, K, true>(&early));
            Some(if is_worth_it { late } else { plane })
        } else {
            Some(plane)
        }
    }
}

/// With `IS_SHORT`, one side has less than a block. Rows that it lacks are not stored, and columns
/// that it lacks repeat the last, until the next row overwrites them.
#[inline(always)]
unsafe fn blocks<V: Segments, const K: usize, const IS_SHORT: bool>(plane: &Plane) {
    let (width, block_cols) = (16 / K, K * V::COUNT);
    let (rows, cols) = (plane.rows.extent.max(K), plane.cols.extent.max(block_cols));
    let src_pitch = plane.cols.src * width as isize;
    let dst_pitch = plane.rows.dst * width as isize;
    let lead = block_cols.max(READ_AHEAD / src_pitch.unsigned_abs().max(1));
    // The last block of each direction steps back to stay inside, and writes some elements twice.
    for col in (0..cols).step_by(block_cols).map(|col| col.min(cols - block_cols)) {
        for (turn, row) in (0..rows).step_by(K).map(|row| row.min(rows - K)).enumerate() {
            // SAFETY: the block at (`row`, `col`) is inside the plane.
            unsafe {
                let from = plane.src.offset(col as isize * src_pitch).add(row * width);
                let to = plane.dst.offset(row as isize * dst_pitch).add(col * width);
                // Four blocks share each cache line, so each fetches a quarter of the next columns.
                let turns = CACHE_LINE / 16;
                let share = block_cols.div_ceil(turns);
                for ahead in 0..share {
                    let ahead = lead + turn % turns * share + ahead;
                    prefetch(from.wrapping_offset(ahead as isize * src_pitch));
                }
                let mut segments = [V::load(from, K as isize * src_pitch); K];
                for (i, segment) in segments.iter_mut().enumerate().skip(1) {
                    let i = if IS_SHORT { i.min(plane.cols.extent - 1) } else { i };
                    *segment = V::load(from.offset(i as isize * src_pitch), K as isize * src_pitch);
                }
                let segments = transposed(
                    segments,
                    #[inline(always)]
                    |a, b| a.zip(b, width),
                );
                for (i, segment) in segments.into_iter().enumerate() {
                    if !IS_SHORT || i < plane.rows.extent {
                        let to = to.offset(i as isize * dst_pitch);
                        if !IS_SHORT && col * width % CACHE_LINE < 16 * V::COUNT {
                            prefetch_next_line(to);
                        }
                        segment.store(to);
                    }
                }
            }
        }
    }
}
