//! `erf` and `gelu`. The tail `1 - erf` falls too steeply for a polynomial to follow. Its fourth
//! root does not, and squaring that twice costs less than an exponential.

use super::coefficients::{ERF, ERF_TAIL, NORMAL_TAIL};
use super::float_parts::{at_least, at_most, with_sign_of};
use super::table::by_format;
use crate::number::Float;

#[inline(always)]
pub fn erf<F: Float>(x: F) -> F {
    let (a, one) = (at_most(x.magnitude(), F::of(by_format::<F, _>(4.0, 6.0))), F::of(1.0));
    let near_zero = a.mul_add(ERF.at(a * a), a);
    let fourth_root = ERF_TAIL.at(a - one);
    let root = fourth_root * fourth_root;
    with_sign_of(F::select(a.is_below(one), near_zero, root.mul_add(-root, one)), x)
}

/// `x (1 + erf(x / sqrt(2))) / 2`, as `max(x, 0) - |x| erfc(|x| / sqrt(2)) / 2`.
#[inline(always)]
pub fn gelu<F: Float>(x: F) -> F {
    let (limit, zero) = (F::of(by_format::<F, _>(6.0, 9.0)), F::of(0.0));
    let a = F::select(limit.is_below(x.magnitude()), zero, x.magnitude());
    let fourth_root = NORMAL_TAIL.at(a);
    let root = fourth_root * fourth_root;
    (a * root).mul_add(root * F::of(-0.5), at_least(x, -zero))
}
