//! Two-dimensional copies of whole-byte elements, with a loop for each common pattern.

use crate::place::{Axis, Plane};
use crate::simd::{READ_AHEAD, one_round_at_a_time, prefetch_bytes};
use crate::{Level, transpose};

/// Copies `N` to `2 * N` bytes as two moves that may overlap.
#[inline(always)]
unsafe fn copy_ends<const N: usize>(dst: *mut u8, src: *const u8, len: usize) {
    // SAFETY: the caller's `len` bytes hold both moves.
    unsafe {
        dst.cast::<[u8; N]>().write(src.cast::<[u8; N]>().read());
        dst.add(len - N).cast::<[u8; N]>().write(src.add(len - N).cast::<[u8; N]>().read());
    }
}

/// Expands `$each!(copy)`, where `copy` is the function that best moves `$len` bytes.
macro_rules! by_length {
    ($len:expr, $each:ident) => {
        match $len {
            0 => {}
            1 => $each!(copy_ends::<1>),
            2..4 => $each!(copy_ends::<2>),
            4..8 => $each!(copy_ends::<4>),
            8..16 => $each!(copy_ends::<8>),
            16..32 => $each!(copy_ends::<16>),
            32..=64 => $each!(copy_ends::<32>),
            _ => $each!(<*mut u8>::copy_from_nonoverlapping),
        }
    };
}

/// `memcpy`, without the call for short lengths.
///
/// # Safety
/// Both ranges are valid and apart.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) unsafe fn copy_bytes(dst: *mut u8, src: *const u8, len: usize) {
    macro_rules! once {
        ($copy:expr) => {
            $copy(dst, src, len)
        };
    }
    // SAFETY: the caller's promise.
    unsafe { by_length!(len, once) }
}

impl Plane {
    /// # Safety
    /// Every element is valid, and the source shares no byte with the destination.
    pub(crate) unsafe fn copy(mut self, level: Level, width: usize) {
        if self.cols.dst != 1 && self.rows.dst == 1 {
            (self.rows, self.cols) = (self.cols, self.rows);
        }
        let (rows, cols) = (self.rows, self.cols);
        // SAFETY: the caller's promise; each loop is chosen for the steps that it assumes.
        unsafe {
            if cols.dst == 1 && cols.src == 1 {
                return self.copy_rows(width);
            }
            let is_transpose = cols.dst == 1 && rows.src == 1 && cols.src != 0;
            if is_transpose && transpose::in_registers(level, width, &self) {
                return;
            }
            match width {
                1 => self.copy_as::<u8>(level),
                2 => self.copy_as::<u16>(level),
                4 => self.copy_as::<u32>(level),
                8 => self.copy_as::<u64>(level),
                _ => self.copy_as::<[u64; 2]>(level),
            }
        }
    }

    unsafe fn copy_rows(self, width: usize) {
        let len = self.cols.extent * width;
        let (dst_pitch, src_pitch) =
            (self.rows.dst * width as isize, self.rows.src * width as isize);
        macro_rules! each_row {
            ($copy:expr) => {
                for row in 0..self.rows.extent as isize {
                    $copy(self.dst.offset(row * dst_pitch), self.src.offset(row * src_pitch), len);
                }
            };
        }
        // SAFETY: each row is `len` contiguous bytes on both sides.
        unsafe { by_length!(len, each_row) }
    }

    unsafe fn copy_as<T: Copy>(self, level: Level) {
        let (rows, cols) = (self.rows, self.cols);
        let is_transpose = cols.dst == 1 && rows.src == 1;
        // A transposition with 2 to 4 channels: `splits` separates interleaved ones, and `joins`
        // interleaves them.
        let splits = if is_transpose && cols.src == rows.extent as isize { rows.extent } else { 0 };
        let joins = if is_transpose && rows.dst == cols.extent as isize { cols.extent } else { 0 };
        // Each pattern passes its steps as constants, which is what lets it vectorise.
        macro_rules! pattern {
            ($outer:expr, $inner:expr) => {
                level.run(
                    #[inline(always)]
                    || self.nest::<T>($outer, $inner),
                )
            };
        }
        macro_rules! split {
            ($n:literal) => {
                level.run(
                    #[inline(always)]
                    || self.split::<T, $n>(),
                )
            };
        }
        macro_rules! join {
            ($n:literal) => {
                pattern!(Axis { src: 1, dst: $n, ..rows }, Axis { extent: $n, dst: 1, ..cols })
            };
        }
        // SAFETY: the constants equal the steps that they stand for.
        unsafe {
            match (splits, joins, cols.dst, cols.src) {
                (2, ..) => split!(2),
                (3, ..) => split!(3),
                (4, ..) => split!(4),
                (_, 2, ..) => join!(2),
                (_, 3, ..) => join!(3),
                (_, 4, ..) => join!(4),
                _ if cols.extent < rows.extent.min(8) => self.nest::<T>(cols, rows),
                (.., 1, 0) => level.run(
                    #[inline(always)]
                    || self.splat::<T>(),
                ),
                (.., 1, -1) => pattern!(rows, Axis { dst: 1, src: -1, ..cols }),
                (.., 1, 2) => pattern!(rows, Axis { dst: 1, src: 2, ..cols }),
                _ => self.nest::<T>(rows, cols),
            }
        }
    }

    #[inline(always)]
    unsafe fn nest<T: Copy>(self, outer: Axis, inner: Axis) {
        let (dst, src) = (self.dst.cast::<T>(), self.src.cast::<T>());
        for i in 0..outer.extent as isize {
            for j in 0..inner.extent as isize {
                // SAFETY: (i, j) is an index of the plane.
                unsafe {
                    let element = src.offset(i * outer.src + j * inner.src).read_unaligned();
                    dst.offset(i * outer.dst + j * inner.dst).write_unaligned(element);
                }
            }
        }
    }

    /// The source is one run of `N` interleaved channels.
    #[inline(always)]
    unsafe fn split<T: Copy, const N: usize>(self) {
        let (piece, channels) = (256 / size_of::<T>(), Axis { extent: N, src: 1, ..self.rows });
        for first in (0..self.cols.extent).step_by(piece) {
            let (extent, skipped) = (piece.min(self.cols.extent - first), first * size_of::<T>());
            let (dst, src) = (self.dst.wrapping_add(skipped), self.src.wrapping_add(skipped * N));
            prefetch_bytes(src.wrapping_add(READ_AHEAD), piece * N * size_of::<T>());
            let cols = Axis { extent, src: N as isize, dst: 1 };
            // SAFETY: those are some of the plane's columns.
            unsafe { Plane { dst, src, ..self }.nest::<T>(cols, channels) };
        }
    }

    #[inline(always)]
    unsafe fn splat<T: Copy>(self) {
        for row in 0..self.rows.extent as isize {
            // SAFETY: the row is inside the plane, with one source element and a contiguous copy.
            unsafe {
                let element = self.src.cast::<T>().offset(row * self.rows.src).read_unaligned();
                let dst = self.dst.cast::<T>().offset(row * self.rows.dst);
                let Some(last) = self.cols.extent.checked_sub(16) else {
                    (0..self.cols.extent).for_each(|col| dst.add(col).write_unaligned(element));
                    continue;
                };
                // The last group steps back to stay inside the row.
                for col in (0..last.div_ceil(16)).map(|group| group * 16).chain([last]) {
                    one_round_at_a_time();
                    dst.add(col).cast::<[T; 16]>().write_unaligned([element; 16]);
                }
            }
        }
    }
}
