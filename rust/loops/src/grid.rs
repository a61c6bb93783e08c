//! Many runs in one call, so that a short one does not pay for the engine's bookkeeping.

use crate::Level;
use crate::blocks::block_len;
use crate::row_loop::{Loop, Row};
use crate::simd::{Aligned, CACHE_LINE, READ_AHEAD, prefetch_bytes, rows_ahead};
use nx_array_core::{MAX_OPERANDS, View};

/// A smaller input is likely to be in a cache that is near enough.
const CACHED_BYTES: usize = 2 << 20;

/// `None` for a copy. Its grids are single runs, unless the work is [`crate::Work::LightByRows`].
pub(crate) type Kernel<'a> = Option<&'a dyn Fn(&Grid)>;

/// Equally long runs of each operand, evenly spaced. Each run is as for a [`crate::Body`].
pub(crate) struct Grid<'a> {
    /// The first of each operand.
    pub runs: &'a [*mut u8],
    pub len: usize,
    pub rows: usize,
    /// From one run to the next, in bytes.
    pub pitches: &'a [isize; MAX_OPERANDS],
    /// A bit for each input whose run is a single element, which stands for all `len`.
    pub repeated: u32,
}

impl<'a> Grid<'a> {
    #[inline(always)]
    pub(crate) fn of_one_row(runs: &'a [*mut u8], len: usize, repeated: u32) -> Grid<'a> {
        Grid { runs, len, rows: 1, pitches: &[0; MAX_OPERANDS], repeated }
    }

    /// # Safety
    /// The runs are of these operands, which are what the loop takes.
    #[inline(always)]
    pub(crate) unsafe fn run(&self, level: Level, operands: &[View], each: Loop) {
        // SAFETY: the caller's promise.
        unsafe {
            match (self.rows, self.repeated) {
                (1, 0) => each(level, &Row::of_runs(self.runs, self.len)),
                _ => self.run_rows(level, operands, each),
            }
        }
    }

    unsafe fn run_rows(&self, level: Level, operands: &[View], each: Loop) {
        let width = |k: usize| operands.get(k).map_or(0, |it| it.dtype().width());
        let (widths, mut row) = ([1, 2, 3].map(width), Row::of_runs(self.runs, self.len));
        let block = block_len((0..operands.len()).map(width).min().unwrap_or(1));
        let (mut elements, mut steps) = (row.inputs, [1, 2, 3].map(|k| self.pitches[k]));
        let (mut blocks, mut columns) = ([const { Aligned::<1024>::new() }; 3], 0u32);
        // The hardware does not foresee a jump to the next short row.
        let gapped = (0..operands.len() - 1).filter(|&k| {
            let (bytes, pitch) = (self.len * widths[k], steps[k].unsigned_abs());
            let is_large = operands[1 + k].numel() as usize * widths[k] > CACHED_BYTES;
            is_large
                && self.repeated >> (1 + k) & 1 == 0
                && bytes + CACHE_LINE < pitch
                && bytes < READ_AHEAD
        });
        let mut aheads = [0; 3];
        gapped.for_each(|k| {
            aheads[k] = rows_ahead(self.len * widths[k], steps[k]);
        });
        level.run_wide(
            #[inline(always)]
            // SAFETY: the caller's promise, and there is room for a block of any width.
            move || unsafe {
                for k in (0..3).filter(|k| self.repeated >> (1 + k) & 1 == 1) {
                    (row.inputs[k], row.masks[k]) = (blocks[k].as_ptr(), 0);
                    spread(row.inputs[k], (elements[k], widths[k]), block);
                    columns |= u32::from(std::mem::take(&mut steps[k]) != 0) << k;
                }
                each(level, &row);
                for _ in 1..self.rows {
                    row.output = row.output.offset(self.pitches[0]);
                    for k in 0..3 {
                        row.inputs[k] = row.inputs[k].wrapping_offset(steps[k]);
                        if aheads[k] != 0 {
                            let later = row.inputs[k].wrapping_offset(aheads[k]);
                            prefetch_bytes(later, row.len * widths[k] + CACHE_LINE / 2);
                        }
                        if columns >> k & 1 == 1 {
                            elements[k] = elements[k].offset(self.pitches[1 + k]);
                            spread(row.inputs[k], (elements[k], widths[k]), block);
                        }
                    }
                    each(level, &row);
                }
            },
        );
    }
}

/// Fills a block with at least `count` copies of an element of that width.
///
/// # Safety
/// The block is aligned, and holds 64 of them. `count` is no more.
#[inline(always)]
unsafe fn spread(block: *mut u8, (element, width): (*mut u8, usize), count: usize) {
    macro_rules! groups_of {
        ($T:ty, $len:literal) => {{
            let group = [element.cast::<$T>().read_unaligned(); $len];
            for k in (0..64 / $len).take_while(|k| k * $len < count) {
                block.cast::<[$T; $len]>().add(k).write(group);
            }
        }};
    }
    // SAFETY: the caller's promise.
    unsafe {
        match width {
            1 => groups_of!(u8, 64),
            2 => groups_of!(u16, 64),
            4 => groups_of!(u32, 32),
            8 => groups_of!(u64, 16),
            _ => groups_of!([u64; 2], 16),
        }
    }
}
