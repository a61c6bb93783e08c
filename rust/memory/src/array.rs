//! Arrays that Rust owns.

use crate::buffer::Buffer;
use crate::memory::{Claim, Memory};
use crate::site::Location;
use nx_array_core::error::OperandReport;
use nx_array_core::layout::count;
use nx_array_core::{Dtype, Layout, LayoutBuf, Result, Shape, View, invalid, require};
use std::sync::Arc;

/// What a refusal says of an array.
pub fn report(dtype: Dtype, shape: &[i64], memory: &Memory) -> OperandReport {
    let place = match memory.site().location {
        Location::Host => String::new(),
        gpu @ Location::Gpu(_) => format!(" on {gpu}"),
        file @ Location::File(_) => format!(" in {file}"),
    };
    let description = format!("{dtype} {}{place}", Shape(shape));
    OperandReport { description, death: memory.death().map(String::from) }
}

/// A dtype, a layout and a buffer that have passed [`Buffer::check`].
///
/// They are boxed, since an array is returned through many calls.
#[derive(Clone)]
pub struct Array(Box<(Dtype, LayoutBuf, Buffer)>);

impl Array {
    #[inline]
    pub fn new(dtype: Dtype, layout: LayoutBuf, buffer: Buffer) -> Result<Array> {
        buffer.check(dtype, &layout)?;
        Ok(Array(Box::new((dtype, layout, buffer))))
    }

    /// An array in C order, on the buffer that `allocate` gives for so many elements.
    #[inline(always)]
    pub fn contiguous(
        dtype: Dtype,
        shape: &[i64],
        allocate: impl FnOnce(i64) -> Result<Buffer>,
    ) -> Result<Array> {
        let buffer = allocate(count(shape)?)?;
        let mut parts = Box::write(Box::new_uninit(), (dtype, LayoutBuf::SCALAR, buffer));
        parts.1.set_contiguous(shape)?;
        parts.2.check(dtype, &parts.1)?;
        Ok(Array(parts))
    }

    #[inline]
    pub fn into_parts(self) -> Box<(Dtype, LayoutBuf, Buffer)> {
        self.0
    }

    #[inline]
    pub fn dtype(&self) -> Dtype {
        self.0.0
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.0.1
    }

    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.0.2
    }

    pub fn with_layout(&self, layout: LayoutBuf) -> Result<Array> {
        Array::new(self.dtype(), layout, self.buffer().clone())
    }

    /// The elements, for as long as `claim` on this array's memory lasts.
    #[inline]
    pub fn view<'a>(&'a self, claim: &'a Claim) -> View<'a> {
        assert!(Arc::ptr_eq(claim.memory(), self.buffer().memory()));
        // SAFETY: checked just above.
        unsafe { self.view_in(claim.memory()) }
    }

    /// Runs `visit` on the elements, under a claim.
    #[inline(always)]
    pub fn with_view<T>(&self, visit: impl FnOnce(View) -> Result<T>) -> Result<T> {
        /// Unlike a [`Claim`], it borrows the memory, which spares two atomic operations.
        struct Claimed<'a>(&'a Memory);
        impl Drop for Claimed<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: it is made after a claim, and outlasts the view.
                unsafe { self.0.release_raw() };
            }
        }
        self.buffer().memory().claim_raw().map_err(|answer| self.buffer().refusal(answer))?;
        let claimed = Claimed(self.buffer().memory());
        // SAFETY: the claim lasts until `visit` has returned.
        visit(unsafe { self.view_in(claimed.0) })
    }

    /// # Safety
    /// It is this array's memory, and stays claimed for `'a`.
    #[inline(always)]
    unsafe fn view_in<'a>(&'a self, memory: &'a Memory) -> View<'a> {
        let base = self.buffer().address() as *mut u8;
        // SAFETY: the array has passed `Buffer::check`, and the claim keeps its bytes.
        unsafe {
            View::of_layout(base, self.dtype(), self.layout(), self.buffer().is_writable())
                .in_memory(memory, self.buffer().location() == Location::Host)
        }
    }

    /// The same bits as another dtype. Narrowing appends an axis; widening consumes the last one.
    pub fn bitcast(&self, to: Dtype) -> Result<Array> {
        let (from, layout) = (self.dtype(), self.layout());
        let ratio = (from.bits().max(to.bits()) / from.bits().min(to.bits())) as i64;
        if from.bits() >= to.bits() {
            let axes = layout.axes().map(|(extent, stride)| (extent, stride * ratio));
            let parts = (ratio > 1).then_some((ratio, 1));
            let narrowed = LayoutBuf::of_axes(layout.offset() * ratio, axes.chain(parts))?;
            return Array::new(to, narrowed, self.buffer().clone());
        }
        require!(
            layout.shape().last() == Some(&ratio),
            "{from} to {to} needs a last axis of extent {ratio}, but the shape is {}",
            Shape(layout.shape())
        );
        let outer = layout.axes().take(layout.rank() - 1);
        let skipped_bits = layout.offset() % ratio * from.bits() as i64;
        let is_whole = layout.numel() == 0
            || (layout.strides().last() == Some(&1)
                && skipped_bits % 8 == 0
                && outer.clone().all(|(_, stride)| stride % ratio == 0));
        if !is_whole {
            return Err(invalid!("{from} with {layout} does not lie in whole {to}: copy it first"));
        }
        let axes = outer.map(|(extent, stride)| (extent, stride / ratio));
        let buffer =
            self.buffer().view(skipped_bits / 8, self.buffer().size() as i64 - skipped_bits / 8)?;
        Array::new(to, LayoutBuf::of_axes(layout.offset() / ratio, axes)?, buffer)
    }
}
