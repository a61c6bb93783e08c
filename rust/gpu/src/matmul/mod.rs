//! Matrix products: by the device's own library where that takes them, and otherwise by one of our
//! two kernels.

mod dense;
mod operands;
mod plain;
mod thin;
mod thin_plan;
mod words;

use crate::gpu::Gpu;
use nx_array_core::Result;
use nx_array_ops::product::{LEFT, OUT, Product, RIGHT};

/// Whether it has more multiplications than take some microseconds.
fn is_long(product: &Product) -> bool {
    let sizes = [product.count(), product.rows, product.depth, product.columns];
    sizes.into_iter().fold(1, usize::saturating_mul) > 1 << 28
}

impl Gpu {
    pub fn matmul(&'static self, product: Product) -> Result<()> {
        let views @ [out, left, right] = [OUT, LEFT, RIGHT].map(|side| product.matrix(side).view);
        assert!(out.is_writable() && views.iter().all(|view| !view.is_on_host()));
        let is_dense = !product.is_quantised() && left.dtype() == right.dtype();
        match is_dense.then(|| dense::Calls::of(&product)).flatten() {
            Some(calls)
                if self.retrying(|| self.device.multiplies(left.dtype(), out.dtype()))? =>
            {
                self.multiply_densely(&product, calls)
            }
            _ if thin_plan::suits(&product) => self.multiply_thinly(product.with_fewer_rows()),
            _ => self.multiply_plainly(product),
        }
    }
}
