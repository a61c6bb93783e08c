//! Where a view's elements are, whatever their type.

use crate::threads::context;
use crate::{Answer, Dtype, Element, Error, Result};
use nx_array_core::abi::OpaqueDescriptor;
use nx_array_core::layout::count;
use nx_array_core::moves::broadcasts_to;
use nx_array_core::overlap::{Budget, Footprint};
use nx_array_core::{Layout, LayoutBuf, View};
use std::borrow::Cow;
use std::ops::{Bound, RangeBounds};

/// Elements that stay valid for `'c`.
#[derive(Clone)]
pub struct Elements<'c> {
    pub(crate) base: *mut u8,
    pub(crate) dtype: Dtype,
    offset: i64,
    pub(crate) shape: Cow<'c, [i64]>,
    pub(crate) strides: Cow<'c, [i64]>,
    /// Whether this is an input that the door found identical to an output, or a part of one.
    pub(crate) is_alias: bool,
}

// SAFETY: the claim keeps the bytes on any thread, and they are only accessed by value.
unsafe impl Send for Elements<'_> {}
// SAFETY: as above.
unsafe impl Sync for Elements<'_> {}

impl<'c> Elements<'c> {
    /// # Safety
    /// The operand was admitted.
    pub(crate) unsafe fn of(operand: &'c OpaqueDescriptor) -> Elements<'c> {
        let public = &operand.public;
        // SAFETY: the caller's promise.
        let (shape, strides) = unsafe { public.dims() };
        let dtype = Dtype::from_code(public.dtype.into()).expect("unknown dtypes are declined");
        let (base, offset, is_alias) = (public.base, public.offset, public.alias != 0);
        Elements { base, dtype, offset, shape: shape.into(), strides: strides.into(), is_alias }
    }

    /// Where the elements are. Addresses are scaled to give each sub-byte element a byte, so that
    /// two in the same byte do not count as overlapping.
    fn footprint(&self) -> Footprint<'_> {
        let bits = 8 * self.dtype.width();
        let origin = self.base.addr() as u64 * (bits / self.dtype.bits()) as u64;
        Footprint { origin, bits, offset: self.offset, shape: &self.shape, strides: &self.strides }
    }

    /// Whether a loop that writes `output` may overwrite one of these elements before it reads it
    /// at another index. The door ruled that out for whole operands, but they may have been sliced.
    pub(crate) fn clashes_with(&self, output: &Elements) -> bool {
        if !self.is_alias || self.dtype.bits() != output.dtype.bits() || output.shape.contains(&0) {
            return false;
        }
        let (read, written) = (self.footprint(), output.footprint());
        !read.is_identical(&written) && read.may_overlap(&written, &mut Budget::for_a_pair())
    }

    #[inline(always)]
    pub(crate) fn position(&self, index: &[usize]) -> Option<i64> {
        if index.len() != self.shape.len() {
            return None;
        }
        let axes = self.shape[..index.len()].iter().zip(&self.strides[..index.len()]);
        index.iter().zip(axes).try_fold(self.offset, |position, (&i, (&extent, &stride))| {
            (i < extent as usize).then(|| position + i as i64 * stride)
        })
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn checked_position(&self, index: &[usize]) -> i64 {
        #[cold]
        #[track_caller]
        fn out_of_bounds(index: Vec<usize>, shape: &[i64]) -> ! {
            panic!("index {index:?} is out of bounds for shape {shape:?}")
        }
        // Not in a closure, which would take the caller's place in the message.
        match self.position(index) {
            Some(position) => position,
            None => out_of_bounds(index.to_vec(), &self.shape),
        }
    }

    #[track_caller]
    pub(crate) fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Elements<'c> {
        assert!(axis < self.shape.len(), "shape {:?} has no axis {axis}", self.shape);
        let extent = self.shape[axis] as usize;
        let edge = |bound: Bound<&usize>, default, included, excluded| match bound {
            Bound::Included(i) => i.saturating_add(included),
            Bound::Excluded(i) => i.saturating_add(excluded),
            Bound::Unbounded => default,
        };
        let (start, end) =
            (edge(range.start_bound(), 0, 0, 1), edge(range.end_bound(), extent, 1, 0));
        assert!(
            start <= end && end <= extent,
            "{start}..{end} leaves axis {axis} of shape {:?}",
            self.shape
        );
        let mut part = self.clone();
        part.shape.to_mut()[axis] = (end - start) as i64;
        part.offset += if start < end { start as i64 * self.strides[axis] } else { 0 };
        part
    }

    /// # Panics
    /// With the error of `movement`, which must reach no new element.
    #[track_caller]
    pub(crate) fn moved(
        &self,
        movement: impl FnOnce(&Layout) -> nx_array_core::Result<LayoutBuf>,
    ) -> Elements<'c> {
        let own = LayoutBuf::new(self.offset, &self.shape, &self.strides);
        match own.and_then(|own| movement(&own)) {
            Ok(layout) => Elements {
                offset: layout.offset(),
                shape: layout.shape().to_vec().into(),
                strides: layout.strides().to_vec().into(),
                ..*self
            },
            Err(why) => panic!("{why}"),
        }
    }

    pub(crate) fn broadcast(&self, shape: &[i64]) -> Result<Elements<'c>> {
        match count(shape).is_ok() && broadcasts_to(&self.shape, shape) {
            true => Ok(self.moved(|layout| layout.broadcast(shape))),
            false => Err(Answer::ShapeMismatch.into()),
        }
    }

    /// Copies to or from so many elements in C order, each in a byte or more.
    ///
    /// # Safety
    /// They are valid, and have this dtype's type. The side that is written is writable.
    pub(crate) unsafe fn exchange(
        &self,
        (data, len): (*mut u8, usize),
        stores: bool,
    ) -> Result<()> {
        let layout = LayoutBuf::contiguous(&self.shape).expect("a view's shape");
        if layout.numel() as usize != len {
            return Err(Answer::ShapeMismatch.into());
        }
        let dtype = if self.dtype.is_packed() { Dtype::Uint8 } else { self.dtype };
        // SAFETY: the caller's promise.
        let (own, other) =
            unsafe { (self.view(stores), View::of_layout(data, dtype, &layout, !stores)) };
        let (dst, src) = if stores { (own, other) } else { (other, own) };
        context().copy(dst, src).map_err(|_| Error::OutOfMemory)
    }

    /// # Safety
    /// `writable` only for an operand that was admitted as written.
    pub(crate) unsafe fn view(&self, writable: bool) -> View<'_> {
        // SAFETY: these are an admitted operand's elements, or some of them.
        unsafe {
            View::new(self.base, self.dtype, self.offset, (&self.shape, &self.strides), writable)
        }
    }

    pub(crate) fn first<T: Element>(&self) -> *mut T {
        const { assert!(!T::DTYPE.is_packed(), "an element narrower than a byte has no address") };
        self.base.cast::<T>().wrapping_offset(self.offset as isize)
    }
}
