//! A product's arguments, and reading its matrices inside a kernel.

use super::words;
use crate::built_in::{Array, Given};
use crate::parameters::take_digit;
use nx_array_core::{Dtype, Result};
use nx_array_kernel::body::{Body, Sure, add, cast, div, min, mul, number, shr};
use nx_array_kernel::formula::Formula;
use nx_array_kernel::ir::Expr;
use nx_array_ops::Op;
use nx_array_ops::product::{Matrix, OUT, Product, RIGHT, SCALES, ZERO_POINTS};

/// For each matrix, the neighbouring elements that one instruction loads.
pub(super) type Loads = [i64; 5];

/// The arrays, and the numbers that [`Operands::new`] reads. A kernel's own may follow them.
pub(super) fn arguments<'a>(product: &Product<'a>, loads: Loads) -> (Vec<Array<'a>>, Vec<i64>) {
    let sides = || (0..5).filter_map(|side| Some((side, product.matrices[side]?)));
    let mut numbers = [product.rows, product.depth, product.columns].map(|n| n as i64).to_vec();
    numbers.extend(product.batch.iter().map(|axis| axis.extent));
    for (side, matrix) in sides() {
        numbers.extend([matrix.first].into_iter().chain(matrix.steps).chain(matrix.blocks));
        numbers.extend(product.batch.iter().flat_map(|axis| [axis.steps[side], axis.blocks[side]]));
    }
    let array = |(side, Matrix { view, .. }): (usize, Matrix<'a>)| match loads[side] as usize {
        _ if side == OUT => Array::written(view),
        1 => Array::read(view),
        len if words::decodes(view.dtype()) => {
            Array::read(view).in_vectors(Dtype::Int32, len * view.dtype().bits() / 32)
        }
        len => Array::read(view).in_vectors(view.dtype(), len),
    };
    (sides().map(array).collect(), numbers)
}

/// Whatever the code depends on, besides the arguments' types.
pub(super) fn variant(product: &Product) -> Vec<i64> {
    // The type of a load of words does not tell their elements' dtype.
    let dtypes = product.matrices.map(|it| it.map_or(-1, |it| it.view.dtype() as i64));
    let blocks = product.matrices[SCALES..].iter().flatten().flat_map(|it| it.blocks);
    let blocks = blocks.map(|block| usual(block).unwrap_or(0));
    dtypes.into_iter().chain(blocks).chain([product.batch.len() as i64]).collect()
}

/// The extent of a block, if it is worth code of its own. Dividing by a variable is slow.
fn usual(block: i64) -> Option<i64> {
    (block <= 256 && block.count_ones() == 1).then_some(block)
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
    loads: Loads,
    pub rows: Expr,
    pub depth: Expr,
    pub columns: Expr,
    matrices: [Option<Located>; 5],
}

impl<'a> Operands<'a> {
    /// `item` is how many products come before it.
    pub(super) fn new(
        product: &'a Product,
        loads: Loads,
        given: &Given,
        body: &mut Body,
        item: &Expr,
    ) -> Self {
        let ([rows, depth, columns], others) = given.numbers.split_first_chunk().expect("extents");
        let (extents, own) = others.split_at(product.batch.len());
        let (mut indices, mut rest) = (Vec::new(), item.clone());
        for extent in extents.iter().rev() {
            indices.insert(0, take_digit(body, "index", &mut rest, extent));
        }
        let (mut arrays, mut numbers) = (given.arrays.iter().cloned(), own.iter().cloned());
        let mut next = || numbers.next().expect("as `arguments` gave them");
        let matrices = std::array::from_fn(|side| {
            let own = product.matrices[side]?.blocks;
            let (mut first, steps, blocks) = (next(), [next(), next()], [next(), next()]);
            let blocks = [0, 1].map(|k| usual(own[k]).map_or(blocks[k].clone(), |it| given.n(it)));
            for index in &indices {
                let (step, block) = (next(), next());
                let entry = if side < SCALES { index.clone() } else { div(index, &block) };
                first = add(&first, &mul(&entry, &step));
            }
            Some(Located { array: arrays.next()?, first: body.bind("first", first), steps, blocks })
        });
        let [rows, depth, columns] = [rows, depth, columns].map(Expr::clone);
        Operands { product, loads, rows, depth, columns, matrices }
    }

    /// The array, and the position of an element in it.
    fn locate(&self, side: usize, at: [&Expr; 2]) -> (&Expr, Expr) {
        let Located { array, first, steps, blocks } =
            self.matrices[side].as_ref().expect("a matrix");
        let moved = |k: usize| {
            mul(&if side < SCALES { at[k].clone() } else { div(at[k], &blocks[k]) }, &steps[k])
        };
        (array, add(&add(first, &moved(0)), &moved(1)))
    }

    pub(super) fn place(&self, side: usize, at: [&Expr; 2]) -> Expr {
        let (array, position) = self.locate(side, at);
        array.at(&position).sure()
    }

    fn converted(&self, body: &mut Body, stored: Expr) -> Expr {
        let path = self.product.typing.conversions(stored.ty.dtype().expect("a scalar"));
        body.bind("x", path.fold(stored, |x, dtype| cast(&x, dtype)))
    }

    /// So many elements from `at` on along an axis, in the computed dtype but not dequantised. If
    /// the matrix has wide loads, they are whole loads.
    pub(super) fn run(
        &self,
        body: &mut Body,
        side: usize,
        at: [&Expr; 2],
        (axis, len): (usize, i64),
    ) -> Result<Vec<Expr>> {
        let (each, mut all) = (self.loads[side], Vec::new());
        let n = |value: i64| number(at[0], value);
        if each == 1 {
            for k in 0..len {
                let (mut own, moved) = (at, add(at[axis], &n(k)));
                own[axis] = &moved;
                all.push(self.converted(body, self.place(side, own)));
            }
            return Ok(all);
        }
        let (dtype, (array, position)) =
            (self.product.matrix(side).view.dtype(), self.locate(side, at));
        let first = body.bind("first", shr(&position, &n(each.ilog2().into())));
        let zero = cast(&min(&self.rows, &n(0)), Dtype::Int32);
        for k in 0..len / each {
            for member in body.bind_members(&array.at(&add(&first, &n(k)))?)? {
                match words::decodes(dtype) {
                    true => all.extend(words::decode(body, dtype, &member, &zero)?),
                    false => all.push(self.converted(body, member)),
                }
            }
        }
        Ok(all)
    }

    fn apply(&self, op: Op, inputs: [&Expr; 2]) -> Result<Expr> {
        let (typing, formula): (_, Formula) = op.at(self.product.typing.computed)?;
        Ok(cast(
            &formula.of(&inputs.map(|it| cast(it, typing.stored)))?,
            self.product.typing.computed,
        ))
    }

    /// An element in the computed dtype. One of the right matrix is dequantised.
    pub(super) fn value(&self, body: &mut Body, side: usize, at: [&Expr; 2]) -> Result<Expr> {
        let mut value = self.converted(body, self.place(side, at));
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
