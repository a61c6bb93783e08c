//! An operand's part of a tile, as contiguous rows of the computed dtype.

use super::plan::{Operand, Plan, Tile};
use super::scratch::Scratch;
use crate::cut::{Cut, Piece, transfer};
use nx_array_core::Result;
use nx_array_loops::Place;

/// `count` and `len` are at least 1.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub start: *mut u8,
    pub count: usize,
    pub len: usize,
    /// In elements.
    pub pitch: isize,
}

impl Rows {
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
pub(super) fn needs_no_buffer(plan: &Plan, input: &Operand) -> bool {
    let (kept, reduced) = (plan.strips.steps[input.side], plan.blocks.steps[input.side]);
    let (outer, inner) = if plan.is_along { (kept, reduced) } else { (reduced, kept) };
    outer.is_some()
        && inner == Some(1)
        && input.conversions.is_empty()
        && !input.view.dtype().is_packed()
}

type Part<'a> = (&'a Cut, &'a Piece);

impl<'a> Stage<'a> {
    /// It uses buffers `2 k` and `2 k + 1` of what [`buffers`] gave, which outlives it.
    pub(super) fn new(plan: &'a Plan, operand: &'a Operand, scratch: &Scratch, k: usize) -> Self {
        Stage { plan, operand, buffers: [2 * k, 2 * k + 1].map(|k| scratch.piece(k)) }
    }

    /// The cuts and the pieces that give the rows, and the elements of a row.
    fn parts<'t>(&'t self, tile: &'t Tile) -> (Part<'t>, Part<'t>) {
        let (kept, reduced) = ((&self.plan.strips, &tile.strip), (&self.plan.blocks, &tile.block));
        if self.plan.is_along { (kept, reduced) } else { (reduced, kept) }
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

    /// Has `compute` write an output's rows, and stores them.
    pub(super) fn store(&self, tile: &Tile, compute: impl FnOnce(Rows)) {
        let (((outer, all), (inner, row)), side) = (self.parts(tile), self.operand.side);
        let (own, conversion) = (self.in_place(tile), self.operand.conversions.first());
        if let (Some(own), None) = (own, conversion) {
            return compute(own);
        }
        let (len, pitch) = (all.len * row.len, row.len as isize);
        compute(Rows { start: self.buffers[0], count: all.len, len: row.len, pitch });
        let axes = outer.axes(all, side).chain(inner.axes(row, side));
        // SAFETY: the tile is inside the operand, and has just been written in the buffer.
        unsafe { self.store_buffer(self.corner(tile), self.run(tile), (axes, len)) };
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
