//! An operand's part of a tile, as contiguous rows of the computed dtype.

use super::patch::{Operand, Patch, Route, Rows};
use super::plan::{Plan, Tile};
use super::scratch::Scratch;
use nx_array_core::Result;
use nx_array_loops::Place;
use nx_array_loops::cut::{Cut, Piece};
use nx_array_loops::simd::{READ_AHEAD, rows_ahead};
use std::cell::Cell;

/// The processor's own prefetching follows a smaller input well, and ours would only be in its way.
const CACHED_BYTES: usize = 32 << 20;

impl Rows {
    /// Those of a tile, end to end from `start`.
    pub(super) fn of_tile(plan: &Plan, tile: &Tile, start: *mut u8) -> Rows {
        let ((_, all), (_, row)) = parts(plan, tile);
        Rows { start, count: all.len, len: row.len, pitch: row.len as isize }
    }
}

/// An operand, and two buffers for staging and converting it in turn.
pub(super) struct Stage<'a> {
    plan: &'a Plan,
    operand: &'a Operand<'a>,
    buffers: [*mut u8; 2],
}

/// Buffers that each hold a tile in any dtype.
pub(super) fn buffers(plan: &Plan, count: usize) -> Result<Scratch> {
    Scratch::new(count, plan.strips.longest() * plan.blocks.longest() * plan.widest)
}

/// Whether every tile of an input is rows of the computed dtype as it is.
fn needs_no_buffer(plan: &Plan, input: &Operand) -> bool {
    let (kept, reduced) = (plan.strips.steps[input.side], plan.blocks.steps[input.side]);
    let (outer, inner) = if plan.is_along { (kept, reduced) } else { (reduced, kept) };
    outer.is_some()
        && inner == Some(1)
        && input.conversions.is_empty()
        && !input.view.dtype().is_packed()
}

type Part<'a> = (&'a Cut, &'a Piece);

/// The cuts and the pieces that give a tile's rows, and the elements of a row.
pub(super) fn parts<'t>(plan: &'t Plan, tile: &'t Tile) -> (Part<'t>, Part<'t>) {
    let (kept, reduced) = ((&plan.strips, &tile.strip), (&plan.blocks, &tile.block));
    if plan.is_along { (kept, reduced) } else { (reduced, kept) }
}

/// What gives the elements of each tile. They last until it is asked for another.
pub(super) trait Source {
    fn rows(&self, tile: &Tile) -> Rows;

    /// How many bytes from the elements of those rows are some that will soon be wanted.
    fn ahead(&self, _: &Tile, _: Rows) -> isize {
        READ_AHEAD as isize
    }
}

/// One task's means of reading an input. One that is broadcast, such as a scale, is most often the
/// same for every tile, and is then staged once.
pub(super) struct Reader<'a> {
    pub stage: Stage<'a>,
    last: Cell<Option<(PositionAndShape, Rows)>>,
    _buffers: Scratch,
}

type PositionAndShape = (i64, usize, usize);

impl<'a> Reader<'a> {
    pub(super) fn new(plan: &'a Plan, input: &'a Operand) -> Result<Self> {
        let room =
            if needs_no_buffer(plan, input) { Scratch::new(2, 0) } else { buffers(plan, 2) }?;
        Ok(Reader { stage: Stage::new(plan, input, &room, 0), last: None.into(), _buffers: room })
    }
}

impl Source for Reader<'_> {
    fn rows(&self, tile: &Tile) -> Rows {
        let (Tile { strip, block }, side) = (tile, self.stage.operand.side);
        let key = (strip.moved[side] + block.moved[side], strip.len, block.len);
        let known = self.last.get().filter(|last| last.0 == key);
        let rows = known.map_or_else(|| self.stage.load(tile, false), |last| last.1);
        self.last.set(Some((key, rows)));
        rows
    }

    /// The same place in the next tile, unless memory simply goes on after a large one.
    fn ahead(&self, tile: &Tile, rows: Rows) -> isize {
        let Stage { operand, plan, .. } = self.stage;
        let Some(own) = self.stage.patch(tile).in_place() else { return READ_AHEAD as isize };
        let (width, next) = (operand.view.dtype().width() as isize, tile.strip.number + 1);
        let row_bytes = own.len * width as usize;
        let is_short = own.count * row_bytes < 4 * READ_AHEAD;
        let stride = match is_short && plan.blocks.pieces() == 1 && next < plan.strips.pieces() {
            true => {
                (plan.strips.piece(next).moved[operand.side] - tile.strip.moved[operand.side])
                    as isize
            }
            false => own.stride(),
        };
        if !operand.conversions.is_empty() {
            // While converted rows are folded, memory can bring the next ones.
            let next = own.start.wrapping_offset(stride * width);
            next.addr().wrapping_sub(rows.start.addr()) as isize
        } else if stride != own.stride() {
            stride * width
        } else if own.count == 1 || own.pitch == own.len as isize {
            let is_far = operand.view.numel() as usize * width as usize > CACHED_BYTES;
            if is_far { READ_AHEAD as isize } else { 0 }
        } else if row_bytes < READ_AHEAD {
            rows_ahead(row_bytes, own.pitch * width)
        } else {
            READ_AHEAD as isize
        }
    }
}

