//! The row kernels: each reduces along one axis, and then maps the elements with the result.

use crate::catalogue::catalogue;
use crate::fold::{Batch, Fold, SumOfSquares};
use crate::maths;
use crate::number::{Float, Value};
use crate::reduction::{Reducer, logsumexp, one_fold, var};
use crate::typing::{Typing, computed_as, meaningless};
use nx_array_core::layout::resolve_axis;
use nx_array_core::{Dtype, Result, require};

pub type StateOf<K, N> = <<K as Normaliser<N>>::Reducer as Reducer<N>>::State;

pub trait Normaliser<N: Value> {
    type Reducer: Reducer<N>;
    /// A tuple of values, which is computed once for many elements.
    type Factors: Copy;

    /// Whether `result` is given the reducer's term of each element, and not the element.
    const TAKES_TERMS: bool = false;
    /// Whether it has a scale and a bias.
    const IS_AFFINE: bool = false;

    /// `own` is the state of the elements' own batch if it takes terms, and otherwise unspecified.
    fn factors(
        row: StateOf<Self, N>,
        own: StateOf<Self, N>,
        len: N::Index,
        epsilon: N,
    ) -> Self::Factors;
    fn result(value: N, factors: Self::Factors, scale: N, bias: N) -> N;
}

catalogue!(RowKernel, Backend: softmax Float, log_softmax Float, layer_norm Float, rms_norm Float);

impl<N: Float> Normaliser<N> for softmax {
    type Reducer = logsumexp;
    type Factors = (N,);
    const TAKES_TERMS: bool = true;

    #[inline(always)]
    fn factors((pivot, total): (N, N), (own_pivot, _): (N, N), _: N::Index, _: N) -> (N,) {
        (maths::exp_of_negative(own_pivot - pivot) / total,)
    }

    #[inline(always)]
    fn result(term: N, (factor,): (N,), _: N, _: N) -> N {
        term * factor
    }
}

impl<N: Float> Normaliser<N> for log_softmax {
    type Reducer = logsumexp;
    type Factors = (N, N);

    #[inline(always)]
    fn factors((pivot, total): (N, N), _: (N, N), _: N::Index, _: N) -> (N, N) {
        (pivot, maths::log_of_any(total, maths::log))
    }

    #[inline(always)]
    fn result(element: N, (pivot, log_of_total): (N, N), _: N, _: N) -> N {
        (element - pivot) - log_of_total
    }
}

impl<N: Float> Normaliser<N> for layer_norm {
    type Reducer = var;
    type Factors = (N, N, N);
    const IS_AFFINE: bool = true;

    #[inline(always)]
    fn factors(row: (N, N, N, N), _: (N, N, N, N), _: N::Index, epsilon: N) -> (N, N, N) {
        let (_, pivot, offset, variance) = row;
        (pivot, offset, N::one() / (variance + epsilon).square_root())
    }

    #[inline(always)]
    fn result(element: N, (pivot, offset, factor): (N, N, N), scale: N, bias: N) -> N {
        (((element - pivot) - offset) * factor).mul_add(scale, bias)
    }
}

#[doc(hidden)]
pub struct MeanSquare;

impl<N: Float> Reducer<N> for MeanSquare {
    type Output = N;
    one_fold!(SumOfSquares, |total, count| total / N::of_index(count));
}

impl<N: Float> Normaliser<N> for rms_norm {
    type Reducer = MeanSquare;
    type Factors = (N,);
    const IS_AFFINE: bool = true;

    #[inline(always)]
    fn factors(row: (N,), _: (N,), len: N::Index, epsilon: N) -> (N,) {
        (N::one() / (MeanSquare::finish(row, len) + epsilon).square_root(),)
    }

    #[inline(always)]
    fn result(element: N, (factor,): (N,), scale: N, _: N) -> N {
        element * factor * scale
    }
}

/// The scale and the bias that change nothing.
pub const NO_SCALE_OR_BIAS: [f64; 2] = [1.0, -0.0];

/// A row kernel that is well defined for the dtype and the axis that it was given.
pub struct Request {
    pub kernel: RowKernel,
    pub typing: Typing,
    pub axis: usize,
    pub epsilon: f64,
}

impl RowKernel {
    pub fn request(self, dtype: Dtype, rank: usize, axis: i64, epsilon: f64) -> Result<Request> {
        let (computed, at) = (computed_as(dtype), |dtype| self.instance::<()>(dtype));
        at(computed).ok_or_else(|| meaningless(self.name(), dtype, at))?;
        require!(epsilon >= 0.0, "epsilon is {epsilon}, and must be 0 or more");
        let typing = Typing::of(dtype);
        Ok(Request { kernel: self, typing, axis: resolve_axis(axis, rank)?, epsilon })
    }
}

impl Request {
    /// The back end's code for it.
    pub fn code<B: Backend>(&self) -> B {
        self.kernel.instance(self.typing.computed).expect("the request was checked")
    }
}
