//! Hyperbolic functions. Near 0 their exponentials would cancel, so a polynomial serves there.

use super::coefficients::{LN_2, SINH, TANH};
use super::exponential::{Offset, Parts};
use super::float_parts::{at_most, with_sign_of};
use crate::number::Float;

/// `(e^a + sign e^-a) / 2`. It is computed at a quarter of its size, since `e^a` overflows first.
#[inline(always)]
fn half_sum<F: Float>(a: F, sign: f64) -> F {
    let greatest = F::of((F::MAX_EXPONENT + 2).into()) * LN_2.get(0);
    let Parts { power, high, tail } = Offset::by(-3).exp_in_parts(at_most(a, greatest), F::zero());
    let growth = high + tail;
    let decaying = F::of(sign / 64.0) / power.mul_add(growth, power);
    (power + power.mul_add(growth, decaying)) * F::of(4.0)
}

#[inline(always)]
pub fn cosh<F: Float>(x: F) -> F {
    half_sum(x.magnitude(), 1.0)
}

#[inline(always)]
pub fn sinh<F: Float>(x: F) -> F {
    let (a, square) = (x.magnitude(), x * x);
    let near_zero = (a * square).mul_add(SINH.at(square), a);
    with_sign_of(F::select(a.is_below(F::of(1.0)), near_zero, half_sum(a, -1.0)), x)
}

#[inline(always)]
pub fn tanh<F: Float>(x: F) -> F {
    // Beyond this it rounds to 1 in either format.
    let (a, one) = (at_most(x.magnitude(), F::of(20.0)), F::of(1.0));
    let square = a * a;
    let near_zero = (a * square).mul_add(TANH.at(square), a);
    let beyond = one - F::of(2.0) / (Offset::by(0).exp(a + a) + one);
    with_sign_of(F::select(a.is_below(F::of(0.625)), near_zero, beyond), x)
}
