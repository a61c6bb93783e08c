//! `x^y = e^(y ln x)`. The exponent may be in the hundreds, and its absolute error is the result's
//! relative one. So the logarithm is carried as a sum of two floats.

use super::coefficients::{LN_2, PRECISE_LOG, TWO_THIRDS};
use super::exponential::{Offset, Parts, octaves};
use super::float_parts::{at_least, at_most, exact_product, is_finite, ordered_sum, with_sign_of};
use super::logarithm::{Octaves, unless_special};
use crate::number::Float;

/// The series of `logarithm.rs`, keeping the rounding errors of its first two terms.
#[inline(always)]
fn precise_log<F: Float>(x: F) -> (F, F) {
    let (Octaves { e, f }, one, two) = (Octaves::of_positive(x), F::of(1.0), F::of(2.0));
    let (divisor, divisor_low) = ordered_sum(two, f);
    let reciprocal = one / divisor;
    let s = f * reciprocal;
    let s_low = s.mul_add(-divisor_low, s.mul_add(-divisor, f)) * reciprocal;

    let (square, square_low) = exact_product(s, s);
    let (cube, cube_low) = exact_product(square, s);
    let (second, second_low) = exact_product(cube, TWO_THIRDS.get(0));
    let second_low = cube.mul_add(TWO_THIRDS.get(1), second_low);
    let second_low = square_low.mul_add(s, cube_low).mul_add(TWO_THIRDS.get(0), second_low);
    let slope = square.mul_add(square.mul_add(two, two), two);
    let rest = (cube * square).mul_add(PRECISE_LOG.at(square), s_low.mul_add(slope, second_low));

    let (series, series_low) = ordered_sum(s + s, second);
    let (whole, whole_low) = exact_product(e, LN_2.get(0));
    let (sum, sum_low) = ordered_sum(whole, series);
    ordered_sum(sum, rest + (series_low + sum_low + e.mul_add(LN_2.get(1), whole_low)))
}

/// For a positive `base`.
#[inline(always)]
fn power_of_magnitude<F: Float>(base: F, y: F) -> F {
    let ((log, log_low), (least, greatest)) = (precise_log(base), octaves(LN_2.get(0)));
    let (exponent, low) = exact_product(y, unless_special(base, log));
    let (within, offset) =
        (at_most(at_least(exponent, least), greatest), Offset::for_sign_of(exponent));
    let low = F::select(within.equals(exponent), y.mul_add(log_low, low), F::zero());
    let Parts { power, high, tail } = offset.exp_in_parts(within, low);
    // With one rounding that counts, a power that the format holds comes out exact.
    let (sum, sum_low) = ordered_sum(F::of(1.0), high);
    (sum + (sum_low + tail)) * power * offset.undo
}

#[inline(always)]
pub fn pow<F: Float>(x: F, y: F) -> F {
    let (base, zero, one, half) = (x.magnitude(), F::of(0.0), F::of(1.0), y * F::of(0.5));
    let is_one = y.equals(zero) | x.equals(one) | (base.equals(one) & y.equals(y));
    let magnitude = F::select(is_one, one, power_of_magnitude(base, y));
    let is_integer = y.nearest_integer().equals(y);
    let is_odd = is_integer & !half.nearest_integer().equals(half);
    let signed = F::select(is_odd, with_sign_of(magnitude, x), magnitude);
    F::select(x.is_below(zero) & is_finite(x) & !is_integer, F::of(f64::NAN), signed)
}
