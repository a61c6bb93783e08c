//! Choosing the shape of a tile.

use super::state::lanes_for;
use super::whole::{Needs, Whole};
use crate::sharing::even_part;
use nx_array_core::axes::{Dim, volume};
use nx_array_core::{Dtype, MAX_OPERANDS, Result, View};
use nx_array_loops::cut::{Cut, Piece};
use nx_array_loops::{Context, Level};
use nx_array_ops::Typing;
use nx_array_ops::reduced_axes::{INPUT, ReducedAxes, coarseness};
use std::ops::Range;

/// What is done with a tile, as far as that bears on its shape.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    ReadOnce,
    ReadTwice,
    /// Read once, and a block must lie along one axis.
    Indexed,
    /// Read twice and then mapped. If a tile holds whole rows, they are not summarised again.
    Normalised,
    /// As `Normalised`, and a block must lie along one axis.
    NormalisedByIndex,
    Scanned,
}

/// What goes through a plan's tiles.
pub(super) struct Traffic {
    /// Of the input that decides the order.
    pub stored: Dtype,
    pub computed: Dtype,
    /// The greatest width that an element has on its way.
    pub widest: usize,
    /// The time for an element, as a multiple of one pass's.
    pub weight: usize,
    /// How many times larger than usual a tile is, to make up for more bookkeeping.
    pub enlargement: i64,
    /// The shortest row that is fast, if that is less than a register.
    pub shortest: usize,
}

impl Use {
    /// The shortest row that the loops are fast on. A scan's need only 4 elements, and going down
    /// columns instead would cost it a transposition each way.
    #[inline(always)]
    fn shortest(self, traffic: &Traffic) -> usize {
        let usual = lanes_for(traffic.computed.width()).min(traffic.shortest);
        if self == Use::Scanned { 4 } else { usual }
    }

    /// The input as one tile, if it is small.
    #[inline(always)]
    pub(super) fn whole<'a>(
        self,
        context: &Context,
        (src, traffic): (&View<'a>, &Traffic),
        is_reduced: impl Fn(usize) -> bool,
    ) -> Option<Whole<'a>> {
        let (widest, shortest) = (traffic.widest, self.shortest(traffic));
        let needs = Needs { widest, shortest, keeps_order: self == Use::Indexed };
        Whole::of(context.level, src, is_reduced, needs)
    }
}

impl Traffic {
    #[inline(always)]
    pub(super) fn of(typing: &Typing, src: View) -> Traffic {
        let (stored, Typing { computed, result, .. }) = (src.dtype(), *typing);
        let widest = stored.width().max(computed.width()).max(result.width());
        Traffic { stored, computed, widest, weight: 1, enlargement: 1, shortest: usize::MAX }
    }
}

pub(super) struct Plan {
    pub level: Level,
    pub firsts: [i64; MAX_OPERANDS],
    pub strips: Cut,
    pub blocks: Cut,
    /// Whether a tile's rows run along the reduced axes, and not along the kept ones.
    pub is_along: bool,
    /// Of the computed dtype.
    pub width: usize,
    /// The greatest width that an element has on its way.
    pub widest: usize,
    /// How many tasks the work is worth.
    pub tasks: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub strip: Piece,
    pub block: Piece,
}

/// A tile that is staged or read twice stays in the first cache.
const SMALL_TILE_BYTES: i64 = 16 << 10;
const LARGE_TILE_BYTES: i64 = 64 << 10;
/// A tile of long rows that is read once needs no cache at all.
const LONG_ROWS_FACTOR: i64 = 2;
/// The most that a row kernel takes in one tile, to have whole rows in it.
const WHOLE_ROW_BYTES: i64 = 128 << 10;
/// A tile with fewer elements spends most of its time on bookkeeping.
const FEWEST: i64 = 1024;

/// The innermost kept axis, as it would be if only the input decided which axes merge.
fn finest_kept(kept: &[Dim]) -> Dim {
    let mut finest = kept[kept.len() - 1];
    for dim in kept.iter().rev().skip(1) {
        if dim.steps[INPUT] != finest.steps[INPUT] * finest.extent {
            break;
        }
        finest.extent *= dim.extent;
    }
    finest
}

