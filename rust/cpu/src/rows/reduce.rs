//! Reductions.

use super::plan::{Operand, Plan, Traffic, Use};
use super::reducer_loops::ReducerLoops;
use super::scratch::Scratch;
use super::state::Vector;
use super::tiles::{Reader, Stage};
use super::worker::Job;
use nx_array_core::{Result, View};
use nx_array_loops::Context;
use nx_array_loops::cut::Piece;
use nx_array_ops::reduced_axes::{INPUT, OUTPUT, ReducedAxes};
use nx_array_ops::reduction::Request;

/// Reduces `src`, which is not empty, into `dst`.
pub fn reduce(context: &Context, request: &Request, dst: View, src: View) -> Result<()> {
    let (typing, reducer): (_, ReducerLoops) = (&request.typing, request.code());
    assert!(dst.dtype() == typing.result);
    let results = request.reduction.result_role().dtype(typing.computed);
    let (input, output) =
        (Operand::input(src, INPUT, typing), Operand::output(dst, OUTPUT, results));
    let usage = match reducer.pivoted {
        _ if request.uses_index => Use::Indexed,
        Some(_) => Use::ReadTwice,
        None => Use::ReadOnce,
    };
    let axes = ReducedAxes::new(request, dst, src);
    let plan = &Plan::new(context, &axes, usage, Traffic::of(typing, src));
    let (job, open) = (Job { plan, reducer: &reducer }, || Reader::new(plan, &input));
    let room_for_results = || Scratch::new(2, plan.strips.longest() * plan.widest);
    let store = |scratch: &Scratch, strip: &Piece, totals: Vector| {
        // SAFETY: there is a total for each output, and room for its result.
        Stage::new(plan, &output, scratch, 0).store_strip(strip, |results| unsafe {
            (reducer.finish)(plan.level, results, totals, request.divisor, strip.len)
        });
    };
    if plan.shares_blocks() {
        let (totals, scratch) = (job.totals_in_parallel(context, open)?, room_for_results()?);
        for strip in 0..plan.strips.pieces() {
            store(&scratch, &plan.strips.piece(strip), totals.get(strip as usize));
        }
        return Ok(());
    }
    let (tasks, blocks) = (plan.tasks.min(plan.strips.pieces()), plan.blocks.pieces());
    context.run_tasks(tasks as usize, &|task| {
        let (worker, reader, scratch) = (job.worker()?, open()?, room_for_results()?);
        for strip in plan.share(task, tasks).map(|strip| plan.strips.piece(strip)) {
            store(&scratch, &strip, worker.reduce(&reader, &strip, 0..blocks));
        }
        Ok(())
    })
}
