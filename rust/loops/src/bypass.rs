//! Runs whose output is too large for the cache, and is stored past it.

use crate::grid::{Grid, Kernel};
use crate::plan::Plan;
use crate::simd::{Aligned, CACHE_LINE, READ_AHEAD, prefetch_bytes};
use crate::{Place, uncached};
use nx_array_core::axes::reach;
use nx_array_core::{MAX_OPERANDS, View};

/// The output is computed in pieces this small, so that loads and stores overlap.
pub(crate) const PIECE_BYTES: usize = 1024;

/// For each staged input: its buffer, and the next tile's corner, or null if there is no need to
/// fetch that.
pub(crate) type Upcoming = [(*const u8, *const u8); MAX_OPERANDS];

/// Whether stores that bypass the cache are faster for the one output.
pub(crate) fn gains(plan: &Plan, operands: &[View]) -> bool {
    let steps = &plan.dims[plan.dims.len() - 1].steps;
    let address = |k: usize| Place::of(&operands[k], plan.firsts[k]).address();
    let pace = |k: usize| operands[k].dtype().bits() * steps[k].unsigned_abs() as usize;
    // An output that is also an input is in the cache already. And when an input advances by more
    // bytes than the output does, its loads hide the cost of ordinary stores.
    let spoils = |k: usize| address(k) == address(0) || (!plan.transposes && pace(k) > pace(0));
    !(1..operands.len()).any(spoils)
}

/// What of an input is fetched while a piece is stored, so that memory does not idle.
#[derive(Clone, Copy)]
enum Ahead {
    Nothing,
    /// A later piece. With a pitch it may be in a later row, and what lies between is never read.
    Piece {
        pitch: Option<isize>,
    },
    /// The same share of the next tile, which covers most of the memory that it spans. The span
    /// starts so many bytes from the tile's corner, and is so many times as long as the buffer.
    Tile {
        start: isize,
        times: usize,
    },
}

pub(crate) struct Bypass {
    /// For each operand, with its width.
    aheads: Vec<(usize, Ahead)>,
    /// As in a [`Grid`].
    repeated: u32,
}

impl Bypass {
    pub(crate) fn new(
        plan: &Plan,
        operands: &[View],
        repeated: u32,
        is_staged: impl Fn(usize) -> bool,
    ) -> Bypass {
        // The axis along which one run follows another, unless the next goes on from its end.
        let row_axis = plan.run_axis.checked_sub(1).filter(|&axis| {
            plan.tile[axis] > 1 || plan.tile[plan.run_axis] >= plan.dims[plan.run_axis].extent
        });
        let of_operand = |(k, operand): (usize, &View)| {
            let width = operand.dtype().width();
            let bytes = |elements: i64| elements as isize * width as isize;
            let (below, above) =
                reach(plan.tile.iter().zip(&plan.dims).map(|(&len, dim)| (len, dim.steps[k])));
            let times = ((below + above + 1 + plan.volume() / 2) / plan.volume()) as usize;
            let ahead = match is_staged(k) {
                _ if repeated >> k & 1 == 1 || operand.dtype().is_packed() => Ahead::Nothing,
                true if times <= 3 => Ahead::Tile { start: bytes(-below), times },
                false if !plan.transposes => {
                    Ahead::Piece { pitch: row_axis.map(|axis| bytes(plan.dims[axis].steps[k])) }
                }
                _ => Ahead::Nothing,
            };
            (width, ahead)
        };
        Bypass { aheads: operands.iter().enumerate().map(of_operand).collect(), repeated }
    }

    /// Computes a run, or copies it if there is no kernel.
    ///
    /// # Safety
    /// The runs are the job's, with `len` elements. An [`uncached::Fence`] drops afterwards.
    pub(crate) unsafe fn run(
        &self,
        (kernel, upcoming): (Kernel, &Upcoming),
        runs: &[*mut u8],
        len: usize,
    ) {
        let width = self.aheads[0].0;
        let Some(body) = kernel else {
            // SAFETY: the caller's promise.
            return unsafe { uncached::copy(runs[0], runs[1], len * width) };
        };
        let mut piece = Aligned::<PIECE_BYTES>::new();
        let (mut shifted, mut done) = ([piece.as_ptr(); MAX_OPERANDS], 0);
        while done < len {
            let target = runs[0].wrapping_add(done * width);
            // Ending a piece at a cache line lets all of the next one bypass the cache.
            let room = (PIECE_BYTES - target.addr() % CACHE_LINE) >> width.trailing_zeros();
            let count = room.min(len - done);
            for k in 1..runs.len() {
                let skipped = if self.repeated >> k & 1 == 1 { 0 } else { done };
                shifted[k] = runs[k].wrapping_add(skipped * self.aheads[k].0);
            }
            body(&Grid::of_one_row(&shifted[..runs.len()], count, self.repeated));
            for (k, &(width, ahead)) in self.aheads.iter().enumerate().skip(1) {
                match (ahead, upcoming[k]) {
                    (Ahead::Piece { pitch }, _) => {
                        let (ahead, row) = (done * width + READ_AHEAD, len * width);
                        let ahead = match pitch.filter(|_| ahead >= row) {
                            Some(pitch) => (ahead / row) as isize * pitch + (ahead % row) as isize,
                            None => ahead as isize,
                        };
                        prefetch_bytes(runs[k].wrapping_offset(ahead), count * width);
                    }
                    (Ahead::Tile { start, times }, (buffer, corner)) if !corner.is_null() => {
                        let share = (shifted[k].addr() - buffer.addr()) * times;
                        let later = corner.wrapping_offset(start).wrapping_add(share);
                        prefetch_bytes(later, count * width * times);
                    }
                    _ => {}
                }
            }
            // SAFETY: the body has filled `count` elements of the piece, which the run has left.
            unsafe { uncached::copy(target, shifted[0], count * width) };
            done += count;
        }
    }
}
