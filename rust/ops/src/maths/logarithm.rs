//! `x = 2^e (1 + f)`, with `1 + f` between `sqrt(1/2)` and `sqrt(2)`. With `s = f / (2 + f)`,
//! `ln(1 + f) = ln((1 + s) / (1 - s))`, whose series has only odd powers and converges fast.

use super::coefficients::{LN_2, LOG, LOG2_E, LOG10_2, LOG10_E};
use super::float_parts::{exact_sum, two_to};
use super::table::Table;
use crate::number::{Arithmetic, Bitwise, Float, Integer, Number};
use std::f64::consts::FRAC_1_SQRT_2;

/// A logarithm's argument, as `2^e (1 + f)`.
#[derive(Clone, Copy)]
pub struct Octaves<F> {
    pub(super) e: F,
    pub(super) f: F,
}

/// Whether `x` is not a positive, normal float, and so needs [`log_of_any`].
#[inline(always)]
pub fn is_abnormal<F: Float>(x: F) -> F::Truth {
    !(two_to::<F>(2 - F::MAX_EXPONENT).is_at_most(x) & x.is_below(F::greatest()))
}

impl<F: Float> Octaves<F> {
    #[inline(always)]
    pub fn of_normal(normal: F) -> Octaves<F> {
        // Adding this carries into the exponent field just when the significand reaches `sqrt(2)`.
        let (least, one) = (F::of(FRAC_1_SQRT_2).bits(), F::of(1.0));
        let carried = normal.bits().plus(one.bits().minus(least));
        let significand = carried.and(F::Bits::of((1 << (F::DIGITS - 1)) - 1)).plus(least);
        let field = carried.shifted_right(F::Bits::of((F::DIGITS - 1).into()));
        // The low bits of this power of two count units, which converts the field to a float.
        let units: F = two_to(F::DIGITS - 1);
        let field =
            F::of_bits(field.and(F::Bits::of((2 * F::MAX_EXPONENT - 1).into())).or(units.bits()));
        let e = field - (units + F::of((F::MAX_EXPONENT - 1).into()));
        Octaves { e, f: F::of_bits(significand) - one }
    }

    #[inline(always)]
    pub(super) fn of_positive(x: F) -> Octaves<F> {
        let is_subnormal = x.is_below(two_to(2 - F::MAX_EXPONENT));
        let Octaves { e, f } =
            Octaves::of_normal(F::select(is_subnormal, x * two_to(F::DIGITS), x));
        Octaves { e: F::select(is_subnormal, e - F::of(F::DIGITS.into()), e), f }
    }
}

/// `usual` if `x` is positive and finite, and otherwise its logarithm in any base.
#[inline(always)]
pub(super) fn unless_special<F: Float>(x: F, usual: F) -> F {
    let zero = F::of(0.0);
    let not_positive = F::select(x.equals(zero), F::least(), F::of(f64::NAN));
    F::select(zero.is_below(x), F::select(x.is_below(F::greatest()), usual, x), not_positive)
}

/// `ln(1 + f) - f + extra`, since `2 s = f - s f`.
#[inline(always)]
fn correction<F: Float>(f: F, extra: F) -> F {
    let s = f / (F::of(2.0) + f);
    let square = s * s;
    s.mul_add(square.mul_add(LOG.at(square), -f), extra)
}

/// `ln(x) + extra`, for an `extra` that is small beside it.
#[inline(always)]
fn log_plus<F: Float>(Octaves { e, f }: Octaves<F>, extra: F) -> F {
    e.mul_add(LN_2.get(0), f + correction(f, e.mul_add(LN_2.get(1), extra)))
}

#[inline(always)]
pub fn log<F: Float>(x: Octaves<F>) -> F {
    log_plus(x, F::zero())
}

/// One of the logarithms here, of any float.
#[inline(always)]
pub fn log_of_any<F: Float>(x: F, logarithm: impl Fn(Octaves<F>) -> F) -> F {
    unless_special(x, logarithm(Octaves::of_positive(x)))
}

#[inline(always)]
pub fn log1p<F: Float>(x: F) -> F {
    // The sum is never subnormal.
    let (sum, error) = exact_sum(F::of(1.0), x);
    // A GPU divides zero by a slow path, and the sum of a narrow float is most often exact. The
    // numerator is made of bits, or a compiler would see that its choice does not matter.
    let (zero, is_exact) = (F::of(0.0), error.equals(F::of(0.0)));
    let numerator = F::of_bits(error.bits().or(F::select(is_exact, F::of(1.0), zero).bits()));
    let extra = F::select(is_exact, zero, numerator / sum);
    F::select(x.equals(zero), x, unless_special(sum, log_plus(Octaves::of_normal(sum), extra)))
}

/// Given the base's logarithms of 2 and of `e`, each in two parts.
#[inline(always)]
fn log_in_base<F: Float>(Octaves { e, f }: Octaves<F>, of_two: [F; 2], of_e: &Table) -> F {
    let small =
        correction(f, F::zero()).mul_add(of_e.get(0), f.mul_add(of_e.get(1), e * of_two[1]));
    e.mul_add(of_two[0], f.mul_add(of_e.get(0), small))
}

#[inline(always)]
pub fn log2<F: Float>(x: Octaves<F>) -> F {
    log_in_base(x, [F::of(1.0), F::of(0.0)], &LOG2_E)
}

#[inline(always)]
pub fn log10<F: Float>(x: Octaves<F>) -> F {
    log_in_base(x, [LOG10_2.get(0), LOG10_2.get(1)], &LOG10_E)
}
