//! The elementwise operations.
//!
//! A function's bound says which dtypes it is defined for. Each parameter, and the result, is `N`
//! or `N::Truth`, and the last parameter is `N`. A function of one argument may be followed by
//! `unless`, with a test for rare arguments and a slower way for those.

use crate::catalogue::elementwise;
use crate::maths::{self, Octaves, QuarterTurns};
use crate::number::{
    Arithmetic, Bitwise, Conjugate, Float, Integer, Maths, Number, Ordered, Real, Ring, Value,
};
use crate::typing::{Role, Typing, computed_as, meaningless};
use nx_array_core::{Dtype, Result, View};

elementwise!(
    fn add<N: Number>(a: N, b: N) -> N {
        a.plus(b)
    }

    fn sub<N: Ring>(a: N, b: N) -> N {
        a.minus(b)
    }

    fn mul<N: Number>(a: N, b: N) -> N {
        a.times(b)
    }

    fn div<N: Arithmetic>(a: N, b: N) -> N {
        a.over(b)
    }

    fn minimum<N: Ordered>(a: N, b: N) -> N {
        a.lesser(b)
    }

    fn maximum<N: Ordered>(a: N, b: N) -> N {
        a.greater(b)
    }

    fn neg<N: Ring>(a: N) -> N {
        a.negated()
    }

    fn abs<N: Number>(a: N) -> N {
        a.magnitude()
    }

    fn sqrt<N: Float>(a: N) -> N {
        a.square_root()
    }

    fn round<N: Float>(a: N) -> N {
        a.nearest_integer()
    }

    fn floor<N: Float>(a: N) -> N {
        let nearest = a.nearest_integer();
        N::select(a.is_below(nearest), nearest - N::of(1.0), nearest)
    }

    fn equal<N: Number>(a: N, b: N) -> N::Truth {
        a.equals(b)
    }

    fn less<N: Ordered>(a: N, b: N) -> N::Truth {
        a.is_below(b)
    }

    fn r#where<N: Value>(mask: N::Truth, a: N, b: N) -> N {
        N::select(mask, a, b)
    }

    fn ceil<N: Float>(a: N) -> N {
        -floor(-a)
    }

    fn trunc<N: Float>(a: N) -> N {
        maths::with_sign_of(floor(a.magnitude()), a)
    }

    fn sign<N: Ordered>(a: N) -> N {
        a.sign()
    }

    fn conj<N: Conjugate>(a: N) -> N {
        a.conjugate()
    }

    fn rem<N: Real>(a: N, b: N) -> N {
        a.remainder(b)
    }

    fn clamp<N: Ordered>(a: N, least: N, greatest: N) -> N {
        a.greater(least).lesser(greatest)
    }

    fn logand<N: Bitwise>(a: N, b: N) -> N {
        a.and(b)
    }

    fn logor<N: Bitwise>(a: N, b: N) -> N {
        a.or(b)
    }

    fn logxor<N: Bitwise>(a: N, b: N) -> N {
        a.xor(b)
    }

    fn lognot<N: Bitwise>(a: N) -> N {
        a.complement()
    }

    fn shift_left<N: Integer>(a: N, count: N) -> N {
        N::select(is_a_shift(count), a.shifted_left(count), N::zero())
    }

    fn shift_right<N: Integer>(a: N, count: N) -> N {
        let only_the_sign = N::select(a.is_below(N::zero()), N::of(-1), N::zero());
        N::select(is_a_shift(count), a.shifted_right(count), only_the_sign)
    }

    fn not_equal<N: Number>(a: N, b: N) -> N::Truth {
        !a.equals(b)
    }

    fn less_equal<N: Ordered>(a: N, b: N) -> N::Truth {
        a.is_at_most(b)
    }

    fn greater<N: Ordered>(a: N, b: N) -> N::Truth {
        b.is_below(a)
    }

    fn greater_equal<N: Ordered>(a: N, b: N) -> N::Truth {
        b.is_at_most(a)
    }

    fn is_nan<N: Float>(a: N) -> N::Truth {
        !a.equals(a)
    }

    fn is_finite<N: Float>(a: N) -> N::Truth {
        maths::is_finite(a)
    }

    fn exp<N: Maths>(a: N) -> N {
        maths::exp(a)
    }

    fn exp2<N: Maths>(a: N) -> N {
        maths::exp2(a)
    }

    fn expm1<N: Maths>(a: N) -> N {
        maths::expm1(a)
    }

    fn log<N: Maths>(a: N) -> N {
        maths::log(Octaves::of_normal(a))
    } unless maths::is_abnormal => |a| maths::log_of_any(a, maths::log);

    fn log2<N: Maths>(a: N) -> N {
        maths::log2(Octaves::of_normal(a))
    } unless maths::is_abnormal => |a| maths::log_of_any(a, maths::log2);

    fn log10<N: Maths>(a: N) -> N {
        maths::log10(Octaves::of_normal(a))
    } unless maths::is_abnormal => |a| maths::log_of_any(a, maths::log10);

    fn log1p<N: Maths>(a: N) -> N {
        maths::log1p(a)
    }

    fn sin<N: Maths>(a: N) -> N {
        maths::sin(QuarterTurns::of(a))
    } unless maths::is_huge => |a| maths::sin(QuarterTurns::of_huge(a));

    fn cos<N: Maths>(a: N) -> N {
        maths::cos(QuarterTurns::of(a))
    } unless maths::is_huge => |a| maths::cos(QuarterTurns::of_huge(a));

    fn tan<N: Maths>(a: N) -> N {
        maths::tan(QuarterTurns::of(a))
    } unless maths::is_huge => |a| maths::tan(QuarterTurns::of_huge(a));

    fn asin<N: Maths>(a: N) -> N {
        maths::asin(a)
    }

    fn acos<N: Maths>(a: N) -> N {
        maths::acos(a)
    }

    fn atan<N: Maths>(a: N) -> N {
        maths::atan2(a, N::one())
    }

    fn sinh<N: Maths>(a: N) -> N {
        maths::sinh(a)
    }

    fn cosh<N: Maths>(a: N) -> N {
        maths::cosh(a)
    }

    fn tanh<N: Maths>(a: N) -> N {
        maths::tanh(a)
    }

    fn erf<N: Maths>(a: N) -> N {
        maths::erf(a)
    }

    fn rsqrt<N: Maths>(a: N) -> N {
        N::one() / a.square_root()
    }

    fn sigmoid<N: Maths>(a: N) -> N {
        maths::sigmoid(a)
    }

    fn silu<N: Maths>(a: N) -> N {
        maths::silu(a)
    }

    fn gelu<N: Maths>(a: N) -> N {
        maths::gelu(a)
    }

    fn pow<N: Maths>(a: N, b: N) -> N {
        maths::pow(a, b)
    }

    fn atan2<N: Maths>(a: N, b: N) -> N {
        maths::atan2(a, b)
    }
);

