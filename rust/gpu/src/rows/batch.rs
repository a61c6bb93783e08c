//! From a thread's elements to a state, and from a squad's states to their join.

use super::frame::{Chunk, Frame};
use super::side::Side;
use crate::definitions::{FoldSteps, Monoid, Steps};
use crate::hardware::GROUP;
use nx_array_core::Result;
use nx_array_kernel::body::{Body, add, choose, lt, mul};
use nx_array_kernel::ir::{Expr, Type};
use nx_array_ops::reduced_axes::INPUT;
use std::slice::from_ref;

/// An expression for each field.
pub(super) type State = Vec<Expr>;

/// Stores each value in its place. The values are variables, so no store changes a later one.
pub(super) fn set_all(body: &mut Body, places: &[Expr], values: &[Expr]) {
    places.iter().zip(values).for_each(|(place, value)| body.set(place, value));
}

impl Monoid {
    pub(super) fn joined(&self, body: &mut Body, a: &[Expr], b: &[Expr]) -> State {
        self.join.apply(body, &[a, b])
    }

    /// `state` if the test holds, and otherwise the identity.
    pub(super) fn only_if(&self, body: &mut Body, test: &Expr, state: &[Expr]) -> State {
        let identity = self.identity.apply(body, &[]);
        let typed = |x: &Expr, like: &Expr| x.cast(&like.ty).expect("both are scalars");
        state
            .iter()
            .zip(&identity)
            .map(|(x, none)| body.bind("x", choose(test, &typed(x, none), none)))
            .collect()
    }

    fn pairwise(&self, body: &mut Body, states: &[State]) -> State {
        let [only] = states else {
            let (early, late) = states.split_at(states.len() / 2);
            let (early, late) = (self.pairwise(body, early), self.pairwise(body, late));
            return self.joined(body, &early, &late);
        };
        only.clone()
    }

    /// The join of the states of those chunks that exist.
    fn of_chunks(&self, body: &mut Body, chunks: &[Chunk], states: &[Vec<State>]) -> State {
        let own = |(chunk, states): (&Chunk, &Vec<State>)| {
            let total = self.pairwise(body, states);
            self.only_if(body, &chunk.is_inside, &total)
        };
        let totals: Vec<State> = chunks.iter().zip(states).map(own).collect();
        self.pairwise(body, &totals)
    }

    /// The join of the squad's states, for each of its members.
    ///
    /// The states are stored member by member, so each round's joins fall to the first threads, and
    /// whole warps have nothing to do.
    pub(super) fn across_squad(&self, frame: &Frame, body: &mut Body, own: State) -> Result<State> {
        let (squad, squads) = (frame.division().squad, frame.division().squads());
        if squad == 1 {
            return Ok(own);
        }
        let shared: Vec<Expr> =
            self.fields.iter().map(|&it| body.shared("states", Type::Scalar(it), GROUP)).collect();
        let at = |slot: &Expr| shared.iter().map(|array| array.at(slot)).collect::<Result<State>>();
        set_all(body, &at(&add(&mul(&frame.member, &frame.n(squads)), &frame.own))?, &own);
        for half in (0..squad.ilog2()).rev().map(|round| frame.n(squads << round)) {
            body.run(Expr::barrier());
            body.when(&lt(&frame.local, &half), |body| {
                let joined = self.joined(body, &at(&frame.local)?, &at(&add(&frame.local, &half))?);
                set_all(body, &at(&frame.local)?, &joined);
                Ok(())
            })?;
        }
        body.run(Expr::barrier());
        Ok(at(&frame.own)?.into_iter().map(|field| body.bind("total", field)).collect())
    }
}

/// For each chunk, for each of its elements.
pub(super) type ByChunk<T> = Vec<Vec<T>>;

fn each_element<T, U>(all: &ByChunk<T>, mut f: impl FnMut(&T) -> U) -> ByChunk<U> {
    all.iter().map(|chunk| chunk.iter().map(&mut f).collect()).collect()
}

