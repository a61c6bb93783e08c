//! Sines, cosines and tangents of reduced angles.

use super::coefficients::{COS, SIN, TAN};
use super::float_parts::{flipped_by, ordered_sum};
use super::quarter_turns::QuarterTurns;
use crate::number::{Bitwise, Float, Integer, Number, Ordered};

#[inline(always)]
fn is_even<F: Float>(count: F::Bits) -> F::Truth {
    count.and(F::Bits::of(1)).equals(F::Bits::of(0))
}

#[inline(always)]
pub fn sin<F: Float>(QuarterTurns { sign_bit, count, high, low }: QuarterTurns<F>) -> F {
    let square = high * high;
    let sine = high + (high * square).mul_add(SIN.at(square), low);
    let cosine = square.mul_add(COS.at(square), -(high * low)) + F::of(1.0);
    let half_turns = count.shifted_left(F::Bits::of(F::Bits::WIDTH - 2)).and(F::Bits::least());
    flipped_by(F::select(is_even::<F>(count), sine, cosine), sign_bit.xor(half_turns))
}

#[inline(always)]
pub fn cos<F: Float>(angle: QuarterTurns<F>) -> F {
    sin(QuarterTurns { sign_bit: F::Bits::of(0), count: angle.count.plus(F::Bits::of(1)), ..angle })
}

#[inline(always)]
pub fn tan<F: Float>(QuarterTurns { sign_bit, count, high, low }: QuarterTurns<F>) -> F {
    let (square, one) = (high * high, F::of(1.0));
    let tail = (high * square).mul_add(TAN.at(square), low.mul_add(square, low));
    let (tangent, error) = ordered_sum(high, tail);
    // A step of Newton's method takes the reciprocal of both parts.
    let rough = -one / tangent;
    let cotangent = rough.mul_add(rough.mul_add(error, rough.mul_add(tangent, one)), rough);
    flipped_by(F::select(is_even::<F>(count), tangent, cotangent), sign_bit)
}
