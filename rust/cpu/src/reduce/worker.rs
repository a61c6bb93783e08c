//! One thread's share of a reduction.

use super::leaves::Rows;
use super::{INPUT, OUTPUT, Plan};
use nx_array_core::Result;
use nx_array_core::host::{Contents, DEFAULT_ALIGNMENT, HostBlock};
use nx_array_loops::{Axis, Place, move_box};
use std::ops::Range;

/// Equal pieces of private memory.
pub(super) struct Scratch {
    block: HostBlock,
    piece: usize,
}

impl Scratch {
    fn new(count: usize, bytes: usize) -> Result<Scratch> {
        let piece = bytes.next_multiple_of(DEFAULT_ALIGNMENT);
        Ok(Scratch {
            block: HostBlock::new(count * piece, DEFAULT_ALIGNMENT, Contents::Unspecified)?,
            piece,
        })
    }

    /// Each has a strip's accumulators.
    pub(super) fn vectors(plan: &Plan, count: usize) -> Result<Scratch> {
        Scratch::new(count, plan.strips.piece as usize * plan.accumulator.width())
    }

    pub(super) fn vector(&self, k: usize) -> *mut u8 {
        assert!((k + 1) * self.piece <= self.block.size());
        self.block.as_ptr().wrapping_add(k * self.piece)
    }

    pub(super) fn vector_bytes(&self) -> usize {
        self.piece
    }
}

pub(super) struct Worker<'a> {
    plan: &'a Plan<'a>,
    /// One vector for each level of the tree.
    stack: Scratch,
    /// Two tiles, for staging and converting in turn.
    tiles: Scratch,
}

impl<'a> Worker<'a> {
    /// For trees of at most `leaves` leaves.
    pub(super) fn new(plan: &'a Plan<'a>, leaves: i64) -> Result<Worker<'a>> {
        let widest = plan.src.dtype().width().max(plan.accumulator.width());
        let tiles = Scratch::new(2, (plan.strips.piece * plan.blocks.piece) as usize * widest)?;
        Ok(Worker { plan, stack: Scratch::vectors(plan, leaves.ilog2() as usize + 2)?, tiles })
    }

    /// The tile as rows of the accumulators' type: in place if it is that already.
    fn rows(&self, (outputs, strip): (usize, [i64; 2]), block: i64) -> Rows {
        let Plan { level, src, strips, blocks, widenings, .. } = self.plan;
        let (elements, moved) = blocks.locate(block);
        let position = self.plan.firsts[INPUT] + strip[INPUT] + moved[INPUT];
        let place = Place { base: src.base(), position, dtype: src.dtype() };
        let axis = |extent, steps: &[i64]| Axis { extent, src: steps[INPUT] as isize, dst: 1 };
        let (kept, reduced) =
            (axis(outputs, &strips.inner().steps), axis(elements, &blocks.inner().steps));
        let (outer, inner) = if self.plan.is_along { (kept, reduced) } else { (reduced, kept) };
        let packed_pitch = inner.extent as isize;
        let mut rows = Rows {
            start: place.address(),
            count: outer.extent,
            len: inner.extent,
            pitch: outer.src,
        };
        // SAFETY: the tile is inside the input, and fits each of the two buffers in every dtype.
        unsafe {
            if inner.src != 1 || src.dtype().is_packed() {
                let staged = Place::staging(self.tiles.vector(1), src.dtype());
                move_box(
                    *level,
                    staged,
                    place,
                    [Axis { dst: packed_pitch, ..outer }, inner].into_iter(),
                );
                rows = Rows { start: staged.base, pitch: packed_pitch, ..rows };
            }
            for (turn, conversion) in widenings.iter().enumerate() {
                let (from, to) = conversion.widths();
                let converted = self.tiles.vector(turn);
                let (count, len) = if rows.pitch == packed_pitch {
                    (1, rows.count * rows.len)
                } else {
                    (rows.count, rows.len)
                };
                for row in 0..count {
                    let source = rows.start.offset(row as isize * rows.pitch * from as isize);
                    conversion.run(*level, converted.add(row * len * to), source, len);
                }
                rows = Rows { start: converted, pitch: packed_pitch, ..rows };
            }
        }
        rows
    }

    /// The strip's totals over these blocks.
    pub(super) fn reduce_blocks(&self, strip: i64, blocks: Range<i64>) -> *mut u8 {
        let Plan { level, leaves, is_along, strips, .. } = self.plan;
        let (leaf, located) =
            (if *is_along { leaves.along_rows } else { leaves.down_columns }, strips.locate(strip));
        // SAFETY: the rows are valid, and a vector has one accumulator for each output.
        self.join_tree(strip, blocks, 0, &|totals, block| unsafe {
            leaf(*level, totals, self.rows(located, block))
        })
    }

    /// Joins pairwise the vectors that `leaf` writes, into the stack's vector `depth`.
    pub(super) fn join_tree(
        &self,
        strip: i64,
        leaves: Range<i64>,
        depth: usize,
        leaf: &dyn Fn(*mut u8, i64),
    ) -> *mut u8 {
        let totals = self.stack.vector(depth);
        if leaves.end - leaves.start == 1 {
            leaf(totals, leaves.start);
            return totals;
        }
        let middle = leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2());
        self.join_tree(strip, leaves.start..middle, depth, leaf);
        self.join_tree(strip, middle..leaves.end, depth + 1, leaf);
        let Plan { level, leaves, accumulator, strips, .. } = self.plan;
        let pitch = (self.stack.vector_bytes() >> accumulator.width().trailing_zeros()) as isize;
        let len = if strips.piece == 1 { 1 } else { strips.locate(strip).0 };
        // SAFETY: the two rows are this vector and the next, both just written.
        unsafe {
            (leaves.down_columns)(*level, totals, Rows { start: totals, count: 2, len, pitch })
        };
        totals
    }

    /// Rounds a strip's totals, and writes them to the output.
    pub(super) fn store(&self, strip: i64, totals: *const u8) {
        let Plan { level, dst, strips, narrowing, firsts, .. } = self.plan;
        let (extent, moved) = strips.locate(strip);
        let place = Place {
            base: dst.base(),
            position: firsts[OUTPUT] + moved[OUTPUT],
            dtype: dst.dtype(),
        };
        let axis = Axis { extent, dst: strips.inner().steps[OUTPUT] as isize, src: 1 };
        let rounded = Place::staging(self.tiles.vector(0), dst.dtype());
        // SAFETY: the strip is inside the output, whose elements are no wider than accumulators.
        unsafe {
            narrowing.run(*level, rounded.base, totals, extent);
            move_box(*level, place, rounded, [axis].into_iter());
        }
    }
}
