//! The complex numbers of the crate `num-complex`, which are laid out as ours.

use super::{Complex, Hub, Scalar, sealed};
use crate::Dtype;

impl<T> From<Complex<T>> for num_complex::Complex<T> {
    fn from(Complex { re, im }: Complex<T>) -> Self {
        Self { re, im }
    }
}

impl<T> From<num_complex::Complex<T>> for Complex<T> {
    fn from(num_complex::Complex { re, im }: num_complex::Complex<T>) -> Self {
        Self { re, im }
    }
}

macro_rules! as_ours {
    ($F:ty: $($from:ident $hub:ty),*) => {
        impl sealed::Sealed for num_complex::Complex<$F> {}

        impl Scalar for num_complex::Complex<$F> {
            const DTYPE: Dtype = Complex::<$F>::DTYPE;
            type Hub = $F;

            fn widen(self) -> $F {
                self.re
            }

            $(fn $from(x: $hub) -> Self { Complex::$from(x).into() })*

            fn from_complex<H: Hub>(z: Complex<H>) -> Self {
                Complex::from_complex(z).into()
            }

            fn convert<T: Scalar>(self) -> T {
                Complex::from(self).convert()
            }
        }
    };
}
as_ours!(f32: from_f32 f32, from_f64 f64, from_i64 i64, from_u64 u64);
as_ours!(f64: from_f32 f32, from_f64 f64, from_i64 i64, from_u64 u64);
