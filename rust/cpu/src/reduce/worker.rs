//! One thread's share of a reduction.

use super::leaves::Rows;
use super::plan::Plan;
use super::state::Vector;
use nx_array_core::Result;
use nx_array_loops::{Axis, Place, move_box};
use nx_array_memory::host::{Contents, DEFAULT_ALIGNMENT, HostBlock};
use nx_array_ops::reduced_axes::{INDEX, INPUT, OUTPUT};
use std::ops::Range;

/// Equal pieces of private memory.
struct Scratch {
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

    fn piece(&self, k: usize) -> *mut u8 {
        assert!((k + 1) * self.piece <= self.block.size());
        self.block.as_ptr().wrapping_add(k * self.piece)
    }
}

/// Vectors that each have room for a strip's states.
pub(super) struct Vectors {
    scratch: Scratch,
    field_bytes: usize,
}

impl Vectors {
    pub(super) fn new(plan: &Plan, count: usize) -> Result<Vectors> {
        let widths = plan.leaves.widths;
        let widest = widths.iter().max().expect("a state has a field");
        let field_bytes = (plan.strips.piece as usize * widest).next_multiple_of(DEFAULT_ALIGNMENT);
        Ok(Vectors { scratch: Scratch::new(count, widths.len() * field_bytes)?, field_bytes })
    }

    pub(super) fn get(&self, k: usize) -> Vector {
        Vector { start: self.scratch.piece(k), field_bytes: self.field_bytes }
    }

    /// # Safety
    /// Both are vectors of this size, and no other thread writes either.
    pub(super) unsafe fn copy(&self, to: Vector, from: Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.start.copy_from(from.start, self.scratch.piece) };
    }
}

pub(super) struct Worker<'a> {
    plan: &'a Plan<'a>,
    /// One vector for each level of the tree.
    stack: Vectors,
    /// Two tiles, for staging and converting in turn.
    tiles: Scratch,
}

impl<'a> Worker<'a> {
    /// For trees of at most `leaves` leaves.
    pub(super) fn new(plan: &'a Plan<'a>, leaves: i64) -> Result<Worker<'a>> {
        let tiles =
            Scratch::new(2, (plan.strips.piece * plan.blocks.piece) as usize * plan.widest)?;
        Ok(Worker { plan, stack: Vectors::new(plan, leaves.ilog2() as usize + 2)?, tiles })
    }

    /// The tile as rows of the computed dtype: in place if it is that already.
    fn rows(&self, (outputs, strip): (usize, [i64; 3]), block: i64) -> Rows {
        let Plan { level, src, strips, blocks, widenings, .. } = self.plan;
        let (elements, moved) = blocks.locate(block);
        let position = self.plan.firsts[INPUT] + strip[INPUT] + moved[INPUT];
        let place = Place { base: src.base(), position, dtype: src.dtype() };
        let axis = |extent, steps: &[i64]| Axis { extent, src: steps[INPUT] as isize, dst: 1 };
        let (kept, reduced) =
            (axis(outputs, &strips.inner().steps), axis(elements, &blocks.inner().steps));
        let (outer, inner) = if self.plan.is_along { (kept, reduced) } else { (reduced, kept) };
        let dense_pitch = inner.extent as isize;
        let mut rows = Rows {
            start: place.address(),
            count: outer.extent,
            len: inner.extent,
            pitch: outer.src,
            index: self.plan.firsts[INDEX] + moved[INDEX],
            index_step: blocks.inner().steps[INDEX],
        };
        // SAFETY: the tile is inside the input, and fits each of the two buffers in every dtype.
        unsafe {
            if inner.src != 1 || src.dtype().is_packed() {
                let staged = Place::staging(self.tiles.piece(1), src.dtype());
                move_box(
                    *level,
                    staged,
                    place,
                    [Axis { dst: dense_pitch, ..outer }, inner].into_iter(),
                );
                rows = Rows { start: staged.base, pitch: dense_pitch, ..rows };
            }
            for (turn, conversion) in widenings.iter().enumerate() {
                let (from, to) = conversion.widths();
                let converted = self.tiles.piece(turn);
                let (count, len) = if rows.pitch == dense_pitch {
                    (1, rows.count * rows.len)
                } else {
                    (rows.count, rows.len)
                };
                for row in 0..count {
                    let source = rows.start.offset(row as isize * rows.pitch * from as isize);
                    conversion.run(*level, converted.add(row * len * to), source, len);
                }
                rows = Rows { start: converted, pitch: dense_pitch, ..rows };
            }
        }
        rows
    }

    /// The strip's totals over these blocks.
    pub(super) fn reduce_blocks(&self, strip: i64, blocks: Range<i64>) -> Vector {
        let Plan { level, leaves, is_along, strips, .. } = self.plan;
        let (leaf, located) =
            (if *is_along { leaves.along_rows } else { leaves.down_columns }, strips.locate(strip));
        // SAFETY: the rows are valid, and a vector has one state for each output.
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
        leaf: &dyn Fn(Vector, i64),
    ) -> Vector {
        let totals = self.stack.get(depth);
        if leaves.end - leaves.start == 1 {
            leaf(totals, leaves.start);
            return totals;
        }
        let middle = leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2());
        self.join_tree(strip, leaves.start..middle, depth, leaf);
        let later = self.join_tree(strip, middle..leaves.end, depth + 1, leaf);
        let Plan { level, leaves, strips, .. } = self.plan;
        let len = if strips.piece == 1 { 1 } else { strips.locate(strip).0 };
        // SAFETY: both vectors have just been written.
        unsafe { (leaves.join)(*level, totals, later, len) };
        totals
    }

    /// Finishes a strip's totals, and writes them to the output.
    pub(super) fn store(&self, strip: i64, totals: Vector) {
        let Plan { level, dst, strips, leaves, narrowing, firsts, .. } = self.plan;
        let (extent, moved) = strips.locate(strip);
        let position = firsts[OUTPUT] + moved[OUTPUT];
        let place = Place { base: dst.base(), position, dtype: dst.dtype() };
        let axis = Axis { extent, dst: strips.inner().steps[OUTPUT] as isize, src: 1 };
        let mut results = self.tiles.piece(0);
        // SAFETY: the strip is inside the output, and its results fit a tile in every dtype.
        unsafe {
            (leaves.finish)(*level, results, totals, extent);
            if let Some(narrowing) = narrowing {
                narrowing.run(*level, self.tiles.piece(1), results, extent);
                results = self.tiles.piece(1);
            }
            move_box(*level, place, Place::staging(results, dst.dtype()), [axis].into_iter());
        }
    }
}
