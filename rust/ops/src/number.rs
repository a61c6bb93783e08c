//! The primitives that operations are made of.
//!
//! A back end implements each required method by about one instruction. A definition cannot look
//! at a value, since that may stand for one that a GPU will compute later. It chooses by
//! [`Value::select`], which also lets the host's loops vectorise.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// Anything that can be moved.
pub trait Value: Copy {
    /// The result of a comparison.
    type Truth: Truth;
    /// A position, as a 64-bit integer.
    type Index: Ordered<Truth = Self::Truth>;

    fn select(test: Self::Truth, yes: Self, no: Self) -> Self;
}

pub trait Truth:
    Value<Truth = Self> + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self>
{
}

/// The elements of any dtype. Integers wrap. For truth values, as in NumPy, a sum is "or" and a
/// product is "and".
pub trait Number: Value {
    fn equals(self, other: Self) -> Self::Truth;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn magnitude(self) -> Self;
}

/// Integers, floats and complex numbers.
pub trait Arithmetic: Number {
    /// The identity of addition. For floats it is -0.0, since 0.0 + -0.0 loses the sign.
    fn zero() -> Self;
    fn minus(self, other: Self) -> Self;
    /// Integer division truncates, and by zero gives 0.
    fn over(self, other: Self) -> Self;
    fn negated(self) -> Self;
}

/// Integers, floats and truth values.
pub trait Ordered: Number {
    fn least() -> Self;
    fn greatest() -> Self;
    fn is_below(self, other: Self) -> Self::Truth;

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        Self::select(self.is_below(other), self, other)
    }

    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        Self::select(self.is_below(other), other, self)
    }
}

/// Each primitive rounds once, as IEEE 754 says, so every processor gives the same bits.
pub trait Float:
    Arithmetic
    + Ordered
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The value of this type that is nearest to `constant`.
    fn of(constant: f64) -> Self;
    fn square_root(self) -> Self;
    /// The nearest integer, ties to even.
    fn nearest_integer(self) -> Self;
    /// The bitwise "or" of the two floats.
    fn or_bits(self, other: Self) -> Self;
}

/// [`Number::magnitude`] for integers. That of the least signed one wraps to itself.
#[inline(always)]
pub fn integer_magnitude<N: Arithmetic + Ordered>(a: N) -> N {
    N::select(a.is_below(N::zero()), a.negated(), a)
}

/// [`Ordered::lesser`] for floats. A NaN wins and -0 is below +0, whichever comes first, so the
/// order of a reduction does not show in its result.
#[inline(always)]
pub fn lesser_float<N: Float>(a: N, b: N) -> N {
    // The two choices differ only for zeros and NaNs. Joining their bits gives -0, or a NaN.
    N::select(a.is_below(b), a, b).or_bits(N::select(b.is_below(a), b, a))
}

/// [`Ordered::greater`] for floats, in the order of [`lesser_float`].
#[inline(always)]
pub fn greater_float<N: Float>(a: N, b: N) -> N {
    -lesser_float(-a, -b)
}
