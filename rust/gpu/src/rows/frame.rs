//! What every kernel here starts with: its parameters, and which elements are this thread's.

use super::division::Division;
use super::side::Side;
use crate::host_scalar;
use crate::parameters::{AxisParameters, Parameters, axis_words, in_a_vector, walk};
use nx_array_core::Result;
use nx_array_core::axes::volume;
use nx_array_kernel::body::{
    Body, Sure, add, both, cast, div, lt, min, mul, number, position, rem, sub,
};
use nx_array_kernel::ir::{Binary, Expr, I32, I64, Position, Type, Var};
use nx_array_ops::reduced_axes::{INDEX, OUTPUT, ReducedAxes};
use std::ops::Range;

/// One launch.
pub(super) struct Pass<'a> {
    pub axes: &'a ReducedAxes,
    pub division: Division,
    /// In the order of the axes' steps. States from an earlier pass, which the kernel looks up by
    /// itself, take the place of the index.
    pub sides: &'a [Option<Side<'a>>],
    /// Those that are written, besides `OUTPUT`.
    pub results: Range<usize>,
    /// A reduction's divisor, or the bits of a row kernel's epsilon.
    pub extra: u64,
    /// Those of a user's map, and their words.
    pub scalars: (&'a [Var], &'a [u64]),
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        axes: &'a ReducedAxes,
        division: Division,
        sides: &'a [Option<Side<'a>>],
        extra: u64,
    ) -> Self {
        Pass { axes, division, sides, results: 0..0, extra, scalars: (&[], &[]) }
    }

    pub(super) fn is_written(&self, k: usize) -> bool {
        k == OUTPUT || self.results.contains(&k)
    }

    fn has_vectors(&self, k: usize) -> bool {
        self.sides[k].is_some_and(|side| side.has_vectors(self.axes, k, self.division.chunk))
    }

    /// All that the code depends on, besides the definition.
    pub(super) fn push_key(&self, key: &mut Vec<i64>) {
        key.extend(self.division.key());
        key.extend(
            [self.axes.kept.len(), self.axes.reduced.len(), self.axes.sides].map(|n| n as i64),
        );
        for (k, side) in self.sides.iter().enumerate() {
            key.push(i64::from(side.is_some()) + i64::from(self.has_vectors(k)));
            side.inspect(|side| side.push_key(key));
        }
    }

    /// In the order in which [`Frame::new`] declares them.
    pub(super) fn words(&self) -> Vec<u64> {
        let (ReducedAxes { kept, reduced, firsts, sides }, mut words) =
            (self.axes, Vec::with_capacity(48));
        self.sides.iter().flatten().for_each(|side| side.push_words(&mut words));
        words.extend(firsts[..*sides].iter().map(|&first| first as u64));
        words.extend(axis_words(kept, *sides).chain(axis_words(reduced, *sides)));
        words.extend([volume(kept), volume(reduced), self.division.batches].map(|n| n as u64));
        words.push(self.extra);
        words.extend(self.scalars.1);
        words
    }
}

/// The parameters of a side.
enum Source {
    Absent,
    Scalar(Expr),
    /// One array, or one for each field of a state.
    Elements(Vec<Expr>),
    Vectors(Expr),
}

pub(super) struct Frame<'a> {
    pass: &'a Pass<'a>,
    sources: Vec<Source>,
    reduced: Vec<AxisParameters>,
    /// Of the output's first element, on each side.
    corners: Vec<Expr>,
    pub elements: Expr,
    outputs: Expr,
    batches: Expr,
    /// As an `i64`.
    pub extra: Expr,
    pub scalars: Vec<Expr>,
    /// The thread's number in its group, in its squad, and its squad's in the group.
    pub local: Expr,
    pub member: Expr,
    pub own: Expr,
    pub segment: Expr,
    /// A thread past the last output repeats it, so that every thread reaches the barriers.
    pub output: Expr,
    pub has_output: Expr,
}

/// Neighbouring elements of one thread.
pub(super) struct Chunk {
    /// If not, it stands at the last chunk, so that no branch comes between loads.
    pub is_inside: Expr,
    positions: Vec<Expr>,
}

