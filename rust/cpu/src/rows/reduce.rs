//! Reductions.

use super::finders::Finder;
use super::patch::Operand;
use super::plan::{Plan, Traffic, Use};
use super::reducer_loops::ReducerLoops;
use super::scratch::Scratch;
use super::state::Vector;
use super::summariser::{Summariser, Whereabouts};
use super::tiles::{Reader, Stage};
use super::whole::Whole;
use super::worker::Job;
use nx_array_core::{Dtype, Result, View};
use nx_array_loops::Context;
use nx_array_loops::cut::Piece;
use nx_array_ops::Reduction;
use nx_array_ops::reduced_axes::{INPUT, OUTPUT, ReducedAxes};
use nx_array_ops::reduction::Request;

/// Reduces `src`, which is not empty, into `dst`.
pub fn reduce(context: &Context, request: &Request, dst: View, src: View) -> Result<()> {
    let (typing, mut reducer): (_, ReducerLoops) = (&request.typing, request.code());
    assert!(dst.dtype() == typing.result);
    let results = request.reduction.result_role().dtype(typing.computed);
    let (mut input, output) =
        (Operand::input(src, INPUT, typing), Operand::output(dst, OUTPUT, results));
    let (mut traffic, mut read) = (Traffic::of(typing, src), typing.computed);
    if input.conversions.len() == 1
        && let Some(loops) = (reducer.widening)(src.dtype())
    {
        (reducer.terms, traffic.stored, read) = (loops, typing.computed, src.dtype());
        input.conversions.clear();
    }
    // No fold reads `float16`. It stays unconverted only if the finder will take every tile.
    let only_finds = matches!(request.reduction, Reduction::max | Reduction::min)
        && (src.dtype(), typing.stored) == (Dtype::Float16, Dtype::Float16)
        && has_long_rows(request, &src);
    if only_finds {
        (traffic.stored, read) = (typing.computed, src.dtype());
        input.conversions.clear();
    }
    reducer.terms.finder = Finder::of(request.reduction, typing.computed, read);
    traffic.shortest = reducer.terms.finder.map_or(usize::MAX, |finder| finder.shortest);
    let usage = match reducer.pivoted {
        _ if request.uses_index => Use::Indexed,
        Some(_) => Use::ReadTwice,
        None => Use::ReadOnce,
    };
    match usage.whole(context, (&src, &traffic), |axis| request.is_reduced[axis]) {
        Some(whole) => {
            assert!(whole.is_along || !only_finds);
            at_once(context, (request, &reducer), &whole, [&input, &output])
        }
        None => {
            let plan = Plan::new(context, &ReducedAxes::new(request, dst, src), usage, traffic);
            assert!(plan.is_along || !only_finds);
            by_tiles(context, (request, &reducer), &plan, [&input, &output])
        }
    }
}

/// Whether just one axis is contiguous, and it is long and reduced. Every tile then goes along it.
fn has_long_rows(request: &Request, src: &View) -> bool {
    const LONG_ROW: i64 = 256;
    let is_contiguous = |&axis: &usize| src.shape()[axis] > 1 && src.strides()[axis].abs() == 1;
    let mut axes = (0..src.shape().len()).filter(is_contiguous);
    axes.next().is_some_and(|axis| request.is_reduced[axis] && src.shape()[axis] >= LONG_ROW)
        && axes.next().is_none()
}

#[inline(always)]
fn at_once(
    &Context { level, .. }: &Context,
    (request, reducer): (&Request, &ReducerLoops),
    whole: &Whole,
    [input, output]: [&Operand; 2],
) -> Result<()> {
    let keeps_dims = request.keeps_dims(output.view.shape(), input.view.shape());
    let own_axis = |axis: usize| match keeps_dims {
        true => axis,
        false => request.is_reduced[..axis].iter().filter(|is| !**is).count(),
    };
    let size = (whole.outputs(), whole.bytes());
    let summariser = Summariser::new((level, whole.is_along), reducer, size, 1)?;
    let ((rows, _room), totals) = (whole.load(input, false)?, summariser.spare(0));
    // SAFETY: the rows are the whole's, and the output has its kept axes.
    unsafe {
        summariser.summarise(rows, Whereabouts::ONLY_TILE, totals);
        whole.store_totals(output, own_axis, |results| {
            (reducer.finish)(level, results.start, totals, request.divisor, results.len);
        })
    }
}

#[inline(never)]
fn by_tiles(
    context: &Context,
    (request, reducer): (&Request, &ReducerLoops),
    plan: &Plan,
    [input, output]: [&Operand; 2],
) -> Result<()> {
    let (job, open) = (Job { plan, reducer }, || Reader::new(plan, input));
    let room_for_results = || Scratch::new(2, plan.strips.longest() * plan.widest);
    let store = |scratch: &Scratch, strip: &Piece, totals: Vector| {
        // SAFETY: there is a total for each output, and room for its result.
        Stage::new(plan, output, scratch, 0).store_strip(strip, |results| unsafe {
            (reducer.finish)(plan.level, results, totals, request.divisor, strip.len)
        });
    };
    // A test that its first elements decide is over before a thread could start.
    let is_decided = |test: unsafe fn(Vector, usize) -> bool| -> Result<bool> {
        let (worker, strip) = (job.worker()?, plan.strips.piece(0));
        // SAFETY: those are the strip's totals.
        Ok(unsafe { test(worker.reduce(&open()?, &strip, 0..1), strip.len) })
    };
    let blocks = plan.blocks.pieces();
    let test = reducer.are_decided().filter(|_| plan.tasks > 1 && blocks > 1);
    let ends_early = test.map_or(Ok(false), is_decided)?;
    if plan.shares_blocks() && !ends_early {
        let (totals, scratch) = (job.totals_in_parallel(context, open)?, room_for_results()?);
        for strip in 0..plan.strips.pieces() {
            store(&scratch, &plan.strips.piece(strip), totals.get(strip as usize));
        }
        return Ok(());
    }
    // The other strips are then likely to end as early.
    let is_quick = ends_early && plan.tasks < 4 * blocks;
    plan.each_share(&if is_quick { context.alone() } else { *context }, &|strips| {
        let (worker, reader, scratch) = (job.worker()?, open()?, room_for_results()?);
        for strip in strips.map(|strip| plan.strips.piece(strip)) {
            store(&scratch, &strip, worker.reduce(&reader, &strip, 0..blocks));
        }
        Ok(())
    })
}
