//! Angles. Each is a multiple of `pi / 4`, plus a series in a number that is at most 1/2.

use super::coefficients::{ASIN, ATAN, HALF_PI};
use super::float_parts::with_sign_of;
use crate::number::{Float, Integer, Ordered};

/// `quarter_turns pi / 2 + factor (x + tail)`.
#[inline(always)]
fn angle<F: Float>(quarter_turns: F, factor: F, (x, tail): (F, F)) -> F {
    let large = quarter_turns.mul_add(HALF_PI.get(0), factor * x);
    let rounded_off = quarter_turns.mul_add(HALF_PI.get(0), -large) + factor * x;
    large + quarter_turns.mul_add(HALF_PI.get(1), factor.mul_add(tail, rounded_off))
}

/// Whether `|x|` is below 1/2, and if so `asin |x|`. Otherwise `acos |x| / 2`, which is
/// `asin sqrt((1 - |x|) / 2)`.
#[inline(always)]
fn arcsine<F: Float>(x: F) -> (F::Truth, (F, F)) {
    let (a, half) = (x.magnitude(), F::of(0.5));
    let is_small = a.is_below(half);
    let square = F::select(is_small, a * a, a.mul_add(-half, half));
    let sine = F::select(is_small, a, square.square_root());
    (is_small, (sine, ASIN.odd_tail(sine, square)))
}

#[inline(always)]
pub fn asin<F: Float>(x: F) -> F {
    let (is_small, series) = arcsine(x);
    let beyond = angle(F::of(1.0), F::of(-2.0), series);
    with_sign_of(F::select(is_small, series.0 + series.1, beyond), x)
}

#[inline(always)]
pub fn acos<F: Float>(x: F) -> F {
    let ((is_small, series), one) = (arcsine(x), F::of(1.0));
    let sign = with_sign_of(one, x);
    angle(F::select(is_small, one, one - sign), F::select(is_small, -sign, sign + sign), series)
}

#[inline(always)]
pub fn atan2<F: Float>(y: F, x: F) -> F {
    let (rise, run, [zero, half, one]) = (y.magnitude(), x.magnitude(), [0.0, 0.5, 1.0].map(F::of));
    let is_steep = run.is_below(rise);
    let (small, large) = (F::select(is_steep, run, rise), F::select(is_steep, rise, run));
    // Near the diagonal, the angle is measured from it. `scale` keeps the sum from overflowing.
    let is_diagonal = large.is_below(small + small) | small.equals(F::greatest());
    let scale = F::select(one.is_below(large), half, one);
    let dividend = F::select(is_diagonal, (small - large) * scale, small);
    let divisor = F::select(is_diagonal, small.mul_add(scale, large * scale), large);
    // Two zeros, or two infinities, have no quotient.
    let tangent = F::select(small.equals(large), zero, dividend / divisor);

    let (turns, factor) = (F::select(is_diagonal, half, zero), F::select(is_steep, -one, one));
    let turns = F::select(is_steep, one - turns, turns);
    let is_behind = x.bits().is_below(F::Bits::of(0));
    let turns = F::select(is_behind, F::of(2.0) - turns, turns);
    let series = (tangent, ATAN.odd_tail(tangent, tangent * tangent));
    with_sign_of(angle(turns, F::select(is_behind, -factor, factor), series), y)
}