fn declare(parameters: &mut Parameters, pass: &Pass, k: usize) -> Result<Source> {
    let mut array = |element| parameters.array(element, pass.is_written(k));
    Ok(match pass.sides[k] {
        None => Source::Absent,
        Some(Side::States(states)) => {
            Source::Elements(states.fields.iter().map(|&it| array(Type::Scalar(it))).collect())
        }
        Some(Side::Array(view, _)) if view.is_on_host() => {
            let types = host_scalar::types(view.dtype());
            let words: Vec<Expr> = types.iter().map(|ty| parameters.value("scalar", ty)).collect();
            Source::Scalar(host_scalar::value(view.dtype(), &words)?)
        }
        Some(Side::Array(view, _)) if pass.has_vectors(k) => Source::Vectors(array(Type::vector(
            in_a_vector(view.dtype()),
            pass.division.chunk as usize,
        )?)),
        Some(Side::Array(view, _)) => Source::Elements(vec![array(Type::Scalar(view.dtype()))]),
    })
}

impl<'a> Frame<'a> {
    pub(super) fn new(
        pass: &'a Pass,
        parameters: &mut Parameters,
        body: &mut Body,
    ) -> Result<Self> {
        let (division, ty) = (&pass.division, &if pass.division.is_wide { I64 } else { I32 });
        let sources =
            (0..pass.sides.len()).map(|k| declare(parameters, pass, k)).collect::<Result<_>>()?;
        let firsts = parameters.values("first", ty, pass.axes.sides);
        let kept = parameters.axes(ty, pass.axes.kept.len(), pass.axes.sides);
        let reduced = parameters.axes(ty, pass.axes.reduced.len(), pass.axes.sides);
        let [outputs, elements, batches] =
            ["outputs", "elements", "batches"].map(|it| parameters.value(it, ty));
        let extra = parameters.value("extra", &I64);
        let scalars = pass.scalars.0.iter().map(|it| parameters.value("scalar", &it.ty)).collect();

        let n = |value| number(&outputs, value);
        let (local, group) = (position(Position::Local, ty), position(Position::Group, ty));
        let (squad, squads) = (n(division.squad), n(division.squads()));
        let (member, own) = match division.is_along {
            true => (rem(&local, &squad), div(&local, &squad)),
            false => (div(&local, &squads), rem(&local, &squads)),
        };
        let (member, own) = (body.bind("member", member), body.bind("own", own));
        let strips = body.bind("strips", add(&div(&sub(&outputs, &n(1)), &squads), &n(1)));
        let segment = body.bind("segment", div(&group, &strips));
        let wanted = add(&mul(&sub(&group, &mul(&segment, &strips)), &squads), &own);
        let has_output = body.bind("has_output", lt(&wanted, &outputs));
        let output = body.bind("output", min(&wanted, &sub(&outputs, &n(1))));
        let corners = walk(body, &output, &kept, &firsts);
        Ok(Frame {
            pass,
            sources,
            reduced,
            corners,
            elements,
            outputs,
            batches,
            extra,
            scalars,
            local,
            member,
            own,
            segment,
            output,
            has_output,
        })
    }

    pub(super) fn division(&self) -> &Division {
        &self.pass.division
    }

