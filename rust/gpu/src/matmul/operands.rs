//! A product's arguments, and reading its matrices inside a kernel.

use crate::built_in::{Array, Given};
use nx_array_core::{Dtype, Result};
use nx_array_kernel::body::{Body, Sure, add, cast, div, mul, rem};
use nx_array_kernel::formula::Formula;
use nx_array_kernel::ir::Expr;
use nx_array_ops::Op;
use nx_array_ops::product::{Matrix, OUT, Product, RIGHT, SCALES, ZERO_POINTS};

/// The arrays, and the numbers that [`Operands::new`] reads.
pub(super) fn arguments<'a>(product: &Product<'a>) -> (Vec<Array<'a>>, Vec<i64>) {
    let sides = || (0..5).filter_map(|side| Some((side, product.matrices[side]?)));
    let mut numbers = [product.rows, product.depth, product.columns].map(|n| n as i64).to_vec();
    for (side, matrix) in sides() {
        numbers.extend([matrix.first].into_iter().chain(matrix.steps).chain(matrix.blocks));
        numbers.extend(product.batch.iter().flat_map(|axis| [axis.steps[side], axis.blocks[side]]));
    }
    numbers.extend(product.batch.iter().map(|axis| axis.extent));
    let array = |(side, matrix): (usize, Matrix<'a>)| {
        if side == OUT { Array::written(matrix.view) } else { Array::read(matrix.view) }
    };
    (sides().map(array).collect(), numbers)
}

/// Whatever the code depends on, besides the arguments' types.
pub(super) fn variant(product: &Product) -> Vec<i64> {
    let has = product.matrices.map(|it| i64::from(it.is_some()));
    vec![product.batch.len() as i64, has[SCALES], has[ZERO_POINTS]]
}

struct Located {
    array: Expr,
    first: Expr,
    steps: [Expr; 2],
    blocks: [Expr; 2],
}

/// The matrices of one product of the batch.
pub(super) struct Operands<'a> {
    product: &'a Product<'a>,
    pub rows: Expr,
    pub depth: Expr,
    pub columns: Expr,
    matrices: [Option<Located>; 5],
}

impl<'a> Operands<'a> {
    /// `item` is how many products come before it.
    pub(super) fn new(product: &'a Product, given: &Given, body: &mut Body, item: &Expr) -> Self {
        let (own, extents) = given.numbers.split_at(given.numbers.len() - product.batch.len());
        let (mut indices, mut rest) = (Vec::new(), item.clone());
        for extent in extents.iter().rev() {
            indices.insert(0, body.bind("index", rem(&rest, extent)));
            rest = body.bind("rest", div(&rest, extent));
        }
        let (mut arrays, mut numbers) = (given.arrays.iter().cloned(), own.iter().cloned());
        let mut next = || numbers.next().expect("as `arguments` gave them");
        let (rows, depth, columns) = (next(), next(), next());
        let matrices = std::array::from_fn(|side| {
            product.matrices[side]?;
            let (mut first, steps, blocks) = (next(), [next(), next()], [next(), next()]);
            for index in &indices {
                let (step, block) = (next(), next());
                let entry = if side < SCALES { index.clone() } else { div(index, &block) };
                first = add(&first, &mul(&entry, &step));
            }
            Some(Located { array: arrays.next()?, first: body.bind("first", first), steps, blocks })
        });
        Operands { product, rows, depth, columns, matrices }
    }

    pub(super) fn place(&self, side: usize, at: [&Expr; 2]) -> Expr {
        let Located { array, first, steps, blocks } =
            self.matrices[side].as_ref().expect("a matrix");
        let moved = |k: usize| {
            mul(&if side < SCALES { at[k].clone() } else { div(at[k], &blocks[k]) }, &steps[k])
        };
        array.at(&add(&add(first, &moved(0)), &moved(1))).sure()
    }

    pub(super) fn apply(&self, op: Op, inputs: [&Expr; 2]) -> Result<Expr> {
        let (typing, formula): (_, Formula) = op.at(self.product.typing.computed)?;
        Ok(cast(
            &formula.of(&inputs.map(|it| cast(it, typing.stored)))?,
            self.product.typing.computed,
        ))
    }

    /// An element in the computed dtype. One of the right matrix is dequantised.
    pub(super) fn value(&self, body: &mut Body, side: usize, at: [&Expr; 2]) -> Result<Expr> {
        let stored = self.place(side, at);
        let path = self.product.typing.conversions(stored.ty.dtype().expect("a scalar"));
        let mut value = body.bind("x", path.into_iter().fold(stored, |x, dtype| cast(&x, dtype)));
        for (kind, op) in [(ZERO_POINTS, Op::sub), (SCALES, Op::mul)] {
            if side == RIGHT && self.matrices[kind].is_some() {
                let entry = self.value(body, kind, at)?;
                value = body.bind("x", self.apply(op, [&value, &entry])?);
            }
        }
        Ok(value)
    }

    /// `sum + a b`.
    pub(super) fn plus_product(&self, sum: &Expr, a: &Expr, b: &Expr) -> Result<Expr> {
        match self.product.typing.computed {
            Dtype::Float32 | Dtype::Float64 => {
                Expr::intrinsic("fma", vec![a.clone(), b.clone(), sum.clone()])
            }
            _ => self.apply(Op::add, [sum, &self.apply(Op::mul, [a, b])?]),
        }
    }
}
