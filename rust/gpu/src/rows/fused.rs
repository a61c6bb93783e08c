//! Users' maps that have reductions, an index or several outputs.
//!
//! If a squad has a whole row, one kernel does everything. Otherwise each reduction first takes
//! passes of its own, which leave its state for the later ones.

use super::batch::{ByChunk, State, segment_total};
use super::division::{Division, Purpose};
use super::frame::{Chunk, Frame, Pass};
use super::passes::{Passes, over_states};
use super::programs::store_total;
use super::side::{Side, States};
use crate::definitions::Steps;
use crate::gpu::Gpu;
use crate::launch::BuiltIn;
use nx_array_core::axes::{Dim, volume};
use nx_array_core::{Dtype, Result};
use nx_array_device::application::{Application, Operand};
use nx_array_device::identity;
use nx_array_kernel::body::{Body, add, both, cast, eq};
use nx_array_kernel::ir::{Expr, Type};
use nx_array_kernel::stages::Input;
use nx_array_ops::reduced_axes::{OPERANDS, OUTPUT};
use std::collections::BTreeMap;
use std::slice::from_ref;

/// Whether an operand has one value for a whole row, or the same values for every row.
fn is_repeated(application: &Application, k: usize) -> bool {
    let repeats = |dim: &Dim| dim.extent > 1 && dim.steps[OPERANDS + k] == 0;
    application.axes.kept.iter().all(repeats) || application.axes.reduced.iter().all(repeats)
}

/// Writes the stages of a map into a kernel.
struct Writer<'a> {
    frame: &'a Frame<'a>,
    application: &'a Application<'a>,
    totals: Vec<Expr>,
    /// What has been computed for the current batch, and so is in registers.
    held: BTreeMap<Input, ByChunk<State>>,
}

impl<'a> Writer<'a> {
    fn new(frame: &'a Frame, application: &'a Application) -> Self {
        Writer { frame, application, totals: Vec::new(), held: BTreeMap::new() }
    }

    fn start_batch(&mut self) {
        if self.frame.division().batches > 1 {
            self.held.clear();
        }
    }

    fn values(
        &mut self,
        body: &mut Body,
        input: Input,
        chunks: &[Chunk],
    ) -> Result<ByChunk<State>> {
        if let Some(values) = self.held.get(&input) {
            return Ok(values.clone());
        }
        let (frame, len) = (self.frame, self.frame.division().chunk as usize);
        let everywhere = |value: &Expr| vec![vec![vec![value.clone()]; len]; chunks.len()];
        let values = match input {
            Input::Total(k) => everywhere(&self.totals[k]),
            Input::Term(k) => self.stage(body, k, chunks)?,
            Input::Operand(k) => {
                let positions =
                    |chunk| frame.positions(chunk, OPERANDS + k).into_iter().map(|it| vec![it]);
                match self.application.operands[k] {
                    Operand::Array(_) => {
                        chunks.iter().map(|it| frame.load(body, it, OPERANDS + k)).collect()
                    }
                    Operand::Index => chunks.iter().map(|it| positions(it).collect()).collect(),
                    Operand::Empty => everywhere(&Expr::i32(0)),
                }
            }
        };
        Ok(self.held.entry(input).or_insert(values).clone())
    }

    /// The results of a stage, for each element.
    fn stage(&mut self, body: &mut Body, k: usize, chunks: &[Chunk]) -> Result<ByChunk<State>> {
        let stage = &self.application.map.stages.stages[k];
        let inputs = stage.inputs.iter().map(|&input| self.values(body, input, chunks));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let mut call = |chunk: usize, i: usize| {
            let own = inputs
                .iter()
                .zip(stage.dtypes())
                .map(|(all, dtype)| cast(&all[chunk][i][0], dtype));
            let arguments = own.chain(self.frame.scalars.iter().cloned()).collect();
            body.bind_members(&Expr::call(&stage.function, arguments)?)
        };
        let len = self.frame.division().chunk as usize;
        (0..chunks.len()).map(|chunk| (0..len).map(|i| call(chunk, i)).collect()).collect()
    }

    /// The state of the next reduction, over the squad's segment.
    fn reduce(&mut self, body: &mut Body, steps: &Steps) -> Result<State> {
        let term = Input::Term(self.totals.len());
        segment_total(self.frame, body, steps, &mut |body, chunks| {
            self.start_batch();
            self.values(body, term, chunks)
        })
    }

    /// Finds so many totals. Those that have a side get their states from it.
    fn find_totals(&mut self, body: &mut Body, count: usize) -> Result<()> {
        let (frame, application) = (self.frame, self.application);
        for (k, request) in application.reductions[..count].iter().enumerate() {
            let (steps, side): (Steps, _) = (request.code(), application.axes.sides + k);
            let state = match (request.constant, frame.side(side)) {
                (Some(constant), _) => {
                    let value = Expr::float(&Type::Scalar(Dtype::Float32), constant)?;
                    self.totals.push(cast(&value, request.typing.result));
                    continue;
                }
                (_, Some(_)) => frame.state(side, &frame.n(0)),
                (_, None) => self.reduce(body, &steps)?,
            };
            let total = steps.finish.value(body, &[&state, from_ref(&frame.extra)]);
            self.totals.push(body.bind("total", total));
        }
        Ok(())
    }

    /// The outputs that are reduced, or else the others: each one's number and its side.
    fn outputs(&self, is_reduced: bool) -> Vec<(usize, usize)> {
        let all = self.application.outputs.iter().enumerate();
        let wanted = all.filter(|(_, it)| it.is_some_and(|it| it.is_reduced == is_reduced));
        wanted.map(|(k, _)| (k, self.application.side_of_output(k))).collect()
    }

