//! Views of claimed operands.

use crate::threads::{context, parallel_for};
use crate::{Answer, Any, Dtype, Element, ElementOrAny, Result};
use nx_array_core::View;
use nx_array_core::abi::OpaqueDescriptor;
use nx_array_core::overlap::{Budget, Footprint};
use nx_array_core::view::{load, store};
use std::borrow::Cow;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

/// Elements that stay valid for `'c`.
#[derive(Clone)]
pub(crate) struct Elements<'c> {
    pub base: *mut u8,
    dtype: Dtype,
    offset: i64,
    shape: Cow<'c, [i64]>,
    strides: &'c [i64],
    /// Whether this is an input that the door found identical to an output, or a part of one.
    is_alias: bool,
}

// SAFETY: the claim keeps the bytes on any thread, and they are only accessed by value.
unsafe impl Send for Elements<'_> {}
// SAFETY: as above.
unsafe impl Sync for Elements<'_> {}

impl<'c> Elements<'c> {
    /// # Safety
    /// The operand was admitted.
    unsafe fn of(operand: &'c OpaqueDescriptor) -> Elements<'c> {
        let public = &operand.public;
        // SAFETY: the caller's promise.
        let (shape, strides) = unsafe { public.dims() };
        let dtype = Dtype::from_code(public.dtype.into()).expect("unknown dtypes are declined");
        let (base, offset, is_alias) = (public.base, public.offset, public.alias != 0);
        Elements { base, dtype, offset, shape: shape.into(), strides, is_alias }
    }

    /// Where the elements are. Addresses are scaled to give each sub-byte element a byte, so that
    /// two in the same byte do not count as overlapping.
    fn footprint(&self) -> Footprint<'_> {
        let bits = 8 * self.dtype.width();
        let origin = self.base.addr() as u64 * (bits / self.dtype.bits()) as u64;
        Footprint { origin, bits, offset: self.offset, shape: &self.shape, strides: self.strides }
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
        self.position(index).unwrap_or_else(|| out_of_bounds(index.to_vec(), &self.shape))
    }

    #[track_caller]
    fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Elements<'c> {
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

    /// # Safety
    /// `writable` only for an operand that was admitted as written.
    pub(crate) unsafe fn view(&self, writable: bool) -> View<'_> {
        // SAFETY: these are an admitted operand's elements, or some of them.
        unsafe {
            View::new(self.base, self.dtype, self.offset, (&self.shape, self.strides), writable)
        }
    }

    fn first<T: Element>(&self) -> *mut T {
        const { assert!(!T::DTYPE.is_packed(), "an element narrower than a byte has no address") };
        self.base.cast::<T>().wrapping_offset(self.offset as isize)
    }
}

/// An operand that the kernel reads. It has no way to write:
///
/// ```compile_fail,E0599
/// fn clear(x: nx_array::In<f32>) {
///     x.set([0], 0.0);
/// }
/// ```
pub struct In<'c, T>(pub(crate) Elements<'c>, PhantomData<fn() -> T>);

/// An operand that the kernel writes. No two of its indices are one element.
///
/// Like a `Cell`, it writes through `&self`, so threads cannot share one. They split it instead.
///
/// ```compile_fail,E0277
/// fn race(y: nx_array::Out<f32>) {
///     nx_array::parallel_for(2, |_| y.set([0], 1.0));
/// }
/// ```
pub struct Out<'c, T>(pub(crate) Elements<'c>, PhantomData<Cell<fn() -> T>>);

impl<T> Clone for In<'_, T> {
    fn clone(&self) -> Self {
        In(self.0.clone(), PhantomData)
    }
}

/// [`In`] or [`Out`], whatever its lifetime.
#[doc(hidden)]
pub trait Access {
    type For<'c>;
    const DTYPE: Option<Dtype>;
    const WRITTEN: bool;

    /// # Safety
    /// The operand was admitted with these two constants, and has no other view.
    unsafe fn of(operand: &OpaqueDescriptor) -> Self::For<'_>;
}

