//! Arrays that last for one operation.

use crate::block::Block;
use crate::gpu::{Gpu, private_view};
use nx_array_core::{Dtype, LayoutBuf, Result, View};

/// It may be dropped while kernels on it are pending, as any block may.
pub(crate) struct Scratch {
    block: Block,
    dtype: Dtype,
    layout: LayoutBuf,
}

impl Scratch {
    pub(crate) fn new(gpu: &'static Gpu, dtype: Dtype, shape: &[i64]) -> Result<Scratch> {
        Scratch::of_layout(gpu, dtype, LayoutBuf::contiguous(shape)?)
    }

    /// One whose finest axis is `axis`.
    pub(crate) fn along(
        gpu: &'static Gpu,
        dtype: Dtype,
        shape: &[i64],
        axis: usize,
    ) -> Result<Scratch> {
        let (mut strides, mut stride) = (vec![1; shape.len()], shape[axis]);
        for k in (0..shape.len()).rev().filter(|&k| k != axis) {
            (strides[k], stride) = (stride, stride * shape[k]);
        }
        Scratch::of_layout(gpu, dtype, LayoutBuf::new(0, shape, &strides)?)
    }

    fn of_layout(gpu: &'static Gpu, dtype: Dtype, layout: LayoutBuf) -> Result<Scratch> {
        Ok(Scratch { block: gpu.block(dtype.bytes(layout.span().1))?, dtype, layout })
    }

    pub(crate) fn view(&self) -> View<'_> {
        let base = self.block.address as *mut u8;
        // SAFETY: the block is on the GPU, and holds the layout's span.
        unsafe { private_view(base, self.dtype, &self.layout) }
    }

    /// Waits for the pending kernels, and reads its last element, which is an `i64`.
    pub(crate) fn last(&self, gpu: &Gpu) -> Result<i64> {
        assert!(self.dtype == Dtype::Int64 && self.layout.numel() > 0);
        let (mut last, from) = (0i64, self.block.address + 8 * (self.layout.numel() as u64 - 1));
        let to = (&raw mut last).expose_provenance() as u64;
        // SAFETY: both sides are an `i64`.
        unsafe { gpu.fetch(to, from, 8) }?;
        Ok(last)
    }
}

impl Gpu {
    /// Calls `f` on the input or, if that is a host scalar, on a copy that is on this GPU.
    pub fn with_resident<R>(
        &'static self,
        input: View,
        f: impl FnOnce(View) -> Result<R>,
    ) -> Result<R> {
        if !input.is_on_host() {
            return f(input);
        }
        let copy = Scratch::new(self, input.dtype(), &[])?;
        self.copy(copy.view(), input)?;
        f(copy.view())
    }
}
