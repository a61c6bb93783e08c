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
    type Index: Integer<Truth = Self::Truth>;
    /// A position among a few, as a 32-bit integer, so that a register holds more of them.
    type Place: Integer<Truth = Self::Truth>;

    fn select(test: Self::Truth, yes: Self, no: Self) -> Self;
    fn index_of(place: Self::Place) -> Self::Index;
}

pub trait Truth:
    Ordered<Truth = Self> + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self>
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
    fn one() -> Self;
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
    fn is_at_most(self, other: Self) -> Self::Truth;
    /// -1 or 1. A zero, a NaN or a truth value is its own.
    fn sign(self) -> Self;

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        Self::select(self.is_below(other), self, other)
    }

    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        Self::select(self.is_below(other), other, self)
    }
}

/// The bound of a definition whose integers' bits do not depend on their having a sign. Signed
/// dtypes then share the unsigned ones' code.
pub trait Ring: Arithmetic {}
impl<N: Arithmetic> Ring for N {}

/// Complex numbers.
pub trait Conjugate: Arithmetic {
    fn conjugate(self) -> Self;
}

/// Integers and floats.
pub trait Real: Arithmetic + Ordered {
    /// It is exact, and has the sign of `self`. An integer's by zero is 0.
    fn remainder(self, other: Self) -> Self;
}

/// Integers and truth values.
pub trait Bitwise: Number {
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn complement(self) -> Self;
}

pub trait Integer: Real + Bitwise {
    /// In bits.
    const WIDTH: i64;

    fn of(constant: i64) -> Self;
    /// The result is unspecified unless `count` is from 0 to `WIDTH - 1`.
    fn shifted_left(self, count: Self) -> Self;
    /// The same holds. A signed integer keeps its sign.
    fn shifted_right(self, count: Self) -> Self;
}

/// Each primitive rounds once, as IEEE 754 says, so every processor gives the same bits.
pub trait Float:
    Real
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The signed integer of its width.
    type Bits: Integer<Truth = Self::Truth>;
    /// The bits of its significand.
    const DIGITS: i32;
    /// Two to this power overflows.
    const MAX_EXPONENT: i32;

    /// The value of this type that is nearest to `constant`.
    fn of(constant: f64) -> Self;
    fn of_index(index: Self::Index) -> Self;
    fn of_bits(bits: Self::Bits) -> Self;
    fn bits(self) -> Self::Bits;
    /// `self * factor + addend`.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn square_root(self) -> Self;
    /// The nearest integer, ties to even.
    fn nearest_integer(self) -> Self;
}

/// The bound of a definition that takes tens of instructions, and so is limited by the processor
/// and not by memory.
pub trait Maths: Float {}
impl<N: Float> Maths for N {}

/// [`Ordered::sign`] for numbers.
#[inline(always)]
pub fn number_sign<N: Real>(a: N) -> N {
    let unless_positive = N::select(a.is_below(N::zero()), N::one().negated(), a);
    N::select(N::zero().is_below(a), N::one(), unless_positive)
}

/// [`Number::magnitude`] for integers. That of the least signed one wraps to itself.
#[inline(always)]
pub fn integer_magnitude<N: Real>(a: N) -> N {
    N::select(a.is_below(N::zero()), a.negated(), a)
}

/// [`Ordered::lesser`] for floats. A NaN wins and -0 is below +0, whichever comes first, so the
/// order of a reduction does not show in its result.
#[inline(always)]
pub(crate) fn lesser_float<N: Float>(a: N, b: N) -> N {
    // The two choices differ only for zeros and NaNs. Joining their bits gives -0, or a NaN.
    let (first, second) = (N::select(a.is_below(b), a, b), N::select(b.is_below(a), b, a));
    N::of_bits(first.bits().or(second.bits()))
}

/// [`Ordered::greater`] for floats, in the order of [`lesser_float`].
#[inline(always)]
pub(crate) fn greater_float<N: Float>(a: N, b: N) -> N {
    let (first, second) = (N::select(b.is_below(a), a, b), N::select(a.is_below(b), b, a));
    let opposite_signs = first.bits().xor(second.bits()).and(N::Bits::least());
    N::of_bits(first.bits().or(second.bits()).xor(opposite_signs))
}