impl<'a> Stage<'a> {
    /// It uses buffers `2 k` and `2 k + 1` of what [`buffers`] gave, which outlives it.
    pub(super) fn new(plan: &'a Plan, operand: &'a Operand, scratch: &Scratch, k: usize) -> Self {
        Stage { plan, operand, buffers: [2 * k, 2 * k + 1].map(|k| scratch.piece(k)) }
    }

    #[inline(always)]
    fn route(&self) -> Route<'_> {
        let (level, conversions) = (self.plan.level, &self.operand.conversions);
        Route { level, conversions, buffers: self.buffers }
    }

    #[inline(always)]
    fn place(&self, moved: i64) -> Place {
        let Operand { view, side, .. } = self.operand;
        Place::of(view, self.plan.firsts[*side] + moved)
    }

    #[inline(always)]
    fn patch<'t>(&'t self, tile: &'t Tile) -> Patch<impl Iterator<Item = (i64, i64)>> {
        let (((outer, all), (inner, row)), side) = (parts(self.plan, tile), self.operand.side);
        Patch {
            corner: self.place(all.moved[side] + row.moved[side]),
            size: [all.len, row.len],
            steps: [outer.steps[side], inner.steps[side]],
            axes: [outer.axes(all, side), inner.axes(row, side)],
        }
    }

    /// Where the tile starts in the operand's own memory, if it is one run there.
    pub(super) fn run(&self, tile: &Tile) -> Option<*mut u8> {
        self.patch(tile).run()
    }

    /// Whether the tile is read where it is, and is not the same in every strip.
    pub(super) fn is_streamed(&self, tile: &Tile) -> bool {
        let (cut, side) = (&self.plan.strips, self.operand.side);
        (cut.steps[side] != Some(0) || cut.pieces() == 1) && self.patch(tile).in_place().is_some()
    }

    /// An input's rows. They last until the next call. With `must_copy`, they are never in place.
    pub(super) fn load(&self, tile: &Tile, must_copy: bool) -> Rows {
        // SAFETY: the tile is inside the operand, and fits a buffer in every dtype.
        unsafe { self.patch(tile).load(self.route(), must_copy) }
    }

    /// Where to compute an output's rows, before [`Stage::flush`].
    pub(super) fn target(&self, tile: &Tile) -> Rows {
        self.patch(tile).target(self.route())
    }

    /// # Safety
    /// The target has been written.
    pub(super) unsafe fn flush(&self, tile: &Tile) {
        // SAFETY: the caller's promise, and as for `load`.
        unsafe { self.patch(tile).flush(self.route()) };
    }

    /// Has `compute` write an output's rows, and stores them.
    pub(super) fn store(&self, tile: &Tile, compute: impl FnOnce(Rows)) {
        // SAFETY: as for `load`.
        unsafe { self.patch(tile).store(self.route(), compute) };
    }

    /// [`Stage::store`] for an output that has only the kept axes. `compute` writes one run.
    pub(super) fn store_strip(&self, strip: &Piece, compute: impl FnOnce(*mut u8)) {
        let (cut, side) = (&self.plan.strips, self.operand.side);
        let patch = Patch {
            corner: self.place(strip.moved[side]),
            size: [1, strip.len],
            steps: [Some(0), cut.steps[side]],
            axes: [0, usize::MAX].map(|count| cut.axes(strip, side).take(count)),
        };
        // SAFETY: the strip is inside the operand, and fits a buffer in every dtype.
        unsafe { patch.store(self.route(), |rows| compute(rows.start)) };
    }
}
