//! Sharing a reduction between threads.

use super::plan::Plan;
use super::worker::{Vectors, Worker};
use nx_array_core::{Result, View};
use nx_array_loops::Context;
use nx_array_ops::reduction::Request;

/// Reduces `src`, which is not empty, into `dst`.
pub fn reduce(context: &Context, request: &Request, dst: View, src: View) -> Result<()> {
    assert!(dst.is_writable() && dst.dtype() == request.typing.result);
    assert!(dst.is_on_host() && src.is_on_host() && src.numel() > 0);
    let plan = Plan::new(context.level, request, dst, src);
    let (strips, blocks) = (plan.strips.pieces(), plan.blocks.pieces());
    let tasks = context.tasks_for(src.numel() as usize * src.dtype().width().max(2)) as i64;
    if strips >= tasks {
        return context.run_tasks(tasks as usize, &|task| {
            let worker = Worker::new(&plan, blocks)?;
            let edge = |task: usize| (i128::from(strips) * task as i128 / i128::from(tasks)) as i64;
            for strip in edge(task)..edge(task + 1) {
                worker.store(strip, worker.reduce_blocks(strip, 0..blocks));
            }
            Ok(())
        });
    }
    // Too few strips for the threads, so split the blocks too. A power of two of them is a whole
    // subtree, which keeps the order of the joins the same.
    let share = (blocks as u64).div_ceil(tasks as u64).next_power_of_two() as i64;
    let subtrees = (blocks + share - 1) / share;
    let (partials, worker) =
        (Vectors::new(&plan, (strips * subtrees) as usize)?, Worker::new(&plan, subtrees)?);
    context.run_tasks((strips * subtrees) as usize, &|task| {
        let (strip, first) = (task as i64 / subtrees, task as i64 % subtrees * share);
        let worker = Worker::new(&plan, share)?;
        let totals = worker.reduce_blocks(strip, first..blocks.min(first + share));
        // SAFETY: both are vectors of this plan, and only this task has that one.
        unsafe { partials.copy(partials.get(task), totals) };
        Ok(())
    })?;
    for strip in 0..strips {
        let totals = worker.join_tree(strip, 0..subtrees, 0, &|totals, subtree| {
            let partial = partials.get((strip * subtrees + subtree) as usize);
            // SAFETY: both are vectors of this plan, and the tasks have ended.
            unsafe { partials.copy(totals, partial) };
        });
        worker.store(strip, totals);
    }
    Ok(())
}
