//! The cache lines that a product will need next.
//!
//! The microkernel asks for a few of them now and then, so that memory works while it multiplies.
//! Asked for all at once, they would stall it for as long as reading them would.

use super::staging::Part;
use nx_array_loops::simd::{CACHE_LINE, prefetch};
use nx_array_ops::product::Matrix;

/// The bytes that are asked for at once.
const BURST: usize = 4 * CACHE_LINE;

#[inline(always)]
pub(super) fn fetch_burst(start: *const u8) {
    (0..BURST).step_by(CACHE_LINE).for_each(|byte| prefetch(start.wrapping_add(byte)));
}

/// Evenly spaced runs of bursts, of which each strip takes `share`.
struct Runs {
    start: *const u8,
    pitch: isize,
    count: usize,
    bursts: usize,
    share: usize,
}

#[derive(Default)]
pub(super) struct Upcoming {
    pending: Vec<Runs>,
    /// The start of each burst, for one strip.
    bursts: Vec<*const u8>,
}

impl Upcoming {
    /// Spreads a part over the next so many strips, if it lies in runs. Nothing is read, so the
    /// part may be anywhere.
    #[inline(always)]
    pub(super) fn add(&mut self, matrix: &Matrix, Part { corner, size }: Part, strips: usize) {
        let across = usize::from(!matrix.lies_in_rows());
        if matrix.steps[1 - across] != 1 {
            return;
        }
        let bytes = |elements: i64| ((elements * matrix.view.dtype().bits() as i64) >> 3) as isize;
        let start = matrix.view.base().cast_const().wrapping_offset(bytes(matrix.at(corner)));
        let (pitch, len) = (bytes(matrix.steps[across]), bytes(size[1 - across] as i64));
        let bursts = |len: usize| (start.addr() % CACHE_LINE + len).div_ceil(BURST);
        // Runs that touch are taken as one, since each may be shorter than a burst.
        let (pitch, count, bursts) = match pitch == len {
            true => (BURST as isize, bursts(len as usize * size[across]), 1),
            false => (pitch, size[across], bursts(len as usize)),
        };
        let share = if strips == 1 { count } else { count.div_ceil(strips) };
        self.pending.push(Runs { start, pitch, count, bursts, share });
    }

    /// The next strip's bursts.
    pub(super) fn take(&mut self) -> &[*const u8] {
        self.bursts.clear();
        self.pending.retain_mut(|runs| {
            let Runs { start, pitch, count, bursts, share } = *runs;
            let taken = share.min(count);
            let run = |k: usize| start.wrapping_offset(k as isize * pitch);
            if bursts == 1 {
                self.bursts.extend((0..taken).map(run));
            } else {
                for start in (0..taken).map(run) {
                    self.bursts.extend((0..bursts).map(|k| start.wrapping_add(k * BURST)));
                }
            }
            (runs.start, runs.count) = (run(taken), count - taken);
            runs.count > 0
        });
        &self.bursts
    }
}
