//! Runs whose output is too large for the cache, and is stored past it.

use super::{Job, Stage, Task};
use crate::grid::Grid;
use crate::plan::Plan;
use crate::simd::{Aligned, CACHE_LINE, READ_AHEAD, prefetch_bytes};
use crate::{Place, uncached};
use nx_array_core::{MAX_OPERANDS, View};

/// An output that bypasses the cache is computed in pieces this small, so that loads and stores
/// overlap.
pub(super) const PIECE_BYTES: usize = 1024;

/// Whether stores that bypass the cache are faster for the one output.
pub(super) fn gains_by_bypassing_the_cache(plan: &Plan, operands: &[View]) -> bool {
    let steps = &plan.dims[plan.dims.len() - 1].steps;
    let address = |k: usize| Place::of(&operands[k], plan.firsts[k]).address();
    let pace = |k: usize| operands[k].dtype().bits() * steps[k].unsigned_abs() as usize;
    // An output that is also an input is in the cache already. And when an input advances by more
    // bytes than the output does, its loads hide the cost of ordinary stores.
    let spoils = |k: usize| address(k) == address(0) || (!plan.transposes && pace(k) > pace(0));
    !(1..operands.len()).any(spoils)
}

impl Job<'_> {
    pub(super) fn past_the_cache(&self, (kernel, upcoming): Task, runs: &[*mut u8], len: usize) {
        let width = self.operands[0].dtype().width();
        let body = match kernel {
            Some(body) => body,
            // SAFETY: a copy comes here only to bypass the cache, with `len` elements on each side.
            None => return unsafe { uncached::copy(runs[0], runs[1], len * width) },
        };
        let mut piece = Aligned::<PIECE_BYTES>::new();
        let mut shifted = [piece.as_ptr(); MAX_OPERANDS];
        let mut done = 0;
        while done < len {
            let target = runs[0].wrapping_add(done * width);
            // Ending a piece at a cache line lets all of the next one bypass the cache.
            let room = (PIECE_BYTES - target.addr() % CACHE_LINE) >> width.trailing_zeros();
            let count = room.min(len - done);
            for k in 1..runs.len() {
                let skipped = if self.repeated >> k & 1 == 1 { 0 } else { done };
                shifted[k] = runs[k].wrapping_add(skipped * self.operands[k].dtype().width());
            }
            body(&Grid::of_one_row(&shifted[..runs.len()], count, self.repeated));
            for k in (1..runs.len()).filter(|&k| self.is_streamed(k) && !self.plan.transposes) {
                // A later piece arrives while this one is stored. It may be in a later row, and
                // what lies between the rows is never read.
                let width = self.operands[k].dtype().width();
                let (ahead, row) = (done * width + READ_AHEAD, len * width);
                let ahead = match self.row_axis.filter(|_| ahead >= row) {
                    Some(axis) => {
                        let pitch = self.plan.dims[axis].steps[k] as isize * width as isize;
                        (ahead / row) as isize * pitch + (ahead % row) as isize
                    }
                    None => ahead as isize,
                };
                prefetch_bytes(runs[k].wrapping_offset(ahead), count * width);
            }
            for k in (1..runs.len()).filter(|&k| !upcoming[k].1.is_null()) {
                // Likewise for the next tile, or memory would idle until that is staged.
                let Some(Stage { span: Some((start, times)), .. }) = self.stages[k] else {
                    continue;
                };
                let share = shifted[k].addr() - upcoming[k].0.addr();
                let later = upcoming[k].1.wrapping_offset(start).wrapping_add(share * times);
                prefetch_bytes(later, count * self.operands[k].dtype().width() * times);
            }
            // SAFETY: the body has filled `count` elements of the piece, which the run has left.
            unsafe { uncached::copy(target, shifted[0], count * width) };
            done += count;
        }
    }
}