#[inline(always)]
fn is_a_shift<N: Integer>(count: N) -> N::Truth {
    count.and(N::of(-N::WIDTH)).equals(N::zero())
}

/// The most inputs that an operation may have.
pub const MAX_INPUTS: usize = 3;

/// One of the functions above at the type `N`, as a back end sees it.
pub trait Definition<N: Value> {
    /// A tuple.
    type Inputs: Copy;
    type Output;
    const IS_MATHS: bool;
    const HAS_RARE_CASE: bool = false;

    /// The result, unless the inputs are rare ones.
    fn apply(inputs: Self::Inputs) -> Self::Output;

    #[inline(always)]
    fn is_rare(_: Self::Inputs) -> N::Truth {
        N::Truth::least()
    }

    #[inline(always)]
    fn apply_rare(inputs: Self::Inputs) -> Self::Output {
        Self::apply(inputs)
    }
}

pub struct Signature {
    pub inputs: &'static [Role],
    pub result: Role,
    /// Whether its bound is [`Maths`].
    pub is_maths: bool,
    only_moves_bits: bool,
}

impl Op {
    #[inline]
    pub fn signature(self) -> &'static Signature {
        &SIGNATURES[self as usize]
    }

    /// The dtypes, and the back end's code, when the last input is of `dtype`.
    #[inline(always)]
    pub fn at<B: Backend>(self, dtype: Dtype) -> Result<(Typing, B)> {
        let signature = self.signature();
        let stored = if signature.only_moves_bits { dtype.as_bits() } else { dtype };
        let (computed, result) = (computed_as(stored), signature.result.dtype(dtype));
        let code = self
            .instance(computed)
            .ok_or_else(|| meaningless(self.name(), dtype, |it| self.instance(it)))?;
        Ok((Typing { stored, computed, result }, code))
    }

    /// The dtype of the result, when that of the last input is `dtype`.
    #[inline(always)]
    pub fn result(self, dtype: Dtype) -> Result<Dtype> {
        self.at(dtype).map(|(typing, ())| typing.result)
    }

    /// Whether `operands` are the output and then the inputs, with the dtypes that this operation
    /// needs when its last input is of `dtype`.
    #[inline(always)]
    pub fn takes(self, dtype: Dtype, operands: &[View]) -> bool {
        let Signature { inputs, result, .. } = self.signature();
        let fits = |(role, input): (&Role, &View)| role.dtype(dtype) == input.dtype();
        operands.len() == 1 + inputs.len()
            && fits((result, &operands[0]))
            && inputs.iter().zip(&operands[1..]).all(fits)
    }
}
