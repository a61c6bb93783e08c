//! A rough root from the logarithm, and one step of Newton's method.

use super::exponential::exp2;
use super::float_parts::{exact_product, is_finite, two_to, with_sign_of};
use super::logarithm::{Octaves, log2};
use crate::number::Float;

#[inline(always)]
pub fn cbrt<F: Float>(x: F) -> F {
    // Scaling towards 1 keeps the cube below from overflowing, and its error from underflowing.
    let (is_small, third) = (x.magnitude().is_below(F::of(1.0)), F::of(1.0 / 3.0));
    let scaled = x.magnitude() * F::select(is_small, two_to(90), two_to(-3));
    let rough = exp2(log2(Octaves::of_normal(scaled)) * third);
    let (square, square_low) = exact_product(rough, rough);
    let excess = square_low.mul_add(rough, square.mul_add(rough, -scaled));
    let root = (rough - excess * third / square) * F::select(is_small, two_to(-30), two_to(1));
    F::select(is_finite(x) & !x.equals(F::of(0.0)), with_sign_of(root, x), x)
}
