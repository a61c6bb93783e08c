//! Matrix products.
//!
//! There are three schedules. `packed` is for when arithmetic is the limit, `thin` for a few rows,
//! when reading the right matrix is, and `interleaved` for many small products. The shapes and the
//! layouts choose between them, and fix the order of each sum. Threads and instruction sets only
//! decide who computes which sums.

mod decode;
mod dequantise;
mod interleaved;
mod interleaved_loop;
mod microkernel;
mod packed;
mod register;
mod staging;
mod thin;
mod thin_loops;
mod tiles;
mod upcoming;

use nx_array_core::{Dtype, Result};
use nx_array_loops::Context;
use nx_array_ops::product::Product;

pub fn matmul(context: &Context, product: Product) -> Result<()> {
    let is_float = matches!(product.typing.computed, Dtype::Float32 | Dtype::Float64);
    let has_a_short_side = product.rows.min(product.columns) <= thin::MOST_ROWS;
    let product = if has_a_short_side { product.with_fewer_rows() } else { product };
    if interleaved::suits(&product) {
        return interleaved::multiply(context, product);
    }
    match thin::form(&product).filter(|_| is_float) {
        Some(form) => thin::multiply(context, &product, form),
        None => packed::multiply(context, product),
    }
}
