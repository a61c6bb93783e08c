//! Scans.
//!
//! A result is the join of the *carry*, which is the total of the blocks before, with the running
//! total of its own block. That one starts afresh, so small elements still count after a large
//! total. A block's last result is the next one's carry, so sums of positive elements never
//! decrease.

use super::patch::Operand;
use super::plan::{Plan, Tile, Traffic, Use};
use super::scan_loops::ScanLoops;
use super::scratch::{Room, Scratch, Vectors};
use super::state::Vector;
use super::tiles::{Stage, buffers};
use nx_array_core::{Result, View};
use nx_array_loops::Context;
use nx_array_loops::cut::Piece;
use nx_array_ops::reduced_axes::{INPUT, OUTPUT, ReducedAxes};
use nx_array_ops::scan::Request;
use std::ops::Range;

/// What all the tasks of a scan share.
struct Job<'a> {
    plan: Plan,
    loops: ScanLoops,
    input: Operand<'a>,
    output: Operand<'a>,
    /// Whether the input is the output, and so must be copied before it is overwritten.
    is_in_place: bool,
}

/// A task's buffers for the input and the output, and for results that are not kept.
type Buffers = Scratch;

/// Where threads share a strip, each takes this many blocks at a time. They then stay in its cache.
const BLOCKS_AT_A_TIME: i64 = 8;

impl Job<'_> {
    fn vectors(&self, count: usize) -> Result<Vectors> {
        Vectors::new(count, self.plan.strips.longest(), Room(1, self.plan.width))
    }

    /// Writes the block's totals in the second vector and, if `stores`, its results in the output.
    ///
    /// # Safety
    /// The vectors are the job's, the first is written, and no other thread writes either.
    unsafe fn block(&self, scratch: &Buffers, tile: Tile, vectors: [Vector; 2], stores: bool) {
        let Job { plan, loops, .. } = self;
        let rows =
            Stage::new(plan, &self.input, scratch, 0).load(&tile, self.is_in_place && stores);
        let scan = if plan.is_along { loops.along_rows } else { loops.down_columns };
        // SAFETY: the caller's promise, and both are the tile's rows.
        let compute = |results| unsafe { scan(plan.level, [results, rows], vectors) };
        match stores {
            true => Stage::new(plan, &self.output, scratch, 1).store(&tile, compute),
            false => compute(rows.dense_at(scratch.piece(2))),
        }
    }

    fn whole_strips(&self, strips: Range<i64>) -> Result<()> {
        let (Job { plan, loops, .. }, vectors) = (self, self.vectors(2)?);
        let (scratch, carries, totals) = (buffers(plan, 4)?, vectors.get(0), vectors.get(1));
        for strip in strips.map(|strip| plan.strips.piece(strip)) {
            // SAFETY: the vectors are this task's, and each is written before it is read.
            unsafe {
                (loops.clear)(carries, strip.len);
                for block in (0..plan.blocks.pieces()).map(|block| plan.blocks.piece(block)) {
                    self.block(&scratch, Tile { strip, block }, [carries, totals], true);
                    (loops.join)(plan.level, carries, totals, strip.len);
                }
            }
        }
        Ok(())
    }

    /// Threads total a wave of blocks, the carries are joined in order, and they scan the wave.
    fn shared_strip(&self, context: &Context, strip: Piece) -> Result<()> {
        let (Job { plan, loops, .. }, threads) = (self, context.workers.threads() as i64);
        let (blocks, wave) = (plan.blocks.pieces(), threads * BLOCKS_AT_A_TIME);
        let (carries, totals) = (self.vectors(wave as usize + 1)?, self.vectors(wave as usize)?);
        // SAFETY: each block of a wave has its own two vectors, and one task. Between the two
        // passes no task runs.
        unsafe {
            (0..=wave as usize).for_each(|k| (loops.clear)(carries.get(k), strip.len));
            for first in (0..blocks).step_by(wave as usize) {
                let count = wave.min(blocks - first) as usize;
                let pass = |stores| {
                    context.run_tasks(count.div_ceil(BLOCKS_AT_A_TIME as usize), &|task| {
                        let scratch = buffers(plan, 4)?;
                        for k in (task * BLOCKS_AT_A_TIME as usize..count)
                            .take(BLOCKS_AT_A_TIME as usize)
                        {
                            let tile = Tile { strip, block: plan.blocks.piece(first + k as i64) };
                            self.block(&scratch, tile, [carries.get(k), totals.get(k)], stores);
                        }
                        Ok(())
                    })
                };
                pass(false)?;
                for k in 0..count {
                    carries.copy(carries.get(k + 1), carries.get(k));
                    (loops.join)(plan.level, carries.get(k + 1), totals.get(k), strip.len);
                }
                pass(true)?;
                carries.copy(carries.get(0), carries.get(count));
            }
        }
        Ok(())
    }
}

/// `src` is not empty, and `dst` has its shape.
pub fn scan(context: &Context, request: &Request, dst: View, src: View) -> Result<()> {
    let typing = &request.typing;
    assert!(dst.dtype() == typing.result);
    let (input, output) =
        (Operand::input(src, INPUT, typing), Operand::output(dst, OUTPUT, typing.computed));
    let (loops, traffic): (ScanLoops, _) = (request.code(), Traffic::of(typing, src));
    let is_in_place = dst.first_bit() == src.first_bit();
    if let Some(whole) = Use::Scanned.whole(context, (&src, &traffic), |it| it == request.axis) {
        let vectors = Vectors::new(2, whole.outputs(), Room(1, typing.computed.width()))?;
        let (rows, _room) = whole.load(&input, is_in_place)?;
        let scan = if whole.is_along { loops.along_rows } else { loops.down_columns };
        // SAFETY: both are the whole's rows, which are apart, and the carries are written first.
        return whole.store(&output, |results| unsafe {
            (loops.clear)(vectors.get(0), whole.outputs());
            scan(context.level, [results, rows], [vectors.get(0), vectors.get(1)]);
        });
    }
    let axes = ReducedAxes::along(request.axis, dst, src, [None; 2]);
    let plan = Plan::new(context, &axes, Use::Scanned, traffic);
    let job = Job { plan, loops, input, output, is_in_place };
    let (plan, strips) = (&job.plan, job.plan.strips.pieces());
    // Sharing a strip scans it twice, so that takes over twice as many threads to pay.
    if plan.tasks.min(context.workers.threads() as i64) > 2 * strips {
        return (0..strips)
            .try_for_each(|strip| job.shared_strip(context, plan.strips.piece(strip)));
    }
    plan.each_share(context, &|own| job.whole_strips(own))
}