    fn store_results(&mut self, body: &mut Body) -> Result<()> {
        let (frame, application, last) = (self.frame, self.application, self.totals.len());
        let (reduced, whole) = (self.outputs(true), self.outputs(false));
        // Any element of a row gives a reduced output's value. The thread that has the first one
        // computes it, before that may be overwritten.
        let is_first = eq(&add(&frame.member, &frame.segment), &frame.n(0));
        if !reduced.is_empty() {
            body.when(&both(&frame.has_output, &is_first), |body| {
                let mut alone =
                    Writer { totals: self.totals.clone(), held: BTreeMap::new(), ..*self };
                let chunks = frame.chunks(body, &frame.n(0));
                let results = alone.stage(body, last, &chunks[..1])?;
                reduced
                    .iter()
                    .for_each(|&(k, side)| body.set(&frame.result(side)[0], &results[0][0][k]));
                Ok(())
            })?;
        }
        if whole.is_empty() {
            return Ok(());
        }
        frame.each_batch(body, |body, chunks| {
            self.start_batch();
            // Loads from memory come first, so that they overlap. All else is done a chunk at a
            // time: a thread that holds more registers leaves room for fewer others.
            for k in (0..application.operands.len()).filter(|&k| !is_repeated(application, k)) {
                self.values(body, Input::Operand(k), chunks)?;
            }
            for (i, chunk) in chunks.iter().enumerate() {
                let held = self.held.iter().map(|(&input, all)| (input, vec![all[i].clone()]));
                let mut alone =
                    Writer { totals: self.totals.clone(), held: held.collect(), ..*self };
                let results = alone.stage(body, last, from_ref(chunk))?.remove(0);
                for &(k, side) in &whole {
                    let own: Vec<Expr> = results.iter().map(|all| all[k].clone()).collect();
                    frame.store(body, chunk, side, &own)?;
                }
            }
            Ok(())
        })
    }
}

impl Gpu {
    /// With a `goal`, it leaves there each segment's state of the first reduction that is not
    /// `known`. Otherwise it stores the results.
    fn fused_pass(
        &'static self,
        application: &Application,
        division: Division,
        known: &[States],
        goal: Option<&States>,
    ) -> Result<()> {
        let Application { map, operands, outputs, reductions, axes, words, .. } = application;
        let mut sides = vec![None; axes.sides + reductions.len()];
        sides[OUTPUT] = goal.map(Side::States);
        for (side, operand) in sides[OPERANDS..].iter_mut().zip(operands) {
            *side = if let Operand::Array(view) = operand {
                Some(Side::Array(*view, &[]))
            } else {
                None
            };
        }
        let results = application.side_of_output(0)..axes.sides;
        for (side, output) in
            sides[results.clone()].iter_mut().zip(outputs).filter(|_| goal.is_none())
        {
            *side = output.map(|it| Side::Array(it.view, &[]));
        }
        sides[axes.sides..]
            .iter_mut()
            .zip(known)
            .for_each(|(side, it)| *side = Some(Side::States(it)));
        let (divisor, is_empty) =
            reductions.first().map_or((0, false), |it| (it.divisor, it.constant.is_some()));
        let scalars = (&map.scalars[..], *words);
        let pass = Pass { results, scalars, ..Pass::new(axes, division, &sides, divisor as u64) };
        let write = |frame: &Frame, body: &mut Body| {
            let mut writer = Writer::new(frame, application);
            if goal.is_none() {
                writer.find_totals(body, reductions.len())?;
                return writer.store_results(body);
            }
            writer.find_totals(body, known.len())?;
            let steps = reductions[known.len()].code();
            let state = writer.reduce(body, &steps)?;
            store_total(frame, body, &steps, state)
        };
        let reduced = outputs
            .iter()
            .fold(0, |bits, it| 2 * bits + i64::from(it.is_some_and(|it| it.is_reduced)));
        let flags = (0..operands.len())
            .fold(reduced, |bits, k| 2 * bits + i64::from(is_repeated(application, k)));
        let id = [identity(self.device), 1 + i64::from(is_empty), flags];
        self.launch_pass((&map.variants, id, &map.name), &pass, &write, map.may_fault)
    }

    pub fn fused(&'static self, application: &Application) -> Result<()> {
        let Application { axes, reductions, lead, .. } = application;
        let purpose =
            if application.is_one_pass() { Purpose::Reduction } else { Purpose::RowKernel };
        let (division, mut known) =
            (Division::of(axes, Side::Array(*lead, &[]), purpose), Vec::new());
        let is_cut = division.segments > 1;
        for request in reductions.iter().filter(|it| is_cut && it.constant.is_none()) {
            let (steps, rows): (Steps, _) = (request.code(), volume(&axes.kept));
            let segments = States::new(self, steps.states.fields, division.segments * rows)?;
            self.fused_pass(application, division, &known, Some(&segments))?;
            let totals = States::new(self, steps.states.fields, rows)?;
            let passes = Passes::new(
                self,
                BuiltIn::Reduction,
                request.reduction as i64,
                &request.typing,
                &steps,
            );
            let over = over_states(axes, division.segments, false);
            passes.reduce(&over, Side::States(&segments), Side::States(&totals), 0)?;
            known.push(totals);
        }
        let last = if application.has_outputs(false) { division } else { division.first_segment() };
        self.fused_pass(application, last, &known, None)
    }
}
