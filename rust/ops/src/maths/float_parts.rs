//! Signs, limits and exact sums.

use crate::number::{Bitwise, Float, Integer, Ordered};

/// For an exponent of a normal `f64`.
#[inline(always)]
pub(super) fn two_to<F: Float>(exponent: i32) -> F {
    F::of(f64::from_bits(((exponent + 1023) as u64) << 52))
}

/// Adding this to a number that is not large rounds it to an integer, and leaves that integer in
/// the low bits of the sum.
#[inline(always)]
pub(super) fn rounder<F: Float>() -> F {
    F::of(1.5) * two_to(F::DIGITS - 1)
}

#[inline(always)]
pub(super) fn sign_bit<F: Float>(x: F) -> F::Bits {
    x.bits().and(F::Bits::least())
}

#[inline(always)]
pub(super) fn flipped_by<F: Float>(x: F, sign_bit: F::Bits) -> F {
    F::of_bits(x.bits().xor(sign_bit))
}

/// `magnitude` is not negative.
#[inline(always)]
pub fn with_sign_of<F: Float>(magnitude: F, x: F) -> F {
    flipped_by(magnitude, sign_bit(x))
}

#[inline(always)]
pub fn is_finite<F: Float>(x: F) -> F::Truth {
    x.magnitude().is_below(F::greatest())
}

/// It keeps a NaN.
#[inline(always)]
pub(super) fn at_most<F: Float>(x: F, limit: F) -> F {
    F::select(limit.is_below(x), limit, x)
}

/// It keeps a NaN.
#[inline(always)]
pub(super) fn at_least<F: Float>(x: F, limit: F) -> F {
    F::select(x.is_below(limit), limit, x)
}

/// The power of two whose exponent field is the low bits of `x`.
#[inline(always)]
pub(super) fn low_bits_as_exponent<F: Float>(x: F) -> F {
    F::of_bits(x.bits().shifted_left(F::Bits::of((F::DIGITS - 1).into())))
}

/// The rounded sum and its error, if `large` is zero or of the greater magnitude.
#[inline(always)]
pub(super) fn ordered_sum<F: Float>(large: F, small: F) -> (F, F) {
    let sum = large + small;
    (sum, (large - sum) + small)
}

/// The rounded sum and its error.
#[inline(always)]
pub(super) fn exact_sum<F: Float>(a: F, b: F) -> (F, F) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// The rounded product and its error.
#[inline(always)]
pub(super) fn exact_product<F: Float>(a: F, b: F) -> (F, F) {
    let product = a * b;
    (product, a.mul_add(b, -product))
}