    pub(super) fn side(&self, k: usize) -> Option<Side<'a>> {
        self.pass.sides[k]
    }

    /// A constant of the type of positions.
    pub(super) fn n(&self, value: i64) -> Expr {
        number(&self.outputs, value)
    }

    /// Has `work` write what is done with the chunks of each of the thread's batches.
    pub(super) fn each_batch(
        &self,
        body: &mut Body,
        mut work: impl FnMut(&mut Body, &[Chunk]) -> Result<()>,
    ) -> Result<()> {
        let mut at = |body: &mut Body, batch: &Expr| {
            let chunks = self.chunks(body, batch);
            work(body, &chunks)
        };
        if self.division().batches == 1 {
            return at(body, &self.segment);
        }
        let first = mul(&self.segment, &self.batches);
        body.each(&first, &add(&first, &self.batches), at)
    }

    pub(super) fn chunks(&self, body: &mut Body, batch: &Expr) -> Vec<Chunk> {
        let Division { squad, chunk, turns, run, .. } = *self.division();
        let own = mul(&self.member, &self.n(run * chunk));
        let first = body.bind("first", add(&mul(batch, &self.n(squad * turns * chunk)), &own));
        let last = body.bind("last", sub(&self.elements, &self.n(chunk)));
        let at = |turn: i64| {
            let wanted = add(&first, &self.n((turn / run * run * squad + turn % run) * chunk));
            let is_inside = body.bind("is_inside", lt(&wanted, &self.elements));
            let place = body.bind("place", min(&wanted, &last));
            Chunk { is_inside, positions: walk(body, &place, &self.reduced, &self.corners) }
        };
        (0..turns).map(at).collect()
    }

    /// The position of each element of the chunk.
    pub(super) fn positions(&self, chunk: &Chunk, k: usize) -> Vec<Expr> {
        let step = &self.reduced[self.reduced.len() - 1].steps[k];
        (0..self.division().chunk)
            .map(|i| add(&chunk.positions[k], &mul(step, &self.n(i))))
            .collect()
    }

    pub(super) fn indices(&self, chunk: &Chunk) -> Vec<Expr> {
        self.positions(chunk, INDEX)
    }

    fn vector(&self, vectors: &Expr, chunk: &Chunk, k: usize) -> Expr {
        let shift = self.n(self.division().chunk.ilog2().into());
        vectors.at(&chunk.positions[k].binary(Binary::Shr, &shift).sure()).sure()
    }

    /// The places of the fields of a side that is states, or of one that is not vectors.
    fn places(&self, k: usize, position: &Expr) -> Vec<Expr> {
        let Source::Elements(arrays) = &self.sources[k] else { panic!("side {k} is not elements") };
        arrays.iter().map(|array| array.at(position).sure()).collect()
    }

    /// The places of this output's state for a segment.
    pub(super) fn state(&self, k: usize, segment: &Expr) -> Vec<Expr> {
        self.places(k, &add(&mul(segment, &self.outputs), &self.output))
    }

    /// The place of this output, in an array that has only the kept axes.
    pub(super) fn result(&self, k: usize) -> Vec<Expr> {
        self.places(k, &self.corners[k])
    }

    /// The fields of each element of the chunk. An array's element has one, converted.
    pub(super) fn load(&self, body: &mut Body, chunk: &Chunk, k: usize) -> Vec<Vec<Expr>> {
        let len = self.division().chunk as usize;
        let stored: Vec<Vec<Expr>> = match &self.sources[k] {
            Source::Scalar(value) => vec![vec![value.clone()]; len],
            Source::Vectors(vectors) => {
                let vector = body.bind("xs", self.vector(vectors, chunk, k));
                (0..len).map(|i| vec![vector.field(i).sure()]).collect()
            }
            _ => self.positions(chunk, k).iter().map(|it| self.places(k, it)).collect(),
        };
        let path = match self.side(k) {
            Some(Side::Array(view, conversions)) => [&[view.dtype()], conversions].concat(),
            _ => Vec::new(),
        };
        let mut convert =
            |x: Expr| body.bind("x", path.iter().fold(x, |x, &dtype| cast(&x, dtype)));
        stored.into_iter().map(|fields| fields.into_iter().map(&mut convert).collect()).collect()
    }

    /// Writes a side's elements of the chunk, if they exist.
    pub(super) fn store(
        &self,
        body: &mut Body,
        chunk: &Chunk,
        k: usize,
        values: &[Expr],
    ) -> Result<()> {
        body.when(&both(&self.has_output, &chunk.is_inside), |body| {
            if let (Source::Vectors(vectors), Some(Side::Array(view, _))) =
                (&self.sources[k], self.side(k))
            {
                let (place, dtype) = (self.vector(vectors, chunk, k), view.dtype());
                let stored = values.iter().map(|x| cast(&cast(x, dtype), in_a_vector(dtype)));
                body.set(&place, &Expr::make(&place.ty, 0, stored.collect())?);
            } else {
                for (position, value) in self.positions(chunk, k).iter().zip(values) {
                    body.set(&self.places(k, position)[0], value);
                }
            }
            Ok(())
        })
    }
}
