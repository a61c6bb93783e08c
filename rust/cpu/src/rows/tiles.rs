//! An operand's part of a tile, as contiguous rows of the computed dtype.

use super::plan::{Operand, Plan, Tile};
use super::scratch::Scratch;
use nx_array_core::Result;
use nx_array_loops::Place;
use nx_array_loops::cut::{Cut, Piece, transfer};
use std::cell::Cell;

/// `count` and `len` are at least 1.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub start: *mut u8,
    pub count: usize,
    pub len: usize,
    /// In elements.
    pub pitch: isize,
}

impl Rows {
    /// Those of a tile, end to end from `start`.
    pub(super) fn of_tile(plan: &Plan, tile: &Tile, start: *mut u8) -> Rows {
        let ((_, all), (_, row)) = parts(plan, tile);
        Rows { start, count: all.len, len: row.len, pitch: row.len as isize }
    }

    /// As many rows, end to end from `start`.
    pub(super) fn dense_at(self, start: *mut u8) -> Rows {
        Rows { start, pitch: self.len as isize, ..self }
    }

    #[inline(always)]
    pub(super) fn row<T>(self, k: usize) -> *mut T {
        self.start.cast::<T>().wrapping_offset(k as isize * self.pitch)
    }

    /// How many elements further on the next tile is likely to be.
    pub(super) fn stride(self) -> isize {
        if self.count == 1 { self.len as isize } else { self.count as isize * self.pitch }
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
}

impl<'a> Stage<'a> {
    /// It uses buffers `2 k` and `2 k + 1` of what [`buffers`] gave, which outlives it.
    pub(super) fn new(plan: &'a Plan, operand: &'a Operand, scratch: &Scratch, k: usize) -> Self {
        Stage { plan, operand, buffers: [2 * k, 2 * k + 1].map(|k| scratch.piece(k)) }
    }

    fn parts<'t>(&'t self, tile: &'t Tile) -> (Part<'t>, Part<'t>) {
        parts(self.plan, tile)
    }

    fn place(&self, moved: i64) -> Place {
        let Operand { view, side, .. } = self.operand;
        Place { base: view.base(), position: self.plan.firsts[*side] + moved, dtype: view.dtype() }
    }

    fn corner(&self, tile: &Tile) -> Place {
        self.place(tile.strip.moved[self.operand.side] + tile.block.moved[self.operand.side])
    }

    /// The tile in the operand's own memory, if it is rows there.
    fn in_place(&self, tile: &Tile) -> Option<Rows> {
        let (((outer, rows), (inner, row)), side) = (self.parts(tile), self.operand.side);
        let is_run = inner.steps[side] == Some(1) && !self.operand.view.dtype().is_packed();
        let (start, pitch) = (self.corner(tile).address(), outer.steps[side]? as isize);
        is_run.then_some(Rows { start, count: rows.len, len: row.len, pitch })
    }

    /// Where the tile starts in the operand's own memory, if it is one run there.
    pub(super) fn run(&self, tile: &Tile) -> Option<*mut u8> {
        let own = self.in_place(tile)?;
        (own.count == 1 || own.pitch == own.len as isize).then_some(own.start)
    }

    /// Whether the tile is read where it is, and is not the same in every strip.
    pub(super) fn is_streamed(&self, tile: &Tile) -> bool {
        let (cut, side) = (&self.plan.strips, self.operand.side);
        (cut.steps[side] != Some(0) || cut.pieces() == 1) && self.in_place(tile).is_some()
    }