/// A thread's batch, once it has been read.
pub(super) struct Summary {
    pub state: State,
    pub elements: ByChunk<State>,
    pub terms: ByChunk<State>,
}

/// What gives the elements of some chunks.
pub(super) type Load<'a> = dyn FnMut(&mut Body, &[Chunk]) -> Result<ByChunk<State>> + 'a;

/// Loads the input, which may be the states of an earlier pass.
pub(super) fn input_of(frame: &Frame) -> impl FnMut(&mut Body, &[Chunk]) -> Result<ByChunk<State>> {
    |body, chunks| Ok(chunks.iter().map(|it| frame.load(body, it, INPUT)).collect())
}

pub(super) fn summarise(
    frame: &Frame,
    body: &mut Body,
    steps: &Steps,
    (chunks, elements): (&[Chunk], ByChunk<State>),
) -> Summary {
    let batch = |pivot: &Expr, count: &Expr, index: &Expr| {
        [pivot, count, index, &frame.n(1)].map(Expr::clone)
    };
    let fold = |body: &mut Body, fold: &FoldSteps, values: &ByChunk<State>, batch: &[Expr]| {
        let lifted = each_element(values, |x| fold.lift.apply(body, &[x, batch]));
        fold.states.of_chunks(body, chunks, &lifted)
    };
    let (zero, first, mut terms) = (frame.n(0), &elements[0][0][0], elements.clone());
    let state = match (frame.side(INPUT), steps.summarise, &steps.pivoted) {
        (Some(Side::States(_)), ..) => steps.states.of_chunks(body, chunks, &elements),
        (_, None, _) => fold(body, &steps.terms, &elements, &batch(first, &zero, &zero)),
        // A thread's indices need not be evenly spaced, so each element is a batch of its own.
        (_, Some(summarise), None) => {
            let mut alone = |(x, index): (&State, Expr)| {
                let batch = batch(&x[0], &frame.n(1), &index);
                let lifted = steps.terms.lift.apply(body, &[x, &batch]);
                summarise.apply(body, &[&lifted, &batch])
            };
            let states: ByChunk<State> = (elements.iter().zip(chunks))
                .map(|(own, chunk)| own.iter().zip(frame.indices(chunk)).map(&mut alone).collect())
                .collect();
            steps.states.of_chunks(body, chunks, &states)
        }
        (_, Some(summarise), Some(pivoted)) => {
            let len =
                |chunk: &Chunk| choose(&chunk.is_inside, &frame.n(frame.division().chunk), &zero);
            let count =
                body.bind("count", chunks.iter().fold(zero.clone(), |sum, it| add(&sum, &len(it))));
            let found = fold(body, &pivoted.search, &elements, &batch(first, &count, &zero));
            let pivot = pivoted.pivot.value(body, &[&found, &batch(first, &count, &zero)]);
            terms = each_element(&elements, |x| pivoted.term.apply(body, &[x, from_ref(&pivot)]));
            let batch = batch(&pivot, &count, &zero);
            let folded = fold(body, &steps.terms, &terms, &batch);
            let state = summarise.apply(body, &[&folded, &batch]);
            steps.states.only_if(body, &chunks[0].is_inside, &state)
        }
    };
    Summary { state, elements, terms }
}

/// The state of the squad's whole segment, for each of its members.
pub(super) fn segment_total(
    frame: &Frame,
    body: &mut Body,
    steps: &Steps,
    load: &mut Load,
) -> Result<State> {
    let identity = steps.states.identity.apply(body, &[]);
    let total: State = identity.into_iter().map(|field| body.mutable("total", field)).collect();
    frame.each_batch(body, |body, chunks| {
        let elements = load(body, chunks)?;
        let mut state = summarise(frame, body, steps, (chunks, elements)).state;
        if frame.division().batches > 1 {
            state = steps.states.joined(body, &total, &state);
        }
        set_all(body, &total, &state);
        Ok(())
    })?;
    steps.states.across_squad(frame, body, total)
}
