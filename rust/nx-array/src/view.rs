//! Views of claimed operands.

use crate::elements::Elements;
use crate::threads::{context, parallel_for};
use crate::{Answer, Any, Dtype, Element, ElementOrAny, Error, Result};
use nx_array_core::abi::OpaqueDescriptor;
use nx_array_core::view::{load, store};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, RangeBounds};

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

/// An [`In`] that is no output. A kernel that is called in place answers
/// [`Answer::Overlapping`] before its body runs.
///
/// Take one wherever your own loops read an element after they may have written another:
///
/// ```no_run
/// use nx_array::{Apart, Out};
///
/// nx_array::kernel! {
///     fn my_reverse(y: Out<f32>, x: Apart<f32>) {
///         (0..x.numel()).for_each(|i| y.set([i], x.get([x.numel() - 1 - i])));
///         Ok(())
///     }
/// }
/// # fn main() {}
/// ```
pub struct Apart<'c, T>(In<'c, T>);

impl<'c, T> Deref for Apart<'c, T> {
    type Target = In<'c, T>;

    #[inline(always)]
    fn deref(&self) -> &In<'c, T> {
        &self.0
    }
}

/// For the views of a [`claim`](crate::claim()).
impl<'c, T> TryFrom<In<'c, T>> for Apart<'c, T> {
    type Error = Error;

    fn try_from(input: In<'c, T>) -> Result<Self> {
        if input.0.is_alias { Err(Answer::Overlapping.into()) } else { Ok(Apart(input)) }
    }
}

impl<T: ElementOrAny> Access for Apart<'_, T> {
    type For<'c> = Apart<'c, T>;
    const DTYPE: Option<Dtype> = T::REQUIRED;
    const WRITTEN: bool = false;
    const APART: bool = true;

    unsafe fn of(operand: &OpaqueDescriptor) -> Apart<'_, T> {
        // SAFETY: the caller's promise.
        Apart(unsafe { In::<T>::of(operand) })
    }
}

fn signed(numbers: &[usize]) -> Vec<i64> {
    numbers.iter().map(|&n| i64::try_from(n).unwrap_or(i64::MAX)).collect()
}

impl<T> Clone for In<'_, T> {
    fn clone(&self) -> Self {
        In(self.0.clone(), PhantomData)
    }
}

/// [`In`], [`Apart`] or [`Out`], whatever its lifetime.
#[doc(hidden)]
pub trait Access {
    type For<'c>;
    const DTYPE: Option<Dtype>;
    const WRITTEN: bool;
    const APART: bool = false;

    /// # Safety
    /// The operand was admitted with these constants, and has no other view.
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

        impl<'c, T> $view<'c, T> {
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

            /// Copies the elements into a slice, in C order.
            ///
            /// # Errors
            /// [`Answer::ShapeMismatch`] if it has another number of them.
            pub fn copy_to_slice(&self, slice: &mut [T]) -> Result<()> {
                // SAFETY: the slice is of this dtype's type, and may be written.
                unsafe { self.0.exchange((slice.as_mut_ptr().cast(), slice.len()), false) }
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

    /// The part whose index on `axis` is `i`, without that axis.
    ///
    /// # Panics
    /// If there is no such axis, or `i` is past its end.
    #[track_caller]
    pub fn index(&self, axis: usize, i: usize) -> In<'c, T> {
        let given = signed(&[axis, i]);
        In(self.0.moved(|layout| layout.index(given[0], given[1])), PhantomData)
    }

    /// The view whose axis `k` is this one's `axes[k]`.
    ///
    /// # Panics
    /// If `axes` does not have each axis once.
    #[track_caller]
    pub fn permute(&self, axes: impl AsRef<[usize]>) -> In<'c, T> {
        In(self.0.moved(|layout| layout.permute(&signed(axes.as_ref()))), PhantomData)
    }

    /// The view of that shape, by NumPy's rule.
    ///
    /// # Errors
    /// [`Answer::ShapeMismatch`] if this one does not broadcast to it, or no array has that shape.
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Result<In<'c, T>> {
        self.0.broadcast(&signed(shape.as_ref())).map(|all| In(all, PhantomData))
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

    /// As [`In::index`]. This view is free again once the part has dropped.
    #[track_caller]
    pub fn index(&mut self, axis: usize, i: usize) -> Out<'_, T> {
        let given = signed(&[axis, i]);
        Out(self.0.moved(|layout| layout.index(given[0], given[1])), PhantomData)
    }

    /// As [`In::permute`].
    #[track_caller]
    pub fn permute(self, axes: impl AsRef<[usize]>) -> Out<'c, T> {
        Out(self.0.moved(|layout| layout.permute(&signed(axes.as_ref()))), PhantomData)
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
    /// use nx_array::{Apart, In, Out};
    ///
    /// nx_array::kernel! {
    ///     fn my_gather(y: Out<f32>, table: Apart<f32>, indices: In<i64>) {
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

    /// Stores a slice's elements, in C order.
    ///
    /// # Errors
    /// [`Answer::ShapeMismatch`] if it has another number of them.
    pub fn copy_from_slice(&self, slice: &[T]) -> Result<()> {
        // SAFETY: the slice is of this dtype's type, and an `Out` was admitted as written.
        unsafe { self.0.exchange((slice.as_ptr().cast_mut().cast(), slice.len()), true) }
    }

    /// As [`In::as_ptr`], for writing. An [`In`] may be this very array, and an [`Apart`] is not.
    pub fn as_mut_ptr(&self) -> *mut T {
        self.0.first()
    }
}
