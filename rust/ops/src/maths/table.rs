//! Lists of numbers that differ between the two formats.

use crate::number::Float;

pub(super) struct Table {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

/// `single` for `f32`, and `double` for `f64`.
#[inline(always)]
pub(super) fn by_format<F: Float, T>(single: T, double: T) -> T {
    if F::DIGITS == f32::MANTISSA_DIGITS as i32 { single } else { double }
}

impl Table {
    #[inline(always)]
    pub(super) fn get<F: Float>(&self, k: usize) -> F {
        F::of(by_format::<F, _>(self.single, self.double)[k])
    }

    /// The polynomial with these coefficients, by Horner's rule.
    #[inline(always)]
    pub(super) fn at<F: Float>(&self, x: F) -> F {
        let mut k = by_format::<F, _>(self.single, self.double).len() - 1;
        let mut total: F = self.get(k);
        while k > 0 {
            k -= 1;
            total = total.mul_add(x, self.get(k));
        }
        total
    }

    /// `x^3 P(x^2)`, given `x` and its square.
    #[inline(always)]
    pub(super) fn odd_tail<F: Float>(&self, x: F, square: F) -> F {
        (x * square) * self.at(square)
    }
}