macro_rules! views {
    ($($view:ident $written:literal),*) => {$(
        impl<T: ElementOrAny> Access for $view<'_, T> {
            type For<'c> = $view<'c, T>;
            const DTYPE: Option<Dtype> = T::REQUIRED;
            const WRITTEN: bool = $written;

            unsafe fn of(operand: &OpaqueDescriptor) -> $view<'_, T> {
                // SAFETY: the caller's promise.
                $view(unsafe { Elements::of(operand) }, PhantomData)
            }
        }

        impl<T> $view<'_, T> {
            /// The format of the elements.
            pub fn dtype(&self) -> Dtype {
                self.0.dtype
            }

            /// The extent of each axis.
            #[inline]
            pub fn shape(&self) -> &[usize] {
                let shape = &self.0.shape;
                // SAFETY: extents are not negative, and the two types have one layout.
                unsafe { std::slice::from_raw_parts(shape.as_ptr().cast(), shape.len()) }
            }

            /// The step along each axis, in elements. It may be negative or 0.
            #[inline]
            pub fn strides(&self) -> &[isize] {
                let strides = &self.0.strides;
                // SAFETY: the two types have one layout.
                unsafe { std::slice::from_raw_parts(strides.as_ptr().cast(), strides.len()) }
            }

            /// The number of elements.
            pub fn numel(&self) -> usize {
                self.shape().iter().product()
            }
        }

        impl<'c> $view<'c, Any> {
            /// The same view, with its element type.
            ///
            /// # Errors
            /// [`Answer::WrongDtype`] if that is not `T`.
            pub fn typed<T: Element>(self) -> Result<$view<'c, T>> {
                match self.0.dtype == T::DTYPE {
                    true => Ok($view(self.0, PhantomData)),
                    false => Err(Answer::WrongDtype.into()),
                }
            }
        }

        impl<T: Element> $view<'_, T> {
            /// The element at an index such as `[i, j]`.
            ///
            /// # Panics
            /// If the index is out of bounds, or of another rank.
            #[inline(always)]
            #[track_caller]
            pub fn get(&self, index: impl AsRef<[usize]>) -> T {
                // SAFETY: the position is one of the claimed elements'.
                unsafe { load(self.0.base, self.0.checked_position(index.as_ref())) }
            }

            /// [`get`](Self::get), or `None` where that would panic.
            #[inline(always)]
            pub fn try_get(&self, index: impl AsRef<[usize]>) -> Option<T> {
                let position = self.0.position(index.as_ref())?;
                // SAFETY: the position is one of the claimed elements'.
                Some(unsafe { load(self.0.base, position) })
            }
        }
    )*};
}

views!(In false, Out true);

impl<'c, T> In<'c, T> {
    /// The part whose index on `axis` is in `range`.
    ///
    /// # Panics
    /// If there is no such axis, or the range leaves it.
    #[track_caller]
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> In<'c, T> {
        In(self.0.slice(axis, range), PhantomData)
    }
}

impl<T: Element> In<'_, T> {
    /// The element whose index is all zeros, good while the claim lasts. [`strides`](Self::strides)
    /// lead to the others. It does not compile for elements narrower than a byte.
    pub fn as_ptr(&self) -> *const T {
        self.0.first()
    }
}

impl<'c, T> Out<'c, T> {
    /// The part whose index on `axis` is in `range`.
    ///
    /// # Panics
    /// If there is no such axis, or the range leaves it.
    #[track_caller]
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Out<'c, T> {
        Out(self.0.slice(axis, range), PhantomData)
    }

    /// The parts before `mid` and from it on, along `axis`. Each may go to a thread.
    ///
    /// # Panics
    /// If there is no such axis, or `mid` is past its end.
    #[track_caller]
    pub fn split_at(self, axis: usize, mid: usize) -> (Out<'c, T>, Out<'c, T>) {
        (Out(self.0.slice(axis, ..mid), PhantomData), Out(self.0.slice(axis, mid..), PhantomData))
    }

    /// Splits axis 0 into bands, and runs `kernel(first_row, band)` on each, on several threads if
    /// the array is large. The number of bands depends on the number of threads.
    ///
    /// ```no_run
    /// use nx_array::{In, Out};
    ///
    /// nx_array::kernel! {
    ///     fn my_gather(y: Out<f32>, table: In<f32>, indices: In<i64>) {
    ///         if y.shape().len() != 1 || y.shape() != indices.shape() {
    ///             return Err(nx_array::Answer::ShapeMismatch.into());
    ///         }
    ///         y.par_rows(|first, band| {
    ///             for i in 0..band.shape()[0] {
    ///                 band.set([i], table.get([indices.get([first + i]) as usize]));
    ///             }
    ///         });
    ///         Ok(())
    ///     }
    /// }
    /// # fn main() {}
    /// ```
    ///
    /// # Panics
    /// At rank 0, or if `kernel` does.
    #[track_caller]
    pub fn par_rows(&self, kernel: impl Fn(usize, Out<'_, T>) + Sync) {
        let rows = *self.shape().first().expect("an array of rank 0 has no rows");
        // A loop of `get` and `set` is slower than a copy, so threads pay sooner.
        let band = rows.div_ceil(context().tasks_for(self.numel().saturating_mul(32))).max(1);
        let elements = &self.0;
        parallel_for(rows.div_ceil(band), |k| {
            let first = k * band;
            kernel(first, Out(elements.slice(0, first..rows.min(first + band)), PhantomData));
        });
    }
}

impl<T: Element> Out<'_, T> {
    /// Stores an element at an index such as `[i, j]`.
    ///
    /// # Panics
    /// If the index is out of bounds, or of another rank.
    #[inline(always)]
    #[track_caller]
    pub fn set(&self, index: impl AsRef<[usize]>, value: T) {
        // SAFETY: the position is one of the claimed, writable elements'.
        unsafe { store(self.0.base, self.0.checked_position(index.as_ref()), value) }
    }

    /// As [`In::as_ptr`], for writing. An input may be this very array: compare their pointers
    /// before calling a routine that forbids that.
    pub fn as_mut_ptr(&self) -> *mut T {
        self.0.first()
    }
}
