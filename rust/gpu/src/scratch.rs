//! Arrays that last for one operation.

use crate::block::Block;
use crate::gpu::Gpu;
use nx_array_core::{Dtype, LayoutBuf, Result, View};
use nx_array_device::Queue;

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
        unsafe { View::of_layout(base, self.dtype, &self.layout, true).in_memory(&(), false) }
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
    /// Whether the kernels of `ask` store anything but 0 in the `Int64` that it is given. That is
    /// in the host's memory, so it costs no command to clear it or to fetch it. It waits for them.
    pub(crate) fn answer(&self, ask: impl FnOnce(View) -> Result<()>) -> Result<bool> {
        let (idle, layout) = (self.idle_answers.lock().pop(), LayoutBuf::contiguous(&[])?);
        let fresh = || self.device.allocate_staging(8).map(<*mut u8>::expose_provenance);
        let address = idle.map_or_else(fresh, Ok)?;
        let word = std::ptr::with_exposed_provenance_mut::<i64>(address);
        // SAFETY: it is a word of staging memory. Only these kernels have it, until they have run.
        let answer = unsafe {
            word.write_volatile(0);
            let view = View::of_layout(word.cast(), Dtype::Int64, &layout, true);
            let asked = ask(view.in_memory(&(), false));
            self.device.finish(Queue::MAIN)?;
            asked.map(|()| word.read_volatile() != 0)
        };
        self.idle_answers.lock().push(address);
        answer
    }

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