impl Plan {
    /// `is_along` and the blocks fix the order of the joins, so only the input bears on them.
    pub(super) fn new(context: &Context, axes: &ReducedAxes, usage: Use, traffic: Traffic) -> Plan {
        let (ReducedAxes { kept, reduced, firsts, sides }, width) =
            (axes, traffic.computed.width());
        let (k, r) = (finest_kept(kept), reduced[reduced.len() - 1]);
        let (outputs, lanes) = (volume(kept), lanes_for(width) as i64);
        let reduced_is_finer = coarseness(&r) <= coarseness(&k);
        let shortest = usage.shortest(&traffic) as i64;
        let is_along = match (r.extent >= shortest, k.extent >= shortest) {
            (true, true) => reduced_is_finer,
            (false, false) => outputs < lanes,
            (is_long, _) => is_long,
        };
        let spans = k.extent * r.extent < FEWEST;
        let is_direct = traffic.stored == traffic.computed
            && !spans
            && (if is_along { r } else { k }).steps[INPUT] == 1;
        let elements_in = |bytes: i64| bytes / width as i64;
        let (small, large) = [SMALL_TILE_BYTES, LARGE_TILE_BYTES]
            .map(|bytes| elements_in(traffic.enlargement * bytes))
            .into();
        // What is converted and then read once needs no room beside it for results.
        let is_converted_once = traffic.stored != traffic.computed && usage == Use::ReadOnce;
        let small = if is_converted_once { 2 * small } else { small };
        // Rows that are interleaved in memory are best read together.
        let together = if reduced_is_finer { 1 } else { k.extent.min(lanes) };
        let is_one_block = matches!(usage, Use::Normalised | Use::NormalisedByIndex)
            && r.extent
                <= match is_along {
                    true => elements_in(traffic.enlargement * WHOLE_ROW_BYTES) / together,
                    false => elements_in(WHOLE_ROW_BYTES) / (4 * lanes),
                };
        let (block, strip) = if is_along {
            // Each row leaves a register of lanes, which for short rows is as large as the tile.
            let is_large =
                is_direct && matches!(usage, Use::ReadOnce | Use::Indexed) && r.extent >= 8 * lanes;
            let tile = if is_large { LONG_ROWS_FACTOR * large } else { small };
            let block = if is_one_block { r.extent } else { tile / together / lanes * lanes };
            let len = if spans { volume(reduced) } else { r.extent };
            (block, (tile / len.clamp(lanes, block.max(lanes))).max(together))
        } else {
            let tile = if is_direct && r.extent >= 8 { large } else { small };
            // A pivot costs each column as much as several elements do.
            let least = if matches!(usage, Use::ReadOnce | Use::Scanned) { 8 } else { 16 };
            let rows = (tile / if spans { outputs } else { k.extent } / 8 * 8).clamp(least, 128);
            let block = if is_one_block { r.extent } else { rows };
            let len = if spans { volume(reduced) } else { r.extent };
            (block, (tile / len.min(block) / lanes * lanes).clamp(4 * lanes, 2048))
        };
        let is_indexed = matches!(usage, Use::Indexed | Use::NormalisedByIndex);
        let blocks = Cut::new(reduced.clone(), *sides, block, spans && !is_indexed);
        let is_small = kept[kept.len() - 1].extent * (blocks.longest() as i64) < FEWEST;
        let passes = traffic.weight * if usage == Use::ReadOnce { 1 } else { 2 };
        let elements = (outputs * volume(reduced)) as usize;
        let bytes = elements.saturating_mul(passes * traffic.stored.width().max(2));
        // A run that is only read streams at about twice a copy's pace.
        let is_streamed = usage == Use::ReadOnce && is_direct && is_along && r.extent >= FEWEST;
        Plan {
            level: context.level,
            firsts: *firsts,
            strips: Cut::new(kept.clone(), *sides, strip, is_small),
            blocks,
            is_along,
            width,
            widest: traffic.widest,
            tasks: context.tasks_for(if is_streamed { bytes / 2 } else { bytes }) as i64,
        }
    }

    /// The same strips, with one block: the first element of each row.
    pub(super) fn of_first_elements(&self) -> Plan {
        let one = vec![Dim::new(1, [1; MAX_OPERANDS])];
        Plan { strips: self.strips.clone(), blocks: Cut::new(one, MAX_OPERANDS, 1, false), ..*self }
    }

    /// Whether the strips are too few for the threads, which must then share each one's blocks.
    pub(super) fn shares_blocks(&self) -> bool {
        self.strips.pieces() < self.tasks && self.blocks.pieces() > 1
    }

    /// Runs `work` in parallel, on parts of each strip's blocks, with the number of the part. A
    /// part is a power of two of them, and so a whole subtree.
    pub(super) fn each_part(
        &self,
        context: &Context,
        work: &(dyn Fn(usize, i64, Range<i64>) -> Result<()> + Sync),
    ) -> Result<()> {
        let (blocks, (share, parts)) = (self.blocks.pieces(), self.parts());
        context.run_tasks((self.strips.pieces() * parts) as usize, &|task| {
            let (strip, first) = (task as i64 / parts, task as i64 % parts * share);
            work(task, strip, first..blocks.min(first + share))
        })
    }

    /// The blocks in a part, and the parts of a strip.
    pub(super) fn parts(&self) -> (i64, i64) {
        let (blocks, wanted) = (self.blocks.pieces(), self.tasks / self.strips.pieces() + 1);
        let share = (blocks as u64).div_ceil(wanted as u64 * 2).next_power_of_two() as i64;
        (share, (blocks - 1) / share + 1)
    }

    /// Runs `work` in parallel, on ranges of whole strips.
    pub(super) fn each_share(
        &self,
        context: &Context,
        work: &(dyn Fn(Range<i64>) -> Result<()> + Sync),
    ) -> Result<()> {
        let (strips, tasks) = (self.strips.pieces(), self.tasks.min(self.strips.pieces()) as usize);
        context.run_tasks(tasks, &|task| work(even_part(strips, task, tasks)))
    }
}
