//! `e^x = 2^k e^r`, where `k` is the integer nearest to `x / ln 2`, and so `|r| <= ln 2 / 2`.

use super::coefficients::{EXP, EXPM1, LN_2, LOG2_E};
use super::float_parts::{at_least, at_most, low_bits_as_exponent, rounder, two_to};
use crate::number::Float;

/// `2^k` may be too large or too small for a float. So it is applied in two steps: `2^(k + offset)`
/// first, and then `2^-offset`.
#[derive(Clone, Copy)]
pub(super) struct Offset<F> {
    /// [`rounder`], plus the offset and the bias of the exponent field.
    rounder: F,
    pub undo: F,
}

/// Enough to reach past the least subnormal, even after [`silu`] has multiplied by its argument.
const fn downward<F: Float>() -> i32 {
    F::DIGITS + 12
}

impl<F: Float> Offset<F> {
    #[inline(always)]
    pub(super) fn by(offset: i32) -> Offset<F> {
        let field = F::of((F::MAX_EXPONENT - 1 + offset).into());
        Offset { rounder: rounder::<F>() + field, undo: two_to(-offset) }
    }

    /// For any `k` within [`octaves`] that has the sign of `x`.
    #[inline(always)]
    pub(super) fn for_sign_of(x: F) -> Offset<F> {
        let (is_negative, down, up) =
            (x.is_below(F::of(0.0)), Offset::by(downward::<F>()), Offset::by(-2));
        Offset {
            rounder: F::select(is_negative, down.rounder, up.rounder),
            undo: F::select(is_negative, down.undo, up.undo),
        }
    }

    /// The integer `k` that is nearest to `x * factor`, and `2^(k + offset)`.
    #[inline(always)]
    fn nearest(self, x: F, factor: F) -> (F, F) {
        let rounded = x.mul_add(factor, self.rounder);
        (rounded - self.rounder, low_bits_as_exponent(rounded))
    }

    /// `e^x 2^offset`.
    #[inline(always)]
    pub(super) fn exp(self, x: F) -> F {
        let (k, power) = self.nearest(x, LOG2_E.get(0));
        times_exp(power, k.mul_add(-LN_2.get::<F>(1), k.mul_add(-LN_2.get::<F>(0), x)))
    }

    /// `e^(x + extra) 2^offset = power (1 + high + tail)`, with less error than [`Offset::exp`].
    #[inline(always)]
    pub(super) fn exp_in_parts(self, x: F, extra: F) -> Parts<F> {
        let (k, power) = self.nearest(x, LOG2_E.get(0));
        // `high` is exact.
        let (high, low) = (k.mul_add(-LN_2.get::<F>(0), x), k.mul_add(-LN_2.get::<F>(1), extra));
        let r = high + low;
        Parts { power, high, tail: (r * r).mul_add(EXPM1.at(r), low) }
    }
}

pub(super) struct Parts<F> {
    pub power: F,
    pub high: F,
    pub tail: F,
}

#[inline(always)]
fn times_exp<F: Float>(power: F, r: F) -> F {
    (r * r).mul_add(EXP.at(r), r).mul_add(power, power)
}

/// The least and the greatest `k`, times `unit`. The greatest overflows. At the least the first
/// step is an exact zero, which spares `exp(-inf)` the slow path that processors take to underflow.
#[inline(always)]
pub(super) fn octaves<F: Float>(unit: F) -> (F, F) {
    let (least, greatest) = (1 - F::MAX_EXPONENT - downward::<F>(), F::MAX_EXPONENT + 1);
    (F::of(least.into()) * unit, F::of(greatest.into()) * unit)
}

#[inline(always)]
pub fn exp<F: Float>(x: F) -> F {
    let ((least, greatest), offset) = (octaves(LN_2.get(0)), Offset::for_sign_of(x));
    offset.exp(at_most(at_least(x, least), greatest)) * offset.undo
}

/// [`exp`], faster, of what is not above zero.
#[inline(always)]
pub fn exp_of_negative<F: Float>(x: F) -> F {
    let offset = Offset::by(downward::<F>());
    offset.exp(at_least(x, octaves(LN_2.get(0)).0)) * offset.undo
}

#[inline(always)]
pub fn exp2<F: Float>(x: F) -> F {
    let ((least, greatest), offset) = (octaves(F::of(1.0)), Offset::for_sign_of(x));
    let x = at_most(at_least(x, least), greatest);
    let (k, power) = offset.nearest(x, F::of(1.0));
    times_exp(power, (x - k) * LN_2.get(0)) * offset.undo
}

#[inline(always)]
pub fn expm1<F: Float>(x: F) -> F {
    let (offset, greatest) = (Offset::by(-2), octaves(LN_2.get(0)).1);
    let within = at_most(at_least(x, F::of(-40.0)), greatest);
    let Parts { power, high, tail } = offset.exp_in_parts(within, F::zero());
    let result = power.mul_add(tail, power.mul_add(high, power - F::of(0.25))) * offset.undo;
    // The offset would cost a subnormal its last bits.
    F::select(x.magnitude().is_below(two_to(-F::DIGITS)), x, result)
}

/// It takes `exp` only of `-|x|`, which cannot overflow.
#[inline(always)]
pub fn sigmoid<F: Float>(x: F) -> F {
    let (small, one) = (exp_of_negative(-x.magnitude()), F::of(1.0));
    F::select(x.is_below(F::of(0.0)), small, one) / (one + small)
}

#[inline(always)]
pub fn silu<F: Float>(x: F) -> F {
    let offset = Offset::by(downward::<F>());
    let negative = at_least(-x.magnitude(), octaves(LN_2.get(0)).0);
    let scaled = offset.exp(negative);
    // The product comes before the step that may underflow.
    let dividend = F::select(x.is_below(F::of(0.0)), (negative * scaled) * offset.undo, x);
    dividend / scaled.mul_add(offset.undo, F::of(1.0))
}
