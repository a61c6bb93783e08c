//! The elementwise operations.
//!
//! A function's bound says which dtypes it is defined for. Each parameter, and the result, is `N`
//! or `N::Truth`, and the last parameter is `N`.

use crate::catalogue::elementwise;
use crate::number::{Arithmetic, Float, Number, Ordered, Value};
use crate::typing::{Role, Typing, computed_as, meaningless};
use nx_array_core::{Dtype, Result, View};

elementwise!(
    fn add<N: Number>(a: N, b: N) -> N {
        a.plus(b)
    }

    fn sub<N: Arithmetic>(a: N, b: N) -> N {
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

    fn neg<N: Arithmetic>(a: N) -> N {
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
);

/// The most inputs that an operation may have.
pub const MAX_INPUTS: usize = 3;

/// One of the functions above at the type `N`, as a back end sees it.
pub trait Definition<N> {
    /// A tuple.
    type Inputs: Copy;
    type Output;

    fn apply(inputs: Self::Inputs) -> Self::Output;
}

pub struct Signature {
    pub inputs: &'static [Role],
    pub result: Role,
    only_moves_bits: bool,
}

impl Op {
    #[inline]
    pub fn signature(self) -> &'static Signature {
        &SIGNATURES[self as usize]
    }

    /// The dtypes, and the back end's code, when the last input is of `dtype`.
    #[inline]
    pub fn at<B: Backend>(self, dtype: Dtype) -> Result<(Typing, B)> {
        let signature = self.signature();
        let stored = if signature.only_moves_bits { dtype.as_bits() } else { dtype };
        let (computed, result) = (computed_as(stored), signature.result.dtype(dtype));
        let code = self.instance(computed).ok_or_else(|| meaningless(self.name(), dtype))?;
        Ok((Typing { stored, computed, result }, code))
    }

    /// The dtype of the result, when that of the last input is `dtype`.
    #[inline]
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
