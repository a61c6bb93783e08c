//! Turning tiles into states, and joining those, on one thread or on several.

use super::fold_loops::{Batches, FoldLoops};
use super::plan::{Plan, Tile};
use super::reducer_loops::ReducerLoops;
use super::scratch::{Room, Scratch, Vectors};
use super::state::{Vector, lanes_for};
use super::tiles::{Rows, Source, buffers};
use nx_array_core::Result;
use nx_array_loops::Context;
use nx_array_loops::cut::Piece;
use nx_array_loops::maths_loop::padded;
use nx_array_loops::simd::{READ_AHEAD, prefetch_bytes};
use nx_array_ops::reduced_axes::INDEX;
use std::ops::Range;

/// Terms are made in pieces this large, with a piece of the next tile prefetched before each.
const TERM_BYTES: usize = 1024;

/// What all the tasks of a reduction share.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub plan: &'a Plan,
    pub reducer: &'a ReducerLoops,
}

pub(super) struct Worker<'a> {
    job: Job<'a>,
    /// A tile, if the reducer makes terms.
    terms: Option<Scratch>,
    /// The pivots, the fold of the terms, and then one for each level of the tree.
    vectors: Vectors,
    /// Two, which hold the lanes of every row in turn.
    lanes: Vectors,
}

const PIVOTS: usize = 0;
const FOLDED_TERMS: usize = 1;
const ROOT: usize = 2;

impl<'a> Job<'a> {
    /// So many vectors, each with a state for every output of a strip.
    pub(super) fn vectors(self, count: usize) -> Result<Vectors> {
        Vectors::new(count, self.plan.strips.longest(), self.reducer.room)
    }

    pub(super) fn worker(self) -> Result<Worker<'a>> {
        let Job { plan, reducer } = self;
        let lanes =
            if plan.is_along { plan.strips.longest() * lanes_for(reducer.width) } else { 0 };
        let makes_terms = reducer.pivoted.is_some_and(|it| it.make_terms.is_some());
        Ok(Worker {
            job: self,
            terms: makes_terms.then(|| buffers(plan, 1)).transpose()?,
            vectors: self.vectors(ROOT + plan.blocks.pieces().ilog2() as usize + 2)?,
            lanes: Vectors::new(
                2,
                lanes,
                Room::for_any(&[reducer.terms.widths, &[reducer.width]]),
            )?,
        })
    }

    /// A vector of totals for each strip, by threads that share its blocks.
    /// Each has a source of its own, from `open`.
    pub(super) fn totals_in_parallel<S: Source>(
        self,
        context: &Context,
        open: impl Fn() -> Result<S> + Sync,
    ) -> Result<Vectors> {
        let (strips, parts) = (self.plan.strips.pieces(), self.plan.parts().1);
        let (partials, totals) =
            (self.vectors((strips * parts) as usize)?, self.vectors(strips as usize)?);
        self.plan.each_part(context, &|part, strip, blocks| {
            let worker = self.worker()?;
            let own = worker.reduce(&open()?, &self.plan.strips.piece(strip), blocks);
            // SAFETY: both are vectors of this job, and only this task has that one.
            unsafe { partials.copy(partials.get(part), own) };
            Ok(())
        })?;
        let worker = self.worker()?;
        for strip in 0..strips {
            // SAFETY: all are vectors of this job, and the tasks have ended.
            unsafe {
                let leaf =
                    |to, part| partials.copy(to, partials.get((strip * parts + part) as usize));
                let len = self.plan.strips.piece(strip).len;
                totals
                    .copy(totals.get(strip as usize), worker.join_tree(len, 0..parts, ROOT, &leaf));
            }
        }
        Ok(totals)
    }
}

