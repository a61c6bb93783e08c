//! The three ways to walk an elementwise kernel's operands. Operand 0 is the output.

use super::bundle::Bundle;
use super::generator::{Compute, Generator};
use super::tiles::Tile;
use crate::hardware::GROUP;
use crate::parameters::{Parameters, first_index, walk};
use nx_array_core::{Dtype, Result};
use nx_array_kernel::Program;
use nx_array_kernel::body::{Body, Sure, add, cast, le, lt, min, mul, number, sub};
use nx_array_kernel::ir::{Expr, I32, I64, Type, Var};

/// Each operand is one aligned vector of `len` neighbours at a time, or one element if its bit is
/// in `constant`.
#[derive(Clone, Copy)]
pub(crate) struct Vectors {
    pub len: i64,
    pub constant: u32,
}

impl Vectors {
    /// Single elements, at any steps.
    pub(crate) const NONE: Vectors = Vectors { len: 1, constant: !0 };

    pub(crate) fn is_constant(self, k: usize) -> bool {
        self.constant >> k & 1 == 1
    }

    /// How many a thread of a strided walk takes. Loading them all first hides the latency.
    pub(crate) fn turns(self) -> i64 {
        if self.len == 1 { 4 } else { 2 }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Walk {
    /// There is one axis. Its extent need not be whole vectors.
    Run(Vectors),
    /// Positions and steps count vectors, where an operand has those.
    Strided { rank: usize, is_wide: bool, vectors: Vectors },
    /// Some inputs are read along the second last axis, and transposed in shared memory.
    Tiles { rank: usize, is_wide: bool, tile: Tile },
}

impl Walk {
    pub(crate) fn key(self) -> [i64; 6] {
        match self {
            Walk::Run(Vectors { len, constant }) => [0, 0, 0, len, constant.into(), 0],
            Walk::Strided { rank, is_wide, vectors: Vectors { len, constant } } => {
                [1, rank as i64, is_wide.into(), len, constant.into(), 0]
            }
            Walk::Tiles { rank, is_wide, tile } => {
                [2, rank as i64, is_wide.into(), tile.side, tile.staged.into(), tile.margin]
            }
        }
    }
}

/// The words are the scalars, then each operand's array, then the walk's own.
pub(crate) fn program(
    chosen: Walk,
    dtypes: &[Dtype],
    scalars: &[Type],
    compute: &Compute,
) -> Result<Program> {
    let mut parameters = Parameters::default();
    let scalars =
        scalars.iter().map(|ty| parameters.declare(Var::named("scalar", ty.clone()))).collect();
    let arrays = dtypes
        .iter()
        .enumerate()
        .map(|(k, &dtype)| parameters.array(Type::Scalar(dtype), k == 0))
        .collect();
    let (mut generator, mut body) =
        (Generator { parameters, dtypes, arrays, scalars, compute }, Body::default());
    let index = |is_wide| if is_wide { I64 } else { I32 };
    match chosen {
        Walk::Run(vectors) => generator.run(&mut body, vectors)?,
        Walk::Strided { rank, is_wide, vectors } => {
            generator.strided(&mut body, rank, &index(is_wide), vectors)?
        }
        Walk::Tiles { rank, is_wide, tile } => {
            generator.tiles(&mut body, rank, &index(is_wide), tile)?
        }
    }
    generator.parameters.program("elementwise", body)
}

impl Generator<'_> {
    /// Each operand as the walk reads it. With vectors, the words have each array again.
    fn arrays_of(&mut self, vectors: Vectors) -> Result<Vec<Expr>> {
        let mut arrays = self.arrays.clone();
        for (k, &dtype) in self.dtypes.iter().enumerate().filter(|_| vectors.len > 1) {
            let ty = Bundle { dtype, len: vectors.len as usize }.ty()?;
            let declared = self.parameters.array(ty, k == 0);
            if !vectors.is_constant(k) {
                arrays[k] = declared;
            }
        }
        Ok(arrays)
    }

    /// Stores the results of what was loaded from [`Generator::arrays_of`] in a place of the first.
    fn store_all(
        &self,
        body: &mut Body,
        how: Vectors,
        place: &Expr,
        loaded: &[Expr],
    ) -> Result<()> {
        if how.len == 1 {
            body.set(place, &(self.compute)(loaded, &self.scalars)?);
            return Ok(());
        }
        let bundle = |k: usize| Bundle { dtype: self.dtypes[k], len: how.len as usize };
        let nth = |nth: usize| {
            let value = |(x, k): (&Expr, usize)| match how.is_constant(k) {
                true => Ok(x.clone()),
                false => bundle(k).element(x, nth),
            };
            let values = loaded.iter().zip(1..).map(value).collect::<Result<Vec<_>>>()?;
            Ok(body.bind("y", cast(&(self.compute)(&values, &self.scalars)?, self.dtypes[0])))
        };
        let results = (0..how.len as usize).map(nth).collect::<Result<_>>()?;
        let stored = bundle(0).of(body, &place.ty, results)?;
        body.set(place, &stored);
        Ok(())
    }

    /// Its words: each array again, and the number of elements.
    fn run(&mut self, body: &mut Body, vectors @ Vectors { len, .. }: Vectors) -> Result<()> {
        let arrays = self.arrays_of(vectors)?;
        let count = self.parameters.value("count", &I64);
        let (inputs, is_constant) = (1..self.dtypes.len(), |k: usize| vectors.is_constant(k));
        let thread = body.bind("thread", first_index(&I64, 1));
        let first = body.bind("first", mul(&thread, &number(&count, len)));
        let zero = number(&count, 0);
        let whole = Body::nested(|body| {
            let at = |k: usize| arrays[k].at(if is_constant(k) { &zero } else { &thread }).sure();
            let loaded: Vec<Expr> = inputs.clone().map(|k| body.bind("x", at(k))).collect();
            self.store_all(body, vectors, &arrays[0].at(&thread)?, &loaded)
        })?;
        let rest = Body::nested(|body| {
            body.each(&first, &count, |body, i| {
                let values: Vec<Expr> = inputs
                    .clone()
                    .map(|k| self.load(body, k, if is_constant(k) { &zero } else { i }))
                    .collect();
                self.store(body, i, &values)
            })
        })?;
        body.run(le(&add(&first, &number(&count, len)), &count).select(&whole, &rest)?);
        Ok(())
    }

    /// Its words: each operand's first position, the axes, and the number of elements.
    fn strided(&mut self, body: &mut Body, rank: usize, ty: &Type, vectors: Vectors) -> Result<()> {
        let arrays = self.arrays_of(vectors)?;
        let firsts = self.parameters.values("first", ty, self.dtypes.len());
        let (axes, count) =
            (self.parameters.axes(ty, rank, self.dtypes.len()), self.parameters.value("count", ty));
        let start = first_index(ty, vectors.turns());
        let mut loaded = Vec::new();
        for turn in 0..vectors.turns() {
            let index = body.bind("index", add(&start, &number(&count, turn * GROUP)));
            // A thread past the end loads the last element, so that no branch comes between loads.
            let inside = body.bind("inside", min(&index, &sub(&count, &number(&count, 1))));
            let positions = walk(body, &inside, &axes, &firsts);
            let load = |k: usize| body.bind("x", arrays[k].at(&positions[k]).sure());
            let values: Vec<Expr> = (1..positions.len()).map(load).collect();
            loaded.push((index, positions, values));
        }
        loaded.iter().try_for_each(|(index, positions, values)| {
            let place = arrays[0].at(&positions[0])?;
            body.when(&lt(index, &count), |body| self.store_all(body, vectors, &place, values))
        })
    }
}
