//! One task's means of computing the stages of a user's map on a tile.

use super::plan::{Operand, Plan, Tile};
use super::scratch::Scratch;
use super::tiles::{Reader, Rows, Source, Stage, buffers, parts};
use crate::stage_loop::StageLoop;
use nx_array_core::Result;
use nx_array_device::application::{self, Application};
use nx_array_kernel::stages::{Input, MAX_REDUCTIONS};
use nx_array_loops::simd::prefetch_bytes;
use nx_array_ops::reduced_axes::OPERANDS;
use std::cell::{Cell, RefCell};

/// A stage does about so many bytes of a tile at a time. Before each piece, as much of the next
/// tile is prefetched, so that memory works while the processor does.
const PIECE_BYTES: usize = 2048;

/// What all the tasks share.
pub(super) struct Prepared<'a> {
    pub application: &'a Application<'a>,
    /// For each operand that is an array.
    pub inputs: Vec<Option<Operand<'a>>>,
    pub outputs: Vec<Option<Operand<'a>>>,
    /// `None` for a term that is just an input.
    pub loops: Vec<Option<StageLoop<'a>>>,
}

/// Room for each reduction's result for each row of some strips.
pub(super) struct Totals {
    room: Scratch,
    reductions: usize,
    strips: i64,
}

impl Totals {
    /// With room for one strip, they all use it in turn.
    pub(super) fn new(plan: &Plan, reductions: usize, strips: i64) -> Result<Totals> {
        let room = Scratch::new(reductions * strips as usize, plan.strips.longest() * plan.widest)?;
        Ok(Totals { room, reductions, strips })
    }

    pub(super) fn get(&self, strip: i64, k: usize) -> *mut u8 {
        self.room.piece(if self.strips == 1 { k } else { strip as usize * self.reductions + k })
    }
}

enum Loader<'a> {
    Array(Reader<'a>),
    Computed(Scratch),
}

/// Addresses that are still to be prefetched.
type Stretch = std::ops::Range<usize>;

pub(super) struct Evaluator<'a> {
    prepared: &'a Prepared<'a>,
    plan: &'a Plan,
    totals: &'a Totals,
    loaders: Vec<Loader<'a>>,
    /// Two for each result, and then one for each term.
    buffers: Scratch,
    /// The strip and the block of the term in each buffer.
    terms: [Cell<Option<(i64, i64)>>; MAX_REDUCTIONS],
    /// The tile last seen, and the arrays' parts of the one that is likely to follow it.
    ahead: RefCell<((i64, i64), Vec<Stretch>)>,
}

/// The terms of one reduction.
pub(super) struct Terms<E>(pub E, pub usize);

impl<'a, E: std::borrow::Borrow<Evaluator<'a>>> Source for Terms<E> {
    fn rows(&self, tile: &Tile) -> Rows {
        self.0.borrow().rows(Input::Term(self.1), tile)
    }
}

