//! Describing a product as a BLAS takes it.

use nx_array_device::{Dense, DenseProduct};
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

/// One call for each index of the batch axes but the longest. `None` if the layouts do not suit.
pub(super) fn calls(product: &Product) -> Option<Vec<DenseProduct>> {
    let (&Product { rows, depth, columns, .. }, mut batch) = (product, product.batch.clone());
    let longest = (0..batch.len()).max_by_key(|&k| batch[k].extent).map(|k| batch.remove(k));
    let (count, steps) = longest.map_or((1, [0; 5]), |axis| (axis.extent, axis.steps));
    let outer = Product { batch, ..*product };
    let call = |item: usize| {
        let matrices = outer.item(item);
        // A BLAS wants its output in columns. One in rows is the transpose of the reversed product.
        [false, true].into_iter().find_map(|is_reversed| {
            let ([left, right], [rows, columns]) = match is_reversed {
                true => ([RIGHT, LEFT], [columns, rows]),
                false => ([LEFT, RIGHT], [rows, columns]),
            };
            let own = |side: usize, size| {
                dense(
                    matrices[side].map(|it| if is_reversed { it.transposed() } else { it })?,
                    size,
                    steps[side],
                )
            };
            let out = own(OUT, [rows, columns]).filter(|it| !it.is_transposed)?;
            let (left, right) = (own(left, [rows, depth])?, own(right, [depth, columns])?);
            let [rows, depth, columns, count] =
                [rows, depth, columns, count as usize].map(|n| n.try_into().ok());
            Some(DenseProduct {
                out,
                left,
                right,
                rows: rows?,
                depth: depth?,
                columns: columns?,
                count: count?,
            })
        })
    };
    (outer.count() <= MOST_CALLS).then_some(())?;
    (0..outer.count()).map(call).collect()
}
