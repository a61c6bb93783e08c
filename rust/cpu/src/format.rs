//! The forms in which a loop can read and write its values by itself.

use nx_array_core::element::{Complex, Scalar, bf16};
use nx_array_ops::native::Native;
use std::marker::PhantomData;

/// A way to hold values of type `T` in an array.
pub(crate) trait Format<T> {
    type Stored: Scalar;

    fn load(stored: Self::Stored) -> T;
    fn store(value: T) -> Self::Stored;
}

pub(crate) struct Plain;

/// Holds `f32` as `bfloat16`, and every other type as it is.
pub(crate) struct Bfloat16;

/// Holds a value as a narrower `S`. Totals of integers are most often that much wider.
pub(crate) struct Narrower<S>(PhantomData<S>);

impl<T: Native, S: Scalar> Format<T> for Narrower<S> {
    type Stored = S;

    #[inline(always)]
    fn load(stored: S) -> T {
        T::load(stored.convert())
    }

    #[inline(always)]
    fn store(value: T) -> S {
        value.store().convert()
    }
}

macro_rules! as_they_are {
    ($([$($generics:tt)*] $format:ident $T:ty),*) => {$(
        impl<$($generics)*> Format<$T> for $format {
            type Stored = <$T as Native>::Stored;

            #[inline(always)]
            fn load(stored: Self::Stored) -> $T { Native::load(stored) }

            #[inline(always)]
            fn store(value: $T) -> Self::Stored { value.store() }
        }
    )*};
    ($format:ident: $($T:ty),*) => { as_they_are!($([] $format $T),*); };
}
as_they_are!([T: Native] Plain T);
as_they_are!(Bfloat16: f64, i64, u64, i32, u32, i16, u16, i8, u8, bool, Complex<f64>, Complex<f32>);

impl Format<f32> for Bfloat16 {
    type Stored = bf16;

    #[inline(always)]
    fn load(stored: bf16) -> f32 {
        f32::from_bits(u32::from(stored.to_bits()) << 16)
    }

    #[inline(always)]
    fn store(value: f32) -> bf16 {
        value.convert()
    }
}
