//! Users' maps that have reductions, an index or several outputs.
//!
//! Each reduction's terms are computed a tile at a time, into the cache, and are folded by the same
//! loops as in the library's own reductions.

use super::evaluator::{Evaluator, Prepared, Terms, Totals};
use super::patch::Operand;
use super::plan::{Plan, Tile, Traffic, Use};
use super::reducer_loops::ReducerLoops;
use super::state::Vector;
use super::worker::Job;
use crate::partial_totals::join_of;
use crate::stage_loop::{StageLoop, Which};
use nx_array_core::{AnyElement, Dtype, Result};
use nx_array_device::application::{self, Application};
use nx_array_loops::Context;
use nx_array_loops::cut::Piece;
use nx_array_ops::Typing;
use nx_array_ops::reduced_axes::OPERANDS;
use std::ops::Range;

fn plan(context: &Context, application: &Application) -> Plan {
    let Application { map, reductions, axes, lead, operands, outputs, .. } = application;
    let is_indexed = reductions.iter().any(|it| it.uses_index);
    let usage = match (application.is_one_pass(), is_indexed) {
        (true, false) if !map.has_loop_for(0) || join_of(map, 0).is_some() => Use::ReadOnce,
        (true, false) => Use::ReadTwice,
        (true, true) => Use::Indexed,
        (false, false) => Use::Normalised,
        (false, true) => Use::NormalisedByIndex,
    };
    let read = operands.iter().filter_map(|operand| match operand {
        application::Operand::Array(view) => Some(view.dtype()),
        _ => None,
    });
    let stored = read.chain(outputs.iter().flatten().map(|output| output.view.dtype()));
    let own = map.stages.stages.iter().flat_map(|stage| stage.dtypes().chain(stage.results()));
    let others = reductions.iter().map(|it| it.typing.result).chain([Dtype::Int32]);
    let traffic = Traffic {
        stored: lead.dtype(),
        computed: reductions.first().map_or(map.results[0], |it| it.typing.computed),
        widest: stored.chain(own).chain(others).map(Dtype::width).max().expect("some"),
        shortest: usize::MAX,
        enlargement: 4,
        weight: if map.is_light.contains(&false) { 2 } else { 1 },
    };
    Plan::new(context, axes, usage, traffic)
}

fn prepare<'a>(application: &'a Application, is_along: bool) -> Result<Prepared<'a>> {
    let map = application.map;
    let input = |(k, operand): (usize, &application::Operand<'a>)| {
        let (application::Operand::Array(view), own) = (operand, map.operands[k].0.ty.dtype()?)
        else {
            return None;
        };
        Some(Operand::input(
            *view,
            OPERANDS + k,
            &Typing { stored: own, computed: own, result: own },
        ))
    };
    let output = |k: usize| {
        let view = application.outputs[k]?.view;
        Some(Operand::output(view, application.side_of_output(k), map.results[k]))
    };
    let compile = |stage| {
        let [plain, partial] = Which::both(map, stage, is_along).map(|it| it.map(StageLoop::new));
        Ok([plain.transpose()?, partial.transpose()?])
    };
    let loops = (0..map.stages.stages.len()).map(compile);
    Ok(Prepared {
        application,
        inputs: application.operands.iter().enumerate().map(input).collect(),
        outputs: (0..map.results.len()).map(output).collect(),
        loops: loops.collect::<Result<_>>()?,
    })
}

struct Fused<'a> {
    prepared: &'a Prepared<'a>,
    plan: &'a Plan,
    /// For the outputs that are reduced, if there are some. Any element of a row gives their value.
    first_elements: Option<Plan>,
    reducers: Vec<ReducerLoops>,
}

