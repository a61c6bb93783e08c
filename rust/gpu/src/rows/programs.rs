//! The three kernels.

use super::batch::{State, Summary, input_of, segment_total, set_all, summarise};
use super::frame::{Chunk, Frame};
use super::side::Side;
use crate::definitions::{Monoid, RowSteps, Steps};
use crate::hardware::GROUP;
use nx_array_core::Result;
use nx_array_kernel::body::{Body, add, both, eq, le, lt, max, mul, sub};
use nx_array_kernel::ir::{Expr, Type};
use nx_array_ops::reduced_axes::{BIAS, INDEX, INPUT, OUTPUT, SCALE};
use std::slice::from_ref;

/// Writes each segment's state or, if the output is an array, the result of the only one.
pub(super) fn reduce(frame: &Frame, body: &mut Body, steps: &Steps) -> Result<()> {
    let total = segment_total(frame, body, steps, &mut input_of(frame))?;
    store_total(frame, body, steps, total)
}

pub(super) fn store_total(
    frame: &Frame,
    body: &mut Body,
    steps: &Steps,
    total: State,
) -> Result<()> {
    body.when(&both(&frame.has_output, &eq(&frame.member, &frame.n(0))), |body| {
        if let Some(Side::States(_)) = frame.side(OUTPUT) {
            set_all(body, &frame.state(OUTPUT, &frame.segment), &total);
        } else {
            let result = steps.finish.apply(body, &[&total, from_ref(&frame.extra)]);
            set_all(body, &frame.result(OUTPUT), &result);
        }
        Ok(())
    })
}

/// A row that is one batch of each member is read once. If it has several segments, an earlier pass
/// has left its state.
pub(super) fn normalise(frame: &Frame, body: &mut Body, steps: &RowSteps) -> Result<()> {
    let epsilon = frame.extra.bitcast()?;
    let known: Option<State> = match frame.side(INDEX) {
        Some(_) => Some(
            frame.state(INDEX, &frame.n(0)).into_iter().map(|it| body.bind("row", it)).collect(),
        ),
        None if frame.division().batches > 1 => {
            Some(segment_total(frame, body, &steps.reducer, &mut input_of(frame))?)
        }
        None => None,
    };
    frame.each_batch(body, |body, chunks| {
        // The compiler drops whatever of this is not used.
        let loaded = input_of(frame)(body, chunks)?;
        let Summary { state, elements, terms } =
            summarise(frame, body, &steps.reducer, (chunks, loaded));
        let row = match &known {
            Some(row) => row.clone(),
            None => steps.reducer.states.across_squad(frame, body, state.clone())?,
        };
        let given = [&row[..], &state, from_ref(&frame.elements), from_ref(&epsilon)];
        let factors = steps.factors.apply(body, &given);
        for (chunk, values) in chunks.iter().zip(if steps.takes_terms { terms } else { elements }) {
            let [scales, biases] = [SCALE, BIAS].map(|side| frame.load(body, chunk, side));
            let result = |i: usize| {
                steps.result.value(body, &[&values[i], &factors, &scales[i], &biases[i]])
            };
            let results: Vec<Expr> = (0..values.len()).map(result).collect();
            frame.store(body, chunk, OUTPUT, &results)?;
        }
        Ok(())
    })
}

