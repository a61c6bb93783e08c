//! Describing a product as a BLAS takes it.

use crate::built_in::{Arguments, Array, At, FORCES_WIDE_POSITIONS, Given};
use crate::gpu::Gpu;
use crate::scratch::Scratch;
use nx_array_core::axes::Dim;
use nx_array_core::{Dtype, Result};
use nx_array_device::{Command, Dense, DenseProduct, LISTED_ALIGNMENT};
use nx_array_kernel::body::{Body, add, mul};
use nx_array_memory::ledger::Touch;
use nx_array_ops::product::{LEFT, Matrix, OUT, Product, RIGHT};

/// With more calls than this, one launch of the plain kernel is likely to be faster.
const MOST_CALLS: usize = 256;

fn dense(matrix: Matrix, [rows, columns]: [usize; 2], step: i64) -> Option<Dense> {
    // The pitch, if each of so many lines is a run of `len`.
    let pitch = |(len, within): (usize, i64), (count, between): (usize, i64)| {
        let pitch = if count == 1 { len as i64 } else { between };
        ((len == 1 || within == 1) && pitch >= len as i64).then_some(pitch)
    };
    let (down, across, dtype) =
        ((rows, matrix.steps[0]), (columns, matrix.steps[1]), matrix.view.dtype());
    let (pitch, is_transposed) =
        pitch(down, across).map(|it| (it, false)).or_else(|| Some((pitch(across, down)?, true)))?;
    let address = matrix.view.base() as u64 + (matrix.first * dtype.width() as i64) as u64;
    (step >= 0).then_some(Dense {
        address,
        dtype,
        is_transposed,
        pitch: pitch.try_into().ok()?,
        step,
    })
}

/// Whether a BLAS takes the layout of a factor.
pub(super) fn takes(product: &Product, side: usize) -> bool {
    let &Product { rows, depth, columns, .. } = product;
    let size = if side == LEFT { [rows, depth] } else { [depth, columns] };
    let least_step = product.batch.iter().map(|axis| axis.steps[side]).min();
    dense(product.matrix(side), size, least_step.unwrap_or(0)).is_some()
}

/// The call for `count` products from the `item`th on, and which sides its output and its factors
/// are. `None` if the layouts do not suit.
fn call(
    product: &Product,
    item: usize,
    (count, steps): (i64, [i64; 5]),
) -> Option<(DenseProduct, [usize; 3])> {
    let (&Product { rows, depth, columns, .. }, matrices) = (product, product.item(item));
    // A BLAS wants its output in columns. One in rows is the transpose of the reversed product.
    [false, true].into_iter().find_map(|is_reversed| {
        let (sides @ [_, left, right], [rows, columns]) = match is_reversed {
            true => ([OUT, RIGHT, LEFT], [columns, rows]),
            false => ([OUT, LEFT, RIGHT], [rows, columns]),
        };
        let own = |side: usize, size| {
            let matrix = matrices[side].map(|it| if is_reversed { it.transposed() } else { it });
            dense(matrix?, size, steps[side])
        };
        let out = own(OUT, [rows, columns]).filter(|it| !it.is_transposed)?;
        let (left, right) = (own(left, [rows, depth])?, own(right, [depth, columns])?);
        let [Ok(rows), Ok(depth), Ok(columns), Ok(count)] =
            [rows, depth, columns, count as usize].map(i32::try_from)
        else {
            return None;
        };
        Some((DenseProduct { out, left, right, rows, depth, columns, count, table: None }, sides))
    })
}

pub(super) enum Calls {
    /// One for each index of the batch axes but the longest.
    Strided(Vec<DenseProduct>),
    /// One, with a table of addresses to fill. The batch axes have their steps in bytes.
    Listed(DenseProduct, Vec<Dim>),
}

impl Calls {
    pub(super) fn of(product: &Product) -> Option<Calls> {
        let mut batch = product.batch.clone();
        let longest = (0..batch.len()).max_by_key(|&k| batch[k].extent).map(|k| batch.remove(k));
        let along = longest.map_or((1, [0; 5]), |axis| (axis.extent, axis.steps));
        let outer = Product { batch, ..*product };
        let strided = || {
            let items = (outer.count() <= MOST_CALLS).then(|| 0..outer.count())?;
            let calls = items.map(|item| Some(call(&outer, item, along)?.0));
            calls.collect::<Option<_>>().map(Calls::Strided)
        };
        match outer.count() {
            1 => strided().or_else(|| Calls::listed(product)),
            _ => Calls::listed(product).or_else(strided),
        }
    }

    fn listed(product: &Product) -> Option<Calls> {
        let (call, sides) = call(product, 0, (product.count() as i64, [0; 5]))?;
        let width = |side: usize| product.matrix(side).view.dtype().width() as i64;
        let dims: Vec<Dim> = (product.batch.iter())
            .map(|axis| Dim::new(axis.extent, sides.map(|side| axis.steps[side] * width(side))))
            .collect();
        let starts = [call.out, call.left, call.right].map(|it| it.address as i64);
        let mut moves = dims.iter().flat_map(|dim| dim.steps).chain(starts);
        moves.all(|bytes| bytes % LISTED_ALIGNMENT == 0).then(|| Calls::Listed(call, dims.clone()))
    }
}

impl Gpu {
    fn table_of_addresses(&'static self, call: &DenseProduct, dims: &[Dim]) -> Result<Scratch> {
        let table = Scratch::new(self, Dtype::Int64, &[3, call.count.into()])?;
        let arguments = Arguments {
            name: "list_matrices",
            arrays: &[Array::written(table.view())],
            dims,
            firsts: &[call.out, call.left, call.right].map(|it| it.address as i64),
            // The positions here are addresses.
            numbers: &[FORCES_WIDE_POSITIONS],
            ..Default::default()
        };
        let list = |given: &Given, _: &mut Body, at: At| {
            Body::nested(|body| {
                for (address, k) in at.positions.iter().zip(0..) {
                    let place = add(&at.before, &mul(&given.n(k), &given.count));
                    body.set(&given.arrays[0].at(&place)?, address);
                }
                Ok(())
            })
        };
        // SAFETY: the table has three entries for each index of the axes.
        unsafe { self.each_index(arguments, 1, &list) }.map(|()| table)
    }

    pub(super) fn multiply_densely(&'static self, product: &Product, calls: Calls) -> Result<()> {
        let mut touches = [OUT, LEFT, RIGHT].map(|it| Touch::of(&product.matrix(it).view)).to_vec();
        let (calls, _table) = match calls {
            Calls::Strided(calls) => (calls, None),
            Calls::Listed(call, dims) => {
                let table = self.table_of_addresses(&call, &dims)?;
                touches.push(Touch::of(&table.view()));
                (
                    vec![DenseProduct { table: Some(table.view().base() as u64), ..call }],
                    Some(table),
                )
            }
        };
        // SAFETY: each call has only the views' elements, and the table.
        calls.iter().try_for_each(|call| unsafe {
            self.submit_to_main(Command::Multiply(call), &touches, super::is_long(product))
        })
    }
}