impl Fused<'_> {
    fn job(&self, k: usize) -> Job<'_> {
        Job { plan: self.plan, reducer: &self.reducers[k] }
    }

    /// Writes a strip's totals for reduction `k`, from the states that `reduce` gives.
    fn finish(
        &self,
        totals: &Totals,
        (k, strip): (usize, &Piece),
        reduce: impl FnOnce() -> Vector,
    ) {
        let (request, results) =
            (&self.prepared.application.reductions[k], totals.get(strip.number, k));
        let Some(constant) = request.constant else {
            // SAFETY: there is a state for each row, and room for its total.
            return unsafe {
                (self.reducers[k].finish)(
                    self.plan.level,
                    results,
                    reduce(),
                    request.divisor,
                    strip.len,
                )
            };
        };
        let (dtype, width) = (request.typing.result, request.typing.result.width());
        let bytes = AnyElement::of_float(dtype, constant).bits.to_le_bytes();
        // SAFETY: there is room for each row's total.
        (0..strip.len)
            .for_each(|i| unsafe { results.add(i * width).copy_from(bytes.as_ptr(), width) });
    }

    /// What stores a strip's reduced outputs.
    fn ends<'t>(&'t self, totals: &'t Totals) -> Result<impl Fn(&Piece) + 't> {
        let own =
            |plan| Evaluator::new(self.prepared, plan, totals).map(|it| (it, plan.blocks.piece(0)));
        let ends = self.first_elements.as_ref().map(own).transpose()?;
        Ok(move |strip: &Piece| {
            if let Some((evaluator, block)) = &ends {
                evaluator.store(&Tile { strip: *strip, block: *block }, true);
            }
        })
    }

    fn store_blocks(&self, evaluator: &Evaluator, strip: Piece, blocks: Range<i64>) {
        if self.prepared.application.has_outputs(false) {
            blocks.for_each(|k| {
                evaluator.store(&Tile { strip, block: self.plan.blocks.piece(k) }, false)
            });
        }
    }

    fn whole_strips(&self, strips: Range<i64>) -> Result<()> {
        let (plan, totals) = (self.plan, &Totals::new(self.plan, self.reducers.len(), 1)?);
        let (evaluator, ends) = (&Evaluator::new(self.prepared, plan, totals)?, self.ends(totals)?);
        let workers = (0..self.reducers.len()).map(|k| self.job(k).worker());
        let (workers, blocks) = (workers.collect::<Result<Vec<_>>>()?, plan.blocks.pieces());
        for strip in strips.map(|strip| plan.strips.piece(strip)) {
            for (k, worker) in workers.iter().enumerate() {
                self.finish(totals, (k, &strip), || {
                    worker.reduce(&Terms(evaluator, k), &strip, 0..blocks)
                });
            }
            ends(&strip);
            self.store_blocks(evaluator, strip, 0..blocks);
        }
        Ok(())
    }

    fn shared_blocks(&self, context: &Context) -> Result<()> {
        let (plan, count) = (self.plan, self.plan.strips.pieces());
        let (totals, strips) = (
            &Totals::new(plan, self.reducers.len(), count)?,
            (0..count).map(|k| plan.strips.piece(k)),
        );
        let evaluator = || Evaluator::new(self.prepared, plan, totals);
        for k in 0..self.reducers.len() {
            let states = self.job(k).totals_in_parallel(context, || Ok(Terms(evaluator()?, k)))?;
            strips
                .clone()
                .for_each(|it| self.finish(totals, (k, &it), || states.get(it.number as usize)));
        }
        let ends = self.ends(totals)?;
        strips.for_each(|strip| ends(&strip));
        if !self.prepared.application.has_outputs(false) {
            return Ok(());
        }
        plan.each_part(context, &|_, strip, blocks| {
            self.store_blocks(&evaluator()?, plan.strips.piece(strip), blocks);
            Ok(())
        })
    }

    fn run(&self, context: &Context) -> Result<()> {
        if self.plan.shares_blocks() {
            return self.shared_blocks(context);
        }
        self.plan.each_share(context, &|strips| self.whole_strips(strips))
    }
}

pub fn fused(context: &Context, application: &Application) -> Result<()> {
    let plan = &plan(context, application);
    let prepared = prepare(application, plan.is_along)?;
    let fused = Fused {
        prepared: &prepared,
        plan,
        first_elements: application.has_outputs(true).then(|| plan.of_first_elements()),
        reducers: application.reductions.iter().map(|request| request.code()).collect(),
    };
    let deepest = prepared.loops.iter().flatten().flatten().max_by_key(|it| it.stack_bytes());
    deepest.expect("the last stage has a loop").with_stack(|| fused.run(context))?;
    prepared.loops.into_iter().flatten().flatten().try_for_each(StageLoop::finish)
}