/// For each of the thread's totals: the join of the earlier members' and that of all the squad's.
/// It is Hillis and Steele's scan, between two halves of shared memory.
fn scan_across_squad(
    frame: &Frame,
    body: &mut Body,
    (states, shared): (&Monoid, &Expr),
    mut totals: Vec<State>,
) -> Result<Vec<(State, State)>> {
    let (division, n, runs) = (frame.division(), |value| frame.n(value), totals.len() as i64);
    let gap = if division.is_along { 1 } else { division.squads() };
    let place = |round: u32, run: usize, slot: &Expr| {
        shared.at(&add(&n((i64::from(round % 2) * runs + run as i64) * GROUP), slot))
    };
    let earlier = |body: &mut Body, round: u32, run: usize, by: i64| -> Result<State> {
        let theirs = place(round, run, &max(&sub(&frame.local, &n(by * gap)), &n(0)))?;
        Ok(states.only_if(body, &le(&n(by), &frame.member), &[theirs]))
    };
    let rounds = division.squad.ilog2();
    for round in 0..=rounds {
        for (run, total) in totals.iter().enumerate() {
            body.set(&place(round, run, &frame.local)?, &total[0]);
        }
        body.run(Expr::barrier());
        for (run, total) in totals.iter_mut().enumerate().filter(|_| round < rounds) {
            let theirs = earlier(body, round, run, 1 << round)?;
            *total = states.joined(body, &theirs, total);
        }
    }
    let last = add(&frame.local, &mul(&sub(&n(division.squad - 1), &frame.member), &n(gap)));
    let outcome = |run| {
        Ok((earlier(body, rounds, run, 1)?, vec![body.bind("all", place(rounds, run, &last)?)]))
    };
    let outcomes = (0..totals.len()).map(outcome).collect();
    body.run(Expr::barrier());
    outcomes
}

/// If there are several segments, an earlier pass has left the running totals of their states.
pub(super) fn scan(frame: &Frame, body: &mut Body, states: &Monoid) -> Result<()> {
    let (division, identity) = (frame.division(), states.identity.apply(body, &[]));
    let carry = match frame.side(INDEX) {
        None => identity.clone(),
        Some(_) => {
            let before = frame.state(INDEX, &max(&sub(&frame.segment, &frame.n(1)), &frame.n(0)));
            states.only_if(body, &lt(&frame.n(0), &frame.segment), &before)
        }
    };
    // Apart from the carry, so that small elements still count after a large total.
    let running = [body.mutable("running", identity[0].clone())];
    let slots = 2 * division.turns / division.run * GROUP;
    let shared = body.shared("totals", Type::Scalar(states.fields[0]), slots);
    frame.each_batch(body, |body, chunks| {
        let loaded: Vec<Vec<State>> = chunks.iter().map(|it| frame.load(body, it, INPUT)).collect();
        // What lies past the end comes after all that is stored, so it needs no mask.
        let mut prefixes = |run: &[Vec<State>]| {
            let mut total = identity.clone();
            let next = |x: &State| {
                total = states.joined(body, &total, x);
                total.clone()
            };
            run.iter().flatten().map(next).collect::<Vec<State>>()
        };
        let runs: Vec<Vec<State>> =
            loaded.chunks(division.run as usize).map(&mut prefixes).collect();
        let totals = runs.iter().map(|run| run[run.len() - 1].clone());
        let outcomes = match division.squad {
            1 => totals.map(|total| (identity.clone(), total)).collect(),
            _ => scan_across_squad(frame, body, (states, &shared), totals.collect())?,
        };
        let run_chunks = chunks.chunks(division.run as usize);
        for ((run, chunks), (earlier, all)) in runs.iter().zip(run_chunks).zip(outcomes) {
            store_run(frame, body, states, (run, chunks), [&carry, &running, &earlier])?;
            let after = states.joined(body, &running, &all);
            set_all(body, &running, &after);
        }
        Ok(())
    })
}

/// Stores each prefix of a run, joined with all that comes before the run: the smallest part first.
fn store_run(
    frame: &Frame,
    body: &mut Body,
    states: &Monoid,
    (prefixes, chunks): (&[State], &[Chunk]),
    [carry, running, earlier]: [&[Expr]; 3],
) -> Result<()> {
    let before = states.joined(body, running, earlier);
    for (chunk, prefixes) in chunks.iter().zip(prefixes.chunks(frame.division().chunk as usize)) {
        let result = |prefix: &State| {
            let within = states.joined(body, &before, prefix);
            states.joined(body, carry, &within).remove(0)
        };
        let results: Vec<Expr> = prefixes.iter().map(result).collect();
        frame.store(body, chunk, OUTPUT, &results)?;
    }
    Ok(())
}
