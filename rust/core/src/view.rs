//! Elements that a kernel may touch.

use crate::element::Scalar;
use crate::layout::{is_c_order, reach};
use crate::{Dtype, Layout, MAX_RANK, subbyte};
use std::any::Any;
use std::ops::Range;

/// Strided elements whose bytes stay valid for `'a`. Others may write them meanwhile, so they are
/// only ever read and written by value, through raw pointers.
#[derive(Clone, Copy)]
pub struct View<'a> {
    base: *mut u8,
    dtype: Dtype,
    writable: bool,
    is_on_host: bool,
    offset: i64,
    shape: &'a [i64],
    strides: &'a [i64],
    /// The claimed `Memory` that the elements are in. It is `Any` because `nx_array_memory` depends
    /// on this crate.
    memory: Option<&'a (dyn Any + Sync)>,
}

// SAFETY: a race on elements gives unspecified values and nothing worse.
unsafe impl Send for View<'_> {}
// SAFETY: as above.
unsafe impl Sync for View<'_> {}

impl<'a> View<'a> {
    /// # Safety
    /// The dimensions pass [`crate::LayoutBuf::new`]. For `'a`, each element that they reach from
    /// `base` is valid to read, and to write if `writable`.
    #[inline]
    pub unsafe fn new(
        base: *mut u8,
        dtype: Dtype,
        offset: i64,
        (shape, strides): (&'a [i64], &'a [i64]),
        writable: bool,
    ) -> View<'a> {
        View { base, dtype, writable, is_on_host: true, offset, shape, strides, memory: None }
    }

    /// # Safety
    /// As for [`View::new`].
    #[inline]
    pub unsafe fn of_layout(
        base: *mut u8,
        dtype: Dtype,
        layout: &'a Layout,
        writable: bool,
    ) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            View::new(base, dtype, layout.offset(), (layout.shape(), layout.strides()), writable)
        }
    }

    pub fn of_bytes(bytes: &'a [u8], dtype: Dtype, layout: &'a Layout) -> View<'a> {
        assert!(dtype.bytes(layout.span().1) <= bytes.len());
        // SAFETY: checked just above, and the view is not writable.
        unsafe { View::of_layout(bytes.as_ptr().cast_mut(), dtype, layout, false) }
    }

    pub fn of_bytes_mut(bytes: &'a mut [u8], dtype: Dtype, layout: &'a Layout) -> View<'a> {
        assert!(dtype.bytes(layout.span().1) <= bytes.len());
        // SAFETY: checked just above.
        unsafe { View::of_layout(bytes.as_mut_ptr(), dtype, layout, true) }
    }

    /// Names the memory that the elements are in. Off the host, `base` is a GPU's address or a file
    /// offset, and must not be dereferenced.
    ///
    /// # Safety
    /// The elements are where `is_on_host` says, in `memory`, which stays claimed for `'a`.
    #[inline]
    pub unsafe fn in_memory(self, memory: &'a (dyn Any + Sync), is_on_host: bool) -> View<'a> {
        View { memory: Some(memory), is_on_host, ..self }
    }

    /// Other elements from the same base.
    ///
    /// # Safety
    /// Each is one of this view's, and the dimensions pass [`crate::LayoutBuf::new`].
    #[inline]
    pub unsafe fn with_dims<'b>(
        &self,
        offset: i64,
        shape: &'b [i64],
        strides: &'b [i64],
    ) -> View<'b>
    where
        'a: 'b,
    {
        View { offset, shape, strides, ..*self }
    }

    /// The same elements, from a base that is just below them and as aligned as before. A GPU is
    /// much faster with positions that fit 32 bits.
    pub fn rebased(self) -> View<'a> {
        let (below, _) = reach(self.shape.iter().copied().zip(self.strides.iter().copied()));
        let skipped = (self.offset - below).max(0) / 4096 * 4096;
        let base = self.base.wrapping_add(self.dtype.bytes(skipped));
        View { base, offset: self.offset - skipped, ..self }
    }

    /// Calls `f` on the part of it that has those coordinates along `axis`.
    pub fn with_part<R>(&self, axis: usize, range: Range<i64>, f: impl FnOnce(View) -> R) -> R {
        assert!(0 <= range.start && range.start <= range.end && range.end <= self.shape[axis]);
        let mut shape = [0; MAX_RANK];
        let shape = &mut shape[..self.shape.len()];
        shape.copy_from_slice(self.shape);
        shape[axis] = range.end - range.start;
        let skipped = if shape.contains(&0) { 0 } else { range.start * self.strides[axis] };
        f(View { offset: self.offset + skipped, shape, ..*self })
    }

    /// The same elements as another dtype of the same width, and no stricter alignment.
    #[inline]
    pub fn as_dtype(self, dtype: Dtype) -> View<'a> {
        assert!(dtype.bits() == self.dtype.bits() && dtype.alignment() <= self.dtype.alignment());
        View { dtype, ..self }
    }

    /// The same elements as [`Dtype::as_bits`].
    #[inline]
    pub fn as_bits(self) -> View<'a> {
        self.as_dtype(self.dtype.as_bits())
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    #[inline]
    pub fn offset(&self) -> i64 {
        self.offset
    }

    #[inline]
    pub fn shape(&self) -> &'a [i64] {
        self.shape
    }

    #[inline]
    pub fn strides(&self) -> &'a [i64] {
        self.strides
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    #[inline]
    pub fn numel(&self) -> i64 {
        self.shape.iter().product()
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        is_c_order(self.shape, self.strides) || self.numel() == 0
    }

    /// The address of its first element, in bits.
    #[inline]
    pub fn first_bit(&self) -> i128 {
        self.base() as i128 * 8 + i128::from(self.offset()) * self.dtype().bits() as i128
    }

    /// The highest position plus one, or 0 if it has no element.
    pub fn span_end(&self) -> i64 {
        let axes = self.shape.iter().copied().zip(self.strides.iter().copied());
        if self.numel() == 0 { 0 } else { self.offset + reach(axes).1 + 1 }
    }

    pub fn layout(&self) -> crate::LayoutBuf {
        crate::LayoutBuf::new(self.offset, self.shape, self.strides).expect("a view's promise")
    }

    /// The positions of its elements, in C order.
    pub fn positions(&self) -> impl Iterator<Item = i64> + 'a {
        self.positions_from(0)
    }

    /// [`View::positions`], without the first so many.
    pub fn positions_from(&self, skipped: i64) -> impl Iterator<Item = i64> + 'a {
        let (shape, strides) = (self.shape(), self.strides());
        let (mut index, mut next, mut rest) = (vec![0; shape.len()], self.offset(), skipped);
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] > 0) {
            (index[axis], rest) = (rest % shape[axis], rest / shape[axis]);
            next += index[axis] * strides[axis];
        }
        (skipped..self.numel()).map(move |_| {
            let position = next;
            for axis in (0..shape.len()).rev() {
                index[axis] += 1;
                next += strides[axis];
                if index[axis] < shape[axis] {
                    break;
                }
                next -= strides[axis] * std::mem::take(&mut index[axis]);
            }
            position
        })
    }

    /// The stride along an axis of a loop of `rank` axes that this view broadcasts to.
    #[inline]
    pub fn broadcast_stride(&self, axis: usize, rank: usize) -> i64 {
        match (axis + self.shape.len()).checked_sub(rank) {
            Some(own) if self.shape[own] != 1 => self.strides[own],
            _ => 0,
        }
    }

    #[inline]
    pub fn is_on_host(&self) -> bool {
        self.is_on_host
    }

    /// What [`View::in_memory`] was given.
    #[inline]
    pub fn memory(&self) -> Option<&'a (dyn Any + Sync)> {
        self.memory
    }
}

/// Reads element `position`.
///
/// # Safety
/// That element is valid host memory.
#[inline(always)]
pub unsafe fn load<T: Scalar>(base: *const u8, position: i64) -> T {
    // SAFETY: the caller's promise. Volatile, so that the compiler cannot load twice and see two
    // values when another thread writes.
    unsafe {
        if T::DTYPE.is_packed() {
            bytemuck::pod_read_unaligned(&[subbyte::load(base, T::DTYPE.bits(), position)])
        } else {
            base.cast::<T>().offset(position as isize).read_volatile()
        }
    }
}

/// Writes element `position`.
///
/// # Safety
/// That element is valid, writable host memory.
#[inline(always)]
pub unsafe fn store<T: Scalar>(base: *mut u8, position: i64, value: T) {
    // SAFETY: the caller's promise.
    unsafe {
        if T::DTYPE.is_packed() {
            let code = subbyte::code(T::DTYPE.bits(), bytemuck::bytes_of(&value)[0]);
            subbyte::store(base, T::DTYPE.bits(), position, code);
        } else {
            base.cast::<T>().offset(position as isize).write(value);
        }
    }
}
