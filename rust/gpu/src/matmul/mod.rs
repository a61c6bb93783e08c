//! Matrix products: by the device's own library where that takes them, and otherwise by one of our
//! two kernels.

mod dense;
mod operands;
mod plain;
mod thin;
mod thin_plan;
mod words;

use crate::gpu::Gpu;
use crate::scratch::Scratch;
use nx_array_core::Result;
use nx_array_ops::product::{LEFT, OUT, Product, RIGHT};

fn multiplications(product: &Product) -> usize {
    let sizes = [product.count(), product.rows, product.depth, product.columns];
    sizes.into_iter().fold(1, usize::saturating_mul)
}

/// Whether it takes more than some microseconds.
fn is_long(product: &Product) -> bool {
    multiplications(product) > 1 << 28
}

/// Whether the thin kernel would take longer than a copy and the library do.
fn is_worth_a_copy(product: &Product) -> bool {
    product.rows.min(product.columns) > thin_plan::MOST_ROWS && multiplications(product) > 1 << 24
}

impl Gpu {
    pub fn matmul(&'static self, product: Product) -> Result<()> {
        let views @ [out, left, right] = [OUT, LEFT, RIGHT].map(|side| product.matrix(side).view);
        assert!(out.is_writable() && views.iter().all(|view| !view.is_on_host()));
        let is_dense = !product.is_quantised() && left.dtype() == right.dtype();
        let has_library = || self.retrying(|| self.device.multiplies(left.dtype(), out.dtype()));
        match is_dense.then(|| dense::Calls::of(&product)) {
            Some(Some(calls)) if has_library()? => self.multiply_densely(&product, calls),
            Some(None) if is_worth_a_copy(&product) && has_library()? => {
                self.multiply_copies(product)
            }
            _ if thin_plan::suits(&product) => self.multiply_thinly(product.with_fewer_rows()),
            Some(None) if has_library()? => self.multiply_copies(product),
            _ => self.multiply_plainly(product),
        }
    }

    /// Copying the factors that a BLAS cannot take costs far less than the plain kernel does.
    fn multiply_copies(&'static self, product: Product) -> Result<()> {
        let copy = |side| {
            let view = product.matrix(side).view;
            // The copy of a broadcast could be far larger than its memory.
            let mut axes = view.shape().iter().zip(view.strides());
            if dense::takes(&product, side) || axes.any(|(&len, &step)| len > 1 && step == 0) {
                return Ok(None);
            }
            let copy = Scratch::new(self, view.dtype(), view.shape())?;
            self.copy(copy.view(), view).map(|()| Some(copy))
        };
        let copies = [(LEFT, copy(LEFT)?), (RIGHT, copy(RIGHT)?)];
        let factors = (copies.each_ref())
            .map(|(side, copy)| copy.as_ref().map_or(product.matrix(*side).view, Scratch::view));
        let product = Product::new(product.matrix(OUT).view, factors, [None; 2]);
        match dense::Calls::of(&product) {
            Some(calls) => self.multiply_densely(&product, calls),
            None if thin_plan::suits(&product) => self.multiply_thinly(product.with_fewer_rows()),
            None => self.multiply_plainly(product),
        }
    }
}
