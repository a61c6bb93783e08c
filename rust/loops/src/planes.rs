//! Two-dimensional copies of whole-byte elements, with a loop for each common pattern.

use crate::place::{Axis, Plane};
use crate::short_copy::repeat;
use crate::simd::{READ_AHEAD, one_round_at_a_time, prefetch_bytes};
use crate::{Level, by_length, transpose};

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
            // A few channels that fill no segment have loops of their own.
            let [splits, joins] = self.channels();
            let has_own_loop = joins > 0 || (1..16).contains(&(splits * width));
            if cols.dst == 1 && rows.src == 1 && cols.src != 0 && !has_own_loop {
                // A square of 2-byte elements is slower in the cache, as the compiler spills it.
                #[cfg(target_arch = "x86_64")]
                if level.is_wide() && width != 2 && crate::transpose_lines::suits(width, &self) {
                    return crate::transpose_lines::copy(width, &self, false);
                }
                let Some(rest) = transpose::in_registers(level, width, self) else { return };
                self = rest;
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
        if src_pitch == 0 && dst_pitch == len as isize && len < 64 && self.rows.extent > 16 {
            // SAFETY: the destination is one run, of so many copies of the source's row.
            return unsafe { repeat(self.dst, self.src, len, len * self.rows.extent) };
        }
        // The hardware does not foresee a jump to the next short row.
        let has_gaps = src_pitch.unsigned_abs() > len && (32..=1024).contains(&len);
        let ahead =
            if has_gaps { (READ_AHEAD / src_pitch.unsigned_abs()).max(8) as isize } else { 0 };
        macro_rules! each_row {
            ($copy:expr) => {
                for row in 0..self.rows.extent as isize {
                    if has_gaps {
                        prefetch_bytes(self.src.wrapping_offset((row + ahead) * src_pitch), len);
                    }
                    $copy(self.dst.offset(row * dst_pitch), self.src.offset(row * src_pitch), len);
                }
            };
        }
        // SAFETY: each row is `len` contiguous bytes on both sides.
        unsafe { by_length!(len, each_row) }
    }

    /// For a transposition of 2 to 4 channels: how many interleaved ones it separates, and how
    /// many it interleaves. Each is otherwise 0.
    fn channels(self) -> [usize; 2] {
        let Plane { rows, cols, .. } = self;
        let is_few = |own: Axis, pitch: isize| {
            cols.dst == 1
                && rows.src == 1
                && pitch == own.extent as isize
                && (2..=4).contains(&pitch)
        };
        [(rows, cols.src), (cols, rows.dst)]
            .map(|(own, pitch)| if is_few(own, pitch) { own.extent } else { 0 })
    }

    unsafe fn copy_as<T: Copy>(self, level: Level) {
        let (Plane { rows, cols, .. }, [splits, joins]) = (self, self.channels());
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
        macro_rules! flip {
            ($n:literal) => {
                pattern!(Axis { src: $n, dst: $n, ..rows }, Axis { extent: $n, dst: 1, src: -1 })
            };
        }
        // Interleaved channels that are put in the opposite order, as from RGB to BGR.
        let flips = |n: isize| (cols.extent as isize, rows.dst, rows.src) == (n, n, n);
        // SAFETY: the constants equal the steps that they stand for.
        unsafe {
            match (splits, joins, cols.dst, cols.src) {
                (2, ..) => split!(2),
                (3, ..) => split!(3),
                (4, ..) => split!(4),
                (_, 2, ..) => join!(2),
                (_, 3, ..) => join!(3),
                (_, 4, ..) => join!(4),
                (.., 1, 0) if rows.dst == cols.extent as isize || cols.extent >= 8 => level
                    .run_wide(
                        #[inline(always)]
                        || self.splat::<T>(),
                    ),
                (.., 1, -1) if flips(2) => flip!(2),
                (.., 1, -1) if flips(3) => flip!(3),
                (.., 1, -1) if flips(4) => flip!(4),
                _ if cols.extent < rows.extent.min(8) => self.nest::<T>(cols, rows),
                (.., 1, -1) => pattern!(rows, Axis { dst: 1, src: -1, ..cols }),
                #[cfg(target_arch = "x86_64")]
                (.., 1, 2)
                    if level.is_wide()
                        && size_of::<T>() <= 4
                        && cols.extent * size_of::<T>() >= crate::every_other::SHORTEST_BYTES =>
                {
                    crate::every_other::copy::<T>(self)
                }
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
        let (Plane { rows, cols, .. }, bytes) = (self, self.cols.extent * size_of::<T>());
        // SAFETY: the caller's promise. A row holds a group, or else the rows after it do.
        unsafe {
            match bytes {
                64.. => self.splat_by::<T, 64>(),
                16.. => self.splat_by::<T, 16>(),
                // A group spills into the next rows, which are written later.
                _ if rows.dst == cols.extent as isize => {
                    let [early, late] =
                        self.parted(size_of::<T>(), rows.extent.saturating_sub(16 / bytes));
                    Plane { cols: Axis { extent: 16 / size_of::<T>(), ..cols }, ..early }
                        .splat_by::<T, 16>();
                    late.nest::<T>(late.rows, cols);
                }
                _ => self.nest::<T>(rows, cols),
            }
        }
    }

    #[inline(always)]
    unsafe fn splat_by<T: Copy, const BYTES: usize>(self) {
        let last = self.cols.extent * size_of::<T>() - BYTES;
        for row in 0..self.rows.extent as isize {
            // SAFETY: the row is inside the plane, with one source element and a contiguous copy.
            unsafe {
                let element = self.src.cast::<T>().offset(row * self.rows.src).read_unaligned();
                let dst = self.dst.cast::<T>().offset(row * self.rows.dst).cast::<u8>();
                let mut group = [0u8; BYTES];
                for i in 0..BYTES / size_of::<T>() {
                    group.as_mut_ptr().cast::<T>().add(i).write_unaligned(element);
                }
                // The last group steps back to stay inside the row.
                dst.add(last).cast::<[u8; BYTES]>().write(group);
                for k in 0..last.div_ceil(BYTES) {
                    one_round_at_a_time();
                    dst.add(k * BYTES).cast::<[u8; BYTES]>().write(group);
                }
            }
        }
    }
}