/// How far each element of these axes is from the first, in C order.
fn distances(axes: impl Iterator<Item = (i64, i64)>) -> Vec<i32> {
    axes.fold(vec![0], |outer, (extent, step)| {
        let mut all = Vec::with_capacity(outer.len() * extent as usize);
        outer
            .iter()
            .for_each(|first| all.extend((0..extent as i32).map(|i| first + i * step as i32)));
        all
    })
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(prepared: &'a Prepared, plan: &'a Plan, totals: &'a Totals) -> Result<Self> {
        let loader = |input: &'a Option<Operand>| match input {
            Some(input) => Reader::new(plan, input).map(Loader::Array),
            None => buffers(plan, 1).map(Loader::Computed),
        };
        Ok(Evaluator {
            prepared,
            plan,
            totals,
            loaders: prepared.inputs.iter().map(loader).collect::<Result<_>>()?,
            buffers: buffers(plan, 2 * prepared.outputs.len() + totals.reductions)?,
            terms: Default::default(),
            ahead: RefCell::new(((-1, -1), Vec::new())),
        })
    }

    fn positions(&self, side: usize, tile: &Tile, start: *mut u8) -> Rows {
        let ((outer, all), (inner, row)) = parts(self.plan, tile);
        let first = (self.plan.firsts[side] + all.moved[side] + row.moved[side]) as i32;
        let is_repeated = outer.steps[side] == Some(0);
        let starts = distances(outer.axes(all, side).filter(|_| !is_repeated));
        let (within, rows) =
            (distances(inner.axes(row, side)), Rows::of_tile(self.plan, tile, start));
        for (k, start) in starts.iter().enumerate() {
            for (i, distance) in within.iter().enumerate() {
                // SAFETY: the buffer holds a tile.
                unsafe { rows.row::<i32>(k).add(i).write(first + start + distance) };
            }
        }
        Rows { pitch: if is_repeated { 0 } else { rows.pitch }, ..rows }
    }

    fn operand(&self, k: usize, tile: &Tile) -> Rows {
        match (&self.loaders[k], self.prepared.application.operands[k]) {
            (Loader::Array(reader), _) => reader.rows(tile),
            (Loader::Computed(room), application::Operand::Index) => {
                self.positions(OPERANDS + k, tile, room.piece(0))
            }
            (Loader::Computed(room), _) => {
                let rows = Rows::of_tile(self.plan, tile, room.piece(0));
                // SAFETY: the buffer holds a tile in any dtype.
                unsafe { rows.start.write_bytes(0, rows.count * rows.len * self.plan.widest) };
                rows
            }
        }
    }

    /// The totals that it needs have been written.
    fn rows(&self, input: Input, tile: &Tile) -> Rows {
        let k = match input {
            Input::Operand(k) => return self.operand(k, tile),
            Input::Total(k) => {
                return Rows::of_tile(self.plan, tile, self.totals.get(tile.strip.number, k));
            }
            Input::Term(k) => k,
        };
        if let Some(input) = self.prepared.application.map.stages.stages[k].as_input() {
            return self.rows(input, tile);
        }
        let room = self.buffers.piece(2 * self.prepared.outputs.len() + k);
        let (terms, key) =
            (Rows::of_tile(self.plan, tile, room), (tile.strip.number, tile.block.number));
        if self.terms[k].replace(Some(key)) != Some(key) {
            self.run(k, tile, &[terms]);
        }
        terms
    }

    fn output(&self, k: usize) -> Option<Stage<'a>> {
        let output = self.prepared.outputs[k].as_ref()?;
        Some(Stage::new(self.plan, output, &self.buffers, k))
    }

    /// Tiles that are runs in memory mostly follow each other there.
    fn guess_next(&self, tile: &Tile) -> Vec<Stretch> {
        let readers = self.loaders.iter().filter_map(|loader| match loader {
            Loader::Array(reader) => reader.stage.following(tile),
            Loader::Computed(_) => None,
        });
        let outputs =
            (0..self.prepared.outputs.len()).filter_map(|k| self.output(k)?.following(tile));
        readers.chain(outputs).collect()
    }

    fn run(&self, stage: usize, tile: &Tile, results: &[Rows]) {
        let Prepared { application, loops, .. } = self.prepared;
        let inputs =
            application.map.stages.stages[stage].inputs.iter().map(|&it| self.rows(it, tile));
        let words = StageLoop::words(inputs.chain(results.iter().copied()), application.words);
        let (own, Rows { count, len, .. }) = (loops[stage].as_ref().expect("compiled"), results[0]);
        let ((seen, ahead), key) =
            (&mut *self.ahead.borrow_mut(), (tile.strip.number, tile.block.number));
        if std::mem::replace(seen, key) != key {
            *ahead = self.guess_next(tile);
        }
        let piece = PIECE_BYTES / self.plan.width;
        let (rows, columns) = ((piece / len).max(1), if len < 2 * piece { len } else { piece });
        for y in (0..count).step_by(rows) {
            for x in (0..len).step_by(columns) {
                for stretch in ahead.iter_mut() {
                    let bytes = stretch.len().min(rows * columns * self.plan.width);
                    prefetch_bytes(std::ptr::without_provenance(stretch.start), bytes);
                    stretch.start += bytes;
                }
                // SAFETY: all are the tile's rows, in the stage's dtypes. The door has seen that an
                // output is an input, or is apart from it.
                unsafe { own.run(&words, [x, y], [len.min(x + columns), count.min(y + rows)]) };
            }
        }
    }

    /// Computes the results, and stores those whose outputs are reduced, or else the others.
    pub(super) fn store(&self, tile: &Tile, is_reduced: bool) {
        let application = self.prepared.application;
        let stage = |k: usize| {
            self.output(k)
                .filter(|_| application.outputs[k].is_some_and(|it| it.is_reduced == is_reduced))
        };
        let target = |k: usize| match stage(k) {
            Some(stage) => stage.target(tile),
            None => Rows::of_tile(self.plan, tile, self.buffers.piece(2 * k)),
        };
        let targets: smallvec::SmallVec<[Rows; 2]> =
            (0..application.outputs.len()).map(target).collect();
        self.run(application.reductions.len(), tile, &targets);
        // SAFETY: they have just been written.
        (0..targets.len()).filter_map(stage).for_each(|stage| unsafe { stage.flush(tile) });
    }
}
