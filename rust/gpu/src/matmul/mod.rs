//! Matrix products: by the device's own library where that takes them, and otherwise by one of our
//! two kernels.

mod dense;
mod nibbles;
mod operands;
mod plain;
mod thin;
mod thin_plan;

use crate::gpu::Gpu;
use nx_array_core::Result;
use nx_array_device::{Command, Queue};
use nx_array_memory::ledger::Touch;
use nx_array_ops::product::{LEFT, OUT, Product, RIGHT};

impl Gpu {
    pub fn matmul(&'static self, product: Product) -> Result<()> {
        let views @ [out, left, right] = [OUT, LEFT, RIGHT].map(|side| product.matrix(side).view);
        assert!(out.is_writable() && views.iter().all(|view| !view.is_on_host()));
        let is_dense = !product.is_quantised() && left.dtype() == right.dtype();
        let calls = match is_dense.then(|| dense::calls(&product)).flatten() {
            Some(calls)
                if self.retrying(|| self.device.multiplies(left.dtype(), out.dtype()))? =>
            {
                calls
            }
            _ if thin_plan::suits(&product) => {
                return self.multiply_thinly(product.with_fewer_rows());
            }
            _ => return self.multiply_plainly(product),
        };
        let touches = views.each_ref().map(Touch::of);
        // SAFETY: each call has only the views' elements.
        calls.iter().try_for_each(|call| unsafe {
            self.submit(Queue::MAIN, Command::Multiply(call), &touches)
        })
    }
}
