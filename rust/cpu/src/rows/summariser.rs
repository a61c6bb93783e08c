//! Turning one tile into a state for each output.

use super::fold_loops::{Batches, FoldLoops};
use super::patch::Rows;
use super::reducer_loops::ReducerLoops;
use super::scratch::{Room, Scratch, Vectors};
use super::state::{Vector, lanes_for};
use nx_array_core::Result;
use nx_array_loops::Level;
use nx_array_loops::maths_loop::padded;
use nx_array_loops::simd::prefetch_bytes;

/// Terms are made in pieces this large, with a piece of the next tile prefetched before each.
const TERM_BYTES: usize = 1024;

const PIVOTS: usize = 0;
const FOLDED_TERMS: usize = 1;
const SPARE: usize = 2;

pub(super) struct Summariser<'a> {
    level: Level,
    is_along: bool,
    reducer: &'a ReducerLoops,
    /// A tile, if the reducer makes terms.
    terms: Option<Scratch>,
    /// The pivots, the fold of the terms, and then the spare ones.
    vectors: Vectors,
    /// Two, which hold the lanes of every row in turn.
    lanes: Vectors,
}

/// Where a tile is among the others.
#[derive(Clone, Copy)]
pub(super) struct Whereabouts {
    /// These three are as in [`Batches`].
    pub first_index: i64,
    pub index_step: i64,
    pub ahead: isize,
    /// If the tile's results will be stored in a run, that is fetched meanwhile.
    pub results: Option<*mut u8>,
}

impl Whereabouts {
    pub(super) const ONLY_TILE: Whereabouts =
        Whereabouts { first_index: 0, index_step: 1, ahead: 0, results: None };
}

impl<'a> Summariser<'a> {
    /// For tiles of at most so many outputs and bytes, with so many spare vectors.
    #[inline(always)]
    pub(super) fn new(
        (level, is_along): (Level, bool),
        reducer: &'a ReducerLoops,
        (outputs, bytes): (usize, usize),
        spare: usize,
    ) -> Result<Self> {
        let lanes = if is_along { outputs * lanes_for(reducer.width) } else { 0 };
        let makes_terms = reducer.pivoted.as_ref().is_some_and(|it| it.make_terms.is_some());
        Ok(Summariser {
            level,
            is_along,
            reducer,
            terms: makes_terms.then(|| Scratch::new(1, bytes)).transpose()?,
            vectors: Vectors::new(SPARE + spare, outputs, reducer.room)?,
            lanes: Vectors::new(
                2,
                lanes,
                Room::for_any(&[reducer.terms.widths, &[reducer.width]]),
            )?,
        })
    }

    /// It has room for a state for each output.
    #[inline(always)]
    pub(super) fn spare(&self, k: usize) -> Vector {
        self.vectors.get(SPARE + k)
    }

    /// # Safety
    /// The rows and the pivots are a tile's, and `totals` has room for a state for each output.
    unsafe fn fold(&self, loops: &FoldLoops, totals: Vector, rows: Rows, batches: Batches) {
        let (&Summariser { level, is_along, .. }, width) = (self, self.reducer.width);
        // SAFETY: the caller's promise, and each of the two vectors holds the lanes of every row.
        unsafe {
            if !is_along {
                return (loops.down_columns)(level, totals, rows, batches);
            }
            if let Some(finder) = loops.finder.filter(|it| rows.len >= it.shortest) {
                return finder.run(level, totals, rows, batches.ahead);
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
    /// As for [`Summariser::fold`], with so many outputs.
    unsafe fn fold_terms(&self, terms: Rows, batches: Batches, states: Vector, outputs: usize) {
        let (reducer, folded) = (self.reducer, self.vectors.get(FOLDED_TERMS));
        // SAFETY: the caller's promise.
        unsafe {
            self.fold(&reducer.terms, reducer.summarise.map_or(states, |_| folded), terms, batches);
            if let Some(summarise) = reducer.summarise {
                summarise(self.level, states, folded, batches, outputs);
            }
        }
    }

    /// Writes the state of each output's batch, and returns the terms. They last until the next
    /// call.
    ///
    /// # Safety
    /// The rows are no larger than it was made for, and `states` has room for each output.
    pub(super) unsafe fn summarise(&self, rows: Rows, place: Whereabouts, states: Vector) -> Rows {
        let (reducer, Whereabouts { first_index, index_step, ahead, results }) =
            (self.reducer, place);
        let (outputs, count, pivot_pitch) = match self.is_along {
            true => (rows.count, rows.len as i64, rows.pitch),
            false => (rows.len, rows.count as i64, 1),
        };
        let first_elements =
            Batches { pivots: rows.start, pivot_pitch, count, first_index, index_step, ahead };
        let pivots = self.vectors.get(PIVOTS);
        // SAFETY: the caller's promise, and each step reads only what the one before it wrote.
        unsafe {
            let Some(pivoted) = &reducer.pivoted else {
                self.fold_terms(rows, first_elements, states, outputs);
                return rows;
            };
            self.fold(&pivoted.search, pivots, rows, first_elements);
            (pivoted.pivot)(self.level, pivots, first_elements, outputs);
            // Later passes find this tile in the cache, so they fetch the next one meanwhile.
            let ahead = rows.stride() * reducer.width as isize;
            let mut batches =
                Batches { pivots: pivots.start, pivot_pitch: 1, ahead, ..first_elements };
            let mut terms = rows;
            if let Some(((centre, make_terms), room)) = pivoted.make_terms.zip(self.terms.as_ref())
            {
                (terms, batches.ahead) = (rows.dense_at(room.piece(0)), 0);
                centre.run(self.level, self.is_along, [terms, rows, rows, rows], pivots);
                let bytes = rows.count * rows.len * reducer.width;
                for done in (0..bytes).step_by(TERM_BYTES) {
                    prefetch_bytes(
                        rows.start.wrapping_offset(ahead).wrapping_add(done),
                        TERM_BYTES,
                    );
                    results.inspect(|start| prefetch_bytes(start.wrapping_add(done), TERM_BYTES));
                    let run = terms.start.add(done);
                    padded(self.level, make_terms, &[run, run], TERM_BYTES.min(bytes - done));
                }
            }
            self.fold_terms(terms, batches, states, outputs);
            terms
        }
    }
}