    /// An input's rows. They last until the next call. With `must_copy`, they are never in place.
    pub(super) fn load(&self, tile: &Tile, must_copy: bool) -> Rows {
        let (((outer, all), (inner, row)), side) = (self.parts(tile), self.operand.side);
        let may_stay = !must_copy || !self.operand.conversions.is_empty();
        // Rows that are all one are staged and converted once.
        let is_repeated = outer.steps[side] == Some(0) && !must_copy;
        let count = if is_repeated { 1 } else { all.len };
        let mut rows = self.in_place(tile).filter(|_| may_stay).unwrap_or_else(|| {
            let outer = outer.axes(all, side).filter(|_| !is_repeated);
            let axes = (outer.chain(inner.axes(row, side)), count * row.len);
            // SAFETY: the tile is inside the operand, and fits a buffer.
            unsafe { transfer(self.plan.level, (self.corner(tile), self.buffers[1]), axes, false) };
            Rows { start: self.buffers[1], count, len: row.len, pitch: row.len as isize }
        });
        for (conversion, buffer) in self.operand.conversions.iter().zip(self.buffers) {
            let (from, to) = conversion.widths();
            let is_dense = rows.pitch == row.len as isize;
            let (runs, len) = if is_dense { (1, count * row.len) } else { (count, row.len) };
            for k in 0..runs {
                // SAFETY: the run is one of the rows, which fit a buffer in every dtype.
                unsafe {
                    let source = rows.start.offset(k as isize * rows.pitch * from as isize);
                    conversion.run(self.plan.level, buffer.add(k * len * to), source, len);
                }
            }
            rows = rows.dense_at(buffer);
        }
        Rows { count: all.len, pitch: if is_repeated { 0 } else { rows.pitch }, ..rows }
    }

    /// Where to compute an output's rows, before [`Stage::flush`].
    pub(super) fn target(&self, tile: &Tile) -> Rows {
        let own = self.in_place(tile).filter(|_| self.operand.conversions.is_empty());
        own.unwrap_or_else(|| Rows::of_tile(self.plan, tile, self.buffers[0]))
    }

    /// # Safety
    /// The target has been written.
    pub(super) unsafe fn flush(&self, tile: &Tile) {
        if self.target(tile).start == self.buffers[0] {
            let (((outer, all), (inner, row)), side) = (self.parts(tile), self.operand.side);
            let axes = outer.axes(all, side).chain(inner.axes(row, side));
            // SAFETY: the tile is inside the operand, and has been written in the buffer.
            unsafe {
                self.store_buffer(self.corner(tile), self.run(tile), (axes, all.len * row.len))
            };
        }
    }

    /// Has `compute` write an output's rows, and stores them.
    pub(super) fn store(&self, tile: &Tile, compute: impl FnOnce(Rows)) {
        compute(self.target(tile));
        // SAFETY: it has just been written.
        unsafe { self.flush(tile) };
    }

    /// [`Stage::store`] for an output that has only the kept axes. `compute` writes one run.
    pub(super) fn store_strip(&self, strip: &Piece, compute: impl FnOnce(*mut u8)) {
        let (cut, side) = (&self.plan.strips, self.operand.side);
        let place = self.place(strip.moved[side]);
        let run = (cut.steps[side] == Some(1) && !place.dtype.is_packed()).then(|| place.address());
        if let (Some(run), None) = (run, self.operand.conversions.first()) {
            return compute(run);
        }
        compute(self.buffers[0]);
        // SAFETY: the strip is inside the operand, and has just been written in the buffer.
        unsafe { self.store_buffer(place, run, (cut.axes(strip, side), strip.len)) };
    }

    /// # Safety
    /// As for [`transfer`] from the first buffer. If there is a `run`, it is those elements.
    unsafe fn store_buffer(
        &self,
        place: Place,
        run: Option<*mut u8>,
        axes: (impl Iterator<Item = (i64, i64)>, usize),
    ) {
        let [mut results, spare] = self.buffers;
        // SAFETY: the caller's promise, and a buffer holds the elements in any dtype.
        unsafe {
            if let Some(conversion) = self.operand.conversions.first() {
                conversion.run(self.plan.level, run.unwrap_or(spare), results, axes.1);
                if run.is_some() {
                    return;
                }
                results = spare;
            }
            transfer(self.plan.level, (place, results), axes, true);
        }
    }
}
