//! Joining the states of tiles, on one thread or on several.

use super::patch::Rows;
use super::plan::{Plan, Tile};
use super::reducer_loops::ReducerLoops;
use super::scratch::Vectors;
use super::state::Vector;
use super::summariser::{Summariser, Whereabouts};
use super::tiles::Source;
use nx_array_core::Result;
use nx_array_loops::Context;
use nx_array_loops::cut::Piece;
use nx_array_ops::reduced_axes::INDEX;
use std::ops::Range;

/// What all the tasks of a reduction share.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub plan: &'a Plan,
    pub reducer: &'a ReducerLoops,
}

pub(super) struct Worker<'a> {
    job: Job<'a>,
    /// It has a spare vector for each level of the tree.
    summariser: Summariser<'a>,
}

const ROOT: usize = 0;

impl<'a> Job<'a> {
    /// So many vectors, each with a state for every output of a strip.
    pub(super) fn vectors(self, count: usize) -> Result<Vectors> {
        Vectors::new(count, self.plan.strips.longest(), self.reducer.room)
    }

    pub(super) fn worker(self) -> Result<Worker<'a>> {
        let Job { plan, reducer } = self;
        let (outputs, levels) = (plan.strips.longest(), plan.blocks.pieces().ilog2() as usize + 2);
        let size = (outputs, outputs * plan.blocks.longest() * plan.widest);
        let summariser = Summariser::new((plan.level, plan.is_along), reducer, size, levels)?;
        Ok(Worker { job: self, summariser })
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
    /// As [`Summariser::summarise`], for a tile of the plan.
    ///
    /// # Safety
    /// `rows` are the source's for the tile, and `states` is a vector of the job's.
    pub(super) unsafe fn summarise(
        &self,
        (source, tile, rows): (&impl Source, &Tile, Rows),
        states: Vector,
        results: Option<*mut u8>,
    ) -> Rows {
        let plan = self.job.plan;
        let place = Whereabouts {
            first_index: plan.firsts[INDEX] + tile.block.moved[INDEX],
            index_step: plan.blocks.steps[INDEX].unwrap_or(0),
            ahead: source.ahead(tile, rows),
            results,
        };
        // SAFETY: the caller's promise.
        unsafe { self.summariser.summarise(rows, place, states) }
    }

    /// The strip's totals over these blocks. They last until the next call.
    pub(super) fn reduce(&self, source: &impl Source, strip: &Piece, blocks: Range<i64>) -> Vector {
        self.join_tree(strip.len, blocks, ROOT, &|states, block| {
            let tile = Tile { strip: *strip, block: self.job.plan.blocks.piece(block) };
            // SAFETY: the rows are the tile's, and the vector is the job's.
            unsafe { self.summarise((source, &tile, source.rows(&tile)), states, None) };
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
        let totals = self.summariser.spare(depth);
        if leaves.end - leaves.start == 1 {
            leaf(totals, leaves.start);
            return totals;
        }
        let middle = leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2());
        self.join_tree(len, leaves.start..middle, depth, leaf);
        // SAFETY: the vector has just been written.
        if self.job.reducer.are_decided().is_some_and(|test| unsafe { test(totals, len) }) {
            return totals;
        }
        let later = self.join_tree(len, middle..leaves.end, depth + 1, leaf);
        // SAFETY: both vectors have just been written.
        unsafe { (self.job.reducer.join)(self.job.plan.level, totals, later, len) };
        totals
    }
}
