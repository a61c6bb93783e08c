//! Complex numbers over any back end's floats.

use crate::number::{Arithmetic, Conjugate, Float, Number, Value};
use nx_array_core::element::Complex;

impl<F: Float> Value for Complex<F> {
    type Truth = F::Truth;
    type Index = F::Index;
    type Place = F::Place;

    #[inline(always)]
    fn select(test: F::Truth, yes: Self, no: Self) -> Self {
        Complex { re: F::select(test, yes.re, no.re), im: F::select(test, yes.im, no.im) }
    }

    #[inline(always)]
    fn index_of(place: F::Place) -> F::Index {
        F::index_of(place)
    }
}

impl<F: Float> Number for Complex<F> {
    #[inline(always)]
    fn equals(self, other: Self) -> F::Truth {
        self.re.equals(other.re) & self.im.equals(other.im)
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Complex { re: self.re + other.re, im: self.im + other.im }
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        let (a, b) = (self, other);
        Complex { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re }
    }

    /// Not the C library's `hypot`, whose last bit differs from one system to the next.
    #[inline(always)]
    fn magnitude(self) -> Self {
        let (x, y, zero) = (self.re.magnitude(), self.im.magnitude(), F::of(0.0));
        let (large, small) = (F::select(x.is_below(y), y, x), F::select(x.is_below(y), x, y));
        let ratio = F::select(small.equals(zero), zero, small / large);
        let finite = large * (F::of(1.0) + ratio * ratio).square_root();
        let is_infinite = x.equals(F::greatest()) | y.equals(F::greatest());
        Complex { re: F::select(is_infinite, F::greatest(), finite), im: zero }
    }
}

impl<F: Float> Arithmetic for Complex<F> {
    #[inline(always)]
    fn zero() -> Self {
        Complex { re: F::zero(), im: F::zero() }
    }

    #[inline(always)]
    fn one() -> Self {
        Complex { re: F::one(), im: F::of(0.0) }
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        Complex { re: self.re - other.re, im: self.im - other.im }
    }

    /// Smith's method: dividing by the divisor's larger part first cannot overflow needlessly.
    #[inline(always)]
    fn over(self, other: Self) -> Self {
        let (a, b, zero) = (self, other, F::of(0.0));
        let by_imaginary = b.re.magnitude().is_below(b.im.magnitude());
        let large = F::select(by_imaginary, b.im, b.re);
        let small = F::select(by_imaginary, b.re, b.im);
        let ratio = small / large;
        let scaled = Self::select(
            by_imaginary,
            Complex { re: a.re * ratio + a.im, im: a.im * ratio - a.re },
            Complex { re: a.re + a.im * ratio, im: a.im - a.re * ratio },
        );
        // Dividing by zero gives each part what a real division would.
        let is_by_zero = b.equals(Self::zero());
        let dividend = Self::select(is_by_zero, a, scaled);
        let divisor = F::select(is_by_zero, zero, large + small * ratio);
        Complex { re: dividend.re / divisor, im: dividend.im / divisor }
    }

    #[inline(always)]
    fn negated(self) -> Self {
        Complex { re: -self.re, im: -self.im }
    }
}

impl<F: Float> Conjugate for Complex<F> {
    #[inline(always)]
    fn conjugate(self) -> Self {
        Complex { re: self.re, im: -self.im }
    }
}
