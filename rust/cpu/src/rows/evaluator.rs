//! One task's means of computing the stages of a user's map on a tile.

use super::patch::{Operand, Rows};
use super::plan::{Plan, Tile};
use super::scratch::Scratch;
use super::tiles::{Reader, Source, Stage, buffers, parts};
use crate::partial_totals::{LANES, STORED_LANES, most_rounds};
use crate::stage_loop::{StageLoop, Words};
use nx_array_core::Result;
use nx_array_device::application::{self, Application};
use nx_array_kernel::stages::{Input, MAX_REDUCTIONS};
use nx_array_loops::cut::distances;
use nx_array_loops::simd::READ_AHEAD;
use nx_array_ops::reduced_axes::OPERANDS;
use smallvec::SmallVec;
use std::cell::Cell;

/// What all the tasks share.
pub(super) struct Prepared<'a> {
    pub application: &'a Application<'a>,
    /// For each operand that is an array.
    pub inputs: Vec<Option<Operand<'a>>>,
    pub outputs: Vec<Option<Operand<'a>>>,
    /// For each stage, as `Which::both` gives them.
    pub loops: Vec<[Option<StageLoop<'a>>; 2]>,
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

pub(super) struct Evaluator<'a> {
    prepared: &'a Prepared<'a>,
    plan: &'a Plan,
    totals: &'a Totals,
    loaders: Vec<Loader<'a>>,
    /// Two for each result, and then one for each term.
    buffers: Scratch,
    /// The strip and the block of the term in each buffer.
    terms: [Cell<Option<(i64, i64)>>; MAX_REDUCTIONS],
}

/// The terms of one reduction, or partial totals of them.
pub(super) struct Terms<E>(pub E, pub usize);

impl<'a, E: std::borrow::Borrow<Evaluator<'a>>> Source for Terms<E> {
    fn rows(&self, tile: &Tile) -> Rows {
        let Terms(evaluator, k) = self;
        let partial = evaluator.borrow().partial_totals(*k, tile);
        partial.unwrap_or_else(|| evaluator.borrow().rows(Input::Term(*k), tile))
    }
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
                unsafe {
                    rows.row::<i32>(k).add(i).write(first + *start as i32 + *distance as i32)
                };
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

    /// An input's rows, the step along them, and how many bytes ahead to prefetch. One that is the
    /// same all along a row gets only enough copies for a round.
    fn in_rounds(&self, input: Input, tile: &Tile) -> (Rows, usize, usize) {
        let (plan, ((_, _), (inner, row))) = (self.plan, parts(self.plan, tile));
        match input {
            Input::Operand(k) if inner.steps[OPERANDS + k] == Some(0) => {
                let few = inner.shortened(row, LANES);
                let tile = if plan.is_along {
                    Tile { block: few, ..*tile }
                } else {
                    Tile { strip: few, ..*tile }
                };
                (self.operand(k, &tile), 0, 0)
            }
            Input::Operand(k) => {
                let is_streamed =
                    matches!(&self.loaders[k], Loader::Array(it) if it.stage.is_streamed(tile));
                let ahead = if plan.is_along { READ_AHEAD } else { 2 * LANES * plan.width };
                (self.operand(k, tile), 1, usize::from(is_streamed) * ahead)
            }
            _ => (self.rows(input, tile), 1, 0),
        }
    }

    /// Fewer rows, or shorter ones, that have the same totals as the tile's terms.
    fn partial_totals(&self, k: usize, tile: &Tile) -> Option<Rows> {
        let Prepared { application, loops, .. } = self.prepared;
        let room = self.buffers.piece(2 * application.outputs.len() + k);
        let (whole @ Rows { count, len, .. }, is_along) =
            (Rows::of_tile(self.plan, tile, room), self.plan.is_along);
        let (rounds, stage) =
            (if is_along { len / LANES } else { count }, &application.map.stages.stages[k]);
        let ([Some(plain), Some(partial)], true) = (&loops[k], len >= LANES && rounds >= 2) else {
            return None;
        };
        let (sets, done) = (rounds.div_ceil(most_rounds(is_along)), len / LANES * LANES);
        let (totals, end) = match is_along {
            true => (
                Rows { len: sets * STORED_LANES + len - done, ..whole }.dense_at(room),
                [sets, count],
            ),
            false => (Rows { count: sets, ..whole }, [len.div_ceil(LANES), sets]),
        };
        let (mut words, mut rest) = (Words::new(), SmallVec::<[Rows; 4]>::new());
        for (&input, dtype) in stage.inputs.iter().zip(stage.dtypes()) {
            let (rows, step, ahead) = self.in_rounds(input, tile);
            words.extend(
                [rows.start as usize, 0, rows.pitch as usize, step, ahead / dtype.width()]
                    .map(|n| n as u64),
            );
            let skipped = if let Input::Total(_) = input { 0 } else { done * step * dtype.width() };
            rest.push(Rows { start: rows.start.wrapping_add(skipped), ..rows });
        }
        words.extend([room as usize, 0, totals.len, 1, 0, count, len].map(|n| n as u64));
        words.extend(application.words.iter().copied());
        // SAFETY: the inputs are the tile's rows, and the totals are fewer than its elements.
        unsafe {
            partial.run(&words, end);
            // The terms after the last whole round follow each row's totals.
            if is_along && done < len {
                let start = room
                    .add(sets * STORED_LANES * application.reductions[k].typing.computed.width());
                let rows = rest.into_iter().chain([Rows { start, ..totals }]);
                plain.run(&StageLoop::words(rows, application.words), [len - done, count]);
            }
        }
        Some(totals)
    }

    fn output(&self, k: usize) -> Option<Stage<'a>> {
        let output = self.prepared.outputs[k].as_ref()?;
        Some(Stage::new(self.plan, output, &self.buffers, k))
    }

    fn run(&self, stage: usize, tile: &Tile, results: &[Rows]) {
        let Prepared { application, loops, .. } = self.prepared;
        let inputs =
            application.map.stages.stages[stage].inputs.iter().map(|&it| self.rows(it, tile));
        let words = StageLoop::words(inputs.chain(results.iter().copied()), application.words);
        let (own, Rows { count, len, .. }) =
            (loops[stage][0].as_ref().expect("compiled"), results[0]);
        // SAFETY: all are the tile's rows, in the stage's dtypes. The door has seen that an output
        // is an input, or is apart from it.
        unsafe { own.run(&words, [len, count]) };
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
        let targets: SmallVec<[Rows; 2]> = (0..application.outputs.len()).map(target).collect();
        self.run(application.reductions.len(), tile, &targets);
        // SAFETY: they have just been written.
        (0..targets.len()).filter_map(stage).for_each(|stage| unsafe { stage.flush(tile) });
    }
}
