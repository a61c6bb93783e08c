//! The kernel for any product. A group computes a square of outputs, from slices of both matrices
//! that it keeps in threadgroup memory.

use super::operands::{Operands, arguments, variant};
use crate::built_in::{Arguments, Given};
use crate::gpu::Gpu;
use crate::hardware::GROUP;
use nx_array_core::Result;
use nx_array_kernel::body::{
    Body, add, both, cast, choose, div, lt, min, mul, only_when, position, rem, sub,
};
use nx_array_kernel::ir::{Expr, Position, Type};
use nx_array_ops::product::{LEFT, OUT, Product, RIGHT};

/// The threads along a side of the square, and the depth of a slice.
const THREADS: i64 = GROUP.isqrt();
/// Each has so many rows, and as many columns.
const EACH: i64 = 4;
pub(super) const SIDE: i64 = THREADS * EACH;

fn kernel(
    product: &Product,
    is_along_depth: [bool; 2],
    given: &Given,
    body: &mut Body,
) -> Result<()> {
    let (n, dtype) = (|value| given.n(value), product.typing.computed);
    // Odd, so that threads which store across it reach different banks, if there is room for that.
    let pitch = SIDE + i64::from(dtype.width() < 16);
    let squares = |extent: &Expr| add(&div(&sub(extent, &n(1)), &n(SIDE)), &n(1));
    let (down, across) = (squares(&given.numbers[0]), squares(&given.numbers[2]));
    let band = body.bind("band", div(&given.group(), &across));
    let operands = Operands::new(product, [1; 5], given, body, &div(&band, &down));
    let corner = [rem(&band, &down), rem(&given.group(), &across)]
        .map(|it| body.bind("corner", mul(&it, &n(SIDE))));
    let local = position(Position::Local, &given.count.ty);
    let own = [div(&local, &n(THREADS)), rem(&local, &n(THREADS))].map(|it| body.bind("own", it));
    let zero = cast(&Expr::i32(0), dtype);
    let slices = [0, 1].map(|_| body.shared("slice", Type::Scalar(dtype), THREADS * pitch));
    let sums: Vec<Expr> = (0..EACH * EACH).map(|_| body.mutable("sum", zero.clone())).collect();
    let (extents, depth) = ([&operands.rows, &operands.columns], &operands.depth);
    let spread = |first: &Expr, k: i64| add(first, &n(k * THREADS));

    body.each(&n(0), &add(&div(&sub(depth, &n(1)), &n(THREADS)), &n(1)), |body, slice| {
        for (axis, side) in [LEFT, RIGHT].into_iter().enumerate() {
            // Neighbouring threads read neighbouring elements.
            let [line, term] =
                if is_along_depth[axis] { [&own[0], &own[1]] } else { [&own[1], &own[0]] };
            let wanted = body.bind("k", add(&mul(slice, &n(THREADS)), term));
            let k = body.bind("k", min(&wanted, &sub(depth, &n(1))));
            for line in (0..EACH).map(|k| spread(line, k)) {
                let i = body.bind("i", min(&add(&corner[axis], &line), &sub(extents[axis], &n(1))));
                let value =
                    operands.value(body, side, if side == LEFT { [&i, &k] } else { [&k, &i] })?;
                let place = slices[axis].at(&add(&mul(term, &n(pitch)), &line))?;
                body.set(&place, &choose(&lt(&wanted, depth), &value, &zero));
            }
        }
        body.run(Expr::barrier());
        body.each(&n(0), &n(THREADS), |body, term| {
            let mut read = |axis: usize| -> Result<Vec<Expr>> {
                let first = add(&mul(term, &n(pitch)), &own[axis]);
                (0..EACH)
                    .map(|k| Ok(body.bind("x", slices[axis].at(&spread(&first, k))?)))
                    .collect()
            };
            let (left, right) = (read(0)?, read(1)?);
            for (sum, (a, b)) in
                sums.iter().zip(left.iter().flat_map(|a| right.iter().map(move |b| (a, b))))
            {
                body.set(sum, &operands.plus_product(sum, a, b)?);
            }
            Ok(())
        })?;
        body.run(Expr::barrier());
        Ok(())
    })?;
    for (sum, k) in sums.iter().zip(0..) {
        let [row, column] = [(0, k / EACH), (1, k % EACH)]
            .map(|(axis, k)| spread(&add(&corner[axis], &own[axis]), k));
        let store = operands.place(OUT, [&row, &column]).assign(sum)?;
        body.run(only_when(&both(&lt(&row, extents[0]), &lt(&column, extents[1])), &store)?);
    }
    Ok(())
}

impl Gpu {
    pub(super) fn multiply_plainly(&'static self, product: Product) -> Result<()> {
        let is_along_depth =
            [product.matrix(LEFT).lies_in_rows(), !product.matrix(RIGHT).lies_in_rows()];
        let (mut variant, (arrays, numbers)) = (variant(&product), arguments(&product, [1; 5]));
        variant.extend(is_along_depth.map(i64::from));
        let arguments = Arguments {
            name: "matmul",
            variant: &variant,
            arrays: &arrays,
            numbers: &numbers,
            is_long: super::is_long(&product),
            ..Default::default()
        };
        let squares = |extent: usize| extent.div_ceil(SIDE as usize);
        let groups = product.count() * squares(product.rows) * squares(product.columns);
        // SAFETY: each row, column and term is clamped or tested against its extent.
        unsafe {
            self.launch_groups(arguments, groups as i64, &|given, body| {
                kernel(&product, is_along_depth, given, body)
            })
        }
    }
}
