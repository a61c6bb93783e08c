//! Atomic operations on an output's elements.

use crate::elements::Elements;
use crate::{Bit, Bool, Element, F4E2M1, F8E4M3, F8E5M2, F8E8M0, I4, Out, U4, bf16, f16};
use nx_array_ops::atomic::{Op, apply};
use std::marker::PhantomData;

/// An [`Element`] that is not complex.
pub trait Real: Element {}

/// An integer [`Element`], [`Bool`] or [`Bit`].
pub trait Integer: Real {}

macro_rules! implement {
    ($family:ident: $($T:ty),*) => { $(impl $family for $T {})* };
}
implement!(Real: f64, f32, f16, bf16, F8E4M3, F8E5M2, F8E8M0, F4E2M1);
implement!(Real: i64, u64, i32, u32, i16, u16, i8, u8, I4, U4, Bool, Bit);
implement!(Integer: i64, u64, i32, u32, i16, u16, i8, u8, I4, U4, Bool, Bit);

/// An output that threads may share: the operations of OCaml's `Nx_array.Atomic`, by index.
///
/// All are sequentially consistent, and all but `set` return the element as it was. Integers wrap.
/// Each panics if its index is out of bounds.
pub struct Atomic<'a, T>(&'a Elements<'a>, PhantomData<fn() -> T>);

impl<T: Real> Out<'_, T> {
    /// This output, for threads to share.
    pub fn atomic(&self) -> Atomic<'_, T> {
        Atomic(&self.0, PhantomData)
    }
}

macro_rules! updates {
    ($($(#[$doc:meta])* $name:ident $op:ident)*) => {$(
        $(#[$doc])*
        #[inline]
        #[track_caller]
        pub fn $name(&self, index: impl AsRef<[usize]>, value: T) -> T {
            self.apply(Op::$op, index.as_ref(), value, value)
        }
    )*};
}

impl<T: Real> Atomic<'_, T> {
    #[inline(always)]
    #[track_caller]
    fn apply(&self, op: Op, index: &[usize], operand: T, seen: T) -> T {
        // SAFETY: the position is one of a written operand's, and the bounds on `T` allow `op`.
        unsafe { apply(op, self.0.base, self.0.checked_position(index), operand, seen) }
    }

    /// Reads the element.
    #[inline]
    #[track_caller]
    pub fn get(&self, index: impl AsRef<[usize]>) -> T {
        self.apply(Op::Get, index.as_ref(), T::zeroed(), T::zeroed())
    }

    /// Stores `value`.
    #[inline]
    #[track_caller]
    pub fn set(&self, index: impl AsRef<[usize]>, value: T) {
        self.exchange(index, value);
    }

    /// Stores `value` if the element is `seen`. Floats compare by their bits.
    #[inline]
    #[track_caller]
    pub fn compare_and_swap(&self, index: impl AsRef<[usize]>, seen: T, value: T) -> T {
        self.apply(Op::CompareAndSwap, index.as_ref(), value, seen)
    }

    updates! {
        /// Stores `value`.
        exchange Exchange
        /// Adds `value`.
        fetch_add Add
        /// Subtracts `value`.
        fetch_sub Sub
        /// Keeps the lesser. A NaN wins.
        fetch_min Min
        /// Keeps the greater. A NaN wins.
        fetch_max Max
    }
}

impl<T: Integer> Atomic<'_, T> {
    updates! {
        /// Bitwise "and".
        fetch_and And
        /// Bitwise "or".
        fetch_or Or
        /// Bitwise "exclusive or".
        fetch_xor Xor
    }
}