impl Worker<'_> {
    /// # Safety
    /// The rows and the pivots are a tile's, and `totals` has room for a state for each output.
    unsafe fn fold(&self, loops: &FoldLoops, totals: Vector, rows: Rows, batches: Batches) {
        let (&Plan { level, is_along, .. }, width) = (self.job.plan, self.job.reducer.width);
        // SAFETY: the caller's promise, and each of the two vectors holds the lanes of every row.
        unsafe {
            if !is_along {
                return (loops.down_columns)(level, totals, rows, batches);
            }
            let (mut full, mut spare) = (self.lanes.get(0), self.lanes.get(1));
            (loops.along_rows)(level, full, rows, batches);
            for halving in (1..lanes_for(width).ilog2()).rev() {
                (loops.join_pairs)(level, spare, full, rows.count << halving);
                (full, spare) = (spare, full);
            }
            (loops.join_pairs)(level, totals, full, rows.count);
        }
    }

    /// # Safety
    /// As for [`Worker::fold`], with so many outputs.
    unsafe fn fold_terms(&self, terms: Rows, batches: Batches, states: Vector, outputs: usize) {
        let (Job { plan, reducer, .. }, folded) = (self.job, self.vectors.get(FOLDED_TERMS));
        // SAFETY: the caller's promise.
        unsafe {
            self.fold(&reducer.terms, reducer.summarise.map_or(states, |_| folded), terms, batches);
            if let Some(summarise) = reducer.summarise {
                summarise(plan.level, states, folded, batches, outputs);
            }
        }
    }

    /// Writes the state of each output's batch, and returns the terms. They last until the next
    /// call. If the tile's `results` will be stored in a run, that is fetched meanwhile.
    ///
    /// # Safety
    /// `rows` are the input's for the tile, and `states` is a vector of the job's.
    pub(super) unsafe fn summarise(
        &self,
        tile: &Tile,
        rows: Rows,
        states: Vector,
        results: Option<*mut u8>,
    ) -> Rows {
        let (Job { plan, reducer, .. }, outputs) = (self.job, tile.strip.len);
        let first_elements = Batches {
            pivots: rows.start,
            pivot_pitch: if plan.is_along { rows.pitch } else { 1 },
            count: tile.block.len as i64,
            first_index: plan.firsts[INDEX] + tile.block.moved[INDEX],
            index_step: plan.blocks.steps[INDEX].unwrap_or(0),
            ahead: READ_AHEAD as isize,
        };
        let pivots = self.vectors.get(PIVOTS);
        // SAFETY: the caller's promise, and each step reads only what the one before it wrote.
        unsafe {
            let Some(pivoted) = &reducer.pivoted else {
                self.fold_terms(rows, first_elements, states, outputs);
                return rows;
            };
            self.fold(&pivoted.search, pivots, rows, first_elements);
            (pivoted.pivot)(plan.level, pivots, first_elements, outputs);
            // Later passes find this tile in the cache, so they fetch the next one meanwhile.
            let ahead = rows.stride() * plan.width as isize;
            let mut batches =
                Batches { pivots: pivots.start, pivot_pitch: 1, ahead, ..first_elements };
            let mut terms = rows;
            if let Some(((centre, make_terms), room)) = pivoted.make_terms.zip(self.terms.as_ref())
            {
                (terms, batches.ahead) = (rows.dense_at(room.piece(0)), 0);
                centre.run(plan.level, plan.is_along, [terms, rows, rows, rows], pivots);
                let bytes = rows.count * rows.len * plan.width;
                for done in (0..bytes).step_by(TERM_BYTES) {
                    prefetch_bytes(
                        rows.start.wrapping_offset(ahead).wrapping_add(done),
                        TERM_BYTES,
                    );
                    results.inspect(|start| prefetch_bytes(start.wrapping_add(done), TERM_BYTES));
                    let run = terms.start.add(done);
                    padded(plan.level, make_terms, &[run, run], TERM_BYTES.min(bytes - done));
                }
            }
            self.fold_terms(terms, batches, states, outputs);
            terms
        }
    }

    /// The strip's totals over these blocks. They last until the next call.
    pub(super) fn reduce(&self, source: &impl Source, strip: &Piece, blocks: Range<i64>) -> Vector {
        self.join_tree(strip.len, blocks, ROOT, &|states, block| {
            let tile = Tile { strip: *strip, block: self.job.plan.blocks.piece(block) };
            // SAFETY: the rows are the tile's, and the vector is the job's.
            unsafe { self.summarise(&tile, source.rows(&tile), states, None) };
        })
    }

    /// Joins pairwise the vectors of `len` states that `leaf` writes, into vector `depth`.
    fn join_tree(
        &self,
        len: usize,
        leaves: Range<i64>,
        depth: usize,
        leaf: &dyn Fn(Vector, i64),
    ) -> Vector {
        let totals = self.vectors.get(depth);
        if leaves.end - leaves.start == 1 {
            leaf(totals, leaves.start);
            return totals;
        }
        let middle = leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2());
        self.join_tree(len, leaves.start..middle, depth, leaf);
        let later = self.join_tree(len, middle..leaves.end, depth + 1, leaf);
        // SAFETY: both vectors have just been written.
        unsafe { (self.job.reducer.join)(self.job.plan.level, totals, later, len) };
        totals
    }
}
