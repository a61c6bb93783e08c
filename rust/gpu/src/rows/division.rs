//! How a pass shares its work out.

use super::side::Side;
use crate::hardware::{GROUP, VECTOR_BYTES, WARP};
use crate::parameters::needs_wide_positions;
use crate::rounding::{parts, power_of_two_from};
use nx_array_core::axes::volume;
use nx_array_ops::reduced_axes::{INPUT, ReducedAxes, coarseness};

/// What a squad's neighbouring threads should load or store at once: two sectors of memory.
const NEIGHBOURING_BYTES: i64 = 64;
/// Enough for a thread to hide the latency of memory.
const HELD_BYTES: i64 = 64;
/// As many words as a thread may hold, if a whole row then fits in its squad's registers.
const MOST_HELD: i64 = 32;
/// The neighbouring elements that a thread scans alone.
const SCAN_RUN: i64 = 4;
/// The most batches that a thread joins in sequence. Rounding errors grow with it.
const MOST_BATCHES: i64 = 32;
/// So many take less time in sequence than another launch would.
const FEW_BATCHES: i64 = 4;
/// Enough groups to keep any GPU busy to the end.
const PLENTY: i64 = 4096;

#[derive(Clone, Copy)]
pub(super) struct Division {
    /// The threads that work on one output.
    pub squad: i64,
    /// Whether neighbouring threads are in one squad, as suits an input whose finest axis is a
    /// reduced one.
    pub is_along: bool,
    /// A *chunk* is so many neighbouring elements, which one instruction loads.
    pub chunk: i64,
    /// The chunks of a batch.
    pub turns: i64,
    /// How many of them are neighbours. The next member's follow.
    pub run: i64,
    pub is_wide: bool,
    /// For each thread.
    pub batches: i64,
    pub segments: i64,
    pub groups: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Reduction,
    Scan,
    RowKernel,
}

impl Division {
    pub(super) fn of(axes: &ReducedAxes, input: Side, purpose: Purpose) -> Division {
        let ReducedAxes { kept, reduced, firsts, sides } = axes;
        let (outputs, elements) = (volume(kept), volume(reduced));
        let is_along = coarseness(&reduced[reduced.len() - 1]) <= coarseness(&kept[kept.len() - 1]);
        let width = if let Side::Array(view, _) = input { view.dtype().width() as i64 } else { 4 };
        let fits = |len: &i64| len * width <= VECTOR_BYTES && input.has_vectors(axes, INPUT, *len);
        let chunk = [8, 4, 2].into_iter().find(fits).unwrap_or(1);
        let (chunks, scale) = (elements / chunk, if width > 4 { 2 * chunk } else { chunk });

        let largest = if is_along { GROUP } else { GROUP / power_of_two_from(outputs).min(WARP) };
        let least = match is_along && chunks >= 8 {
            true => (NEIGHBOURING_BYTES / width / chunk).min(chunks / 2),
            false => 1,
        };
        // Each load takes registers for its address and its test, which a row kernel keeps for its
        // stores. With too many, few threads fit on the GPU at once.
        let most_loads = if purpose == Purpose::RowKernel { 8 } else { 16 };
        let usual = ((HELD_BYTES / width).min(MOST_HELD) / chunk).clamp(1, most_loads);
        let squad = power_of_two_from(parts(chunks, usual).max(least)).min(largest);
        let needed = parts(chunks, squad);
        let holds_the_row = purpose == Purpose::RowKernel && needed * scale <= MOST_HELD;
        let turns = if holds_the_row { needed } else { parts(needed, parts(needed, usual)) };
        let run = match purpose {
            // Each run costs a scan across the squad.
            Purpose::Scan if is_along => (SCAN_RUN / chunk).clamp(1, turns),
            Purpose::Scan => turns,
            _ => 1,
        };
        let turns = parts(turns, run) * run;

        let (strips, needed) = (parts(outputs, GROUP / squad), parts(needed, turns));
        let batches = match needed <= FEW_BATCHES || strips >= PLENTY / 8 {
            true => needed,
            false => (needed * strips / PLENTY).max(1),
        };
        let segments = parts(needed, batches.min(MOST_BATCHES));
        let is_wide =
            needs_wide_positions(kept.iter().chain(reduced), &firsts[..*sides], outputs * elements);
        let (batches, groups) = (parts(needed, segments), segments * strips);
        Division { squad, is_along, chunk, turns, run, is_wide, batches, segments, groups }
    }

    /// The same, with only the first segment.
    pub(super) fn first_segment(self) -> Division {
        Division { segments: 1, groups: self.groups / self.segments, ..self }
    }

    /// The outputs of a group.
    pub(super) fn squads(&self) -> i64 {
        GROUP / self.squad
    }

    /// All that the code depends on.
    pub(super) fn key(&self) -> [i64; 7] {
        let Division { squad, is_along, chunk, turns, run, is_wide, batches, .. } = *self;
        [squad, is_along.into(), chunk, turns, run, is_wide.into(), (batches == 1).into()]
    }
}
