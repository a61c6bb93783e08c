//! The reductions.

mod request;

use crate::catalogue::reductions;
use crate::fold::{
    Batch, Deviations, FirstExtreme, Fold, Greatest, Least, Product, Sum, SumFromPivot, share,
};
use crate::maths;
use crate::number::{Float, Integer, Number, Ordered, Ring, Truth, Value};
use crate::typing::Role;
pub use request::{Request, marked};

/// A reduction of elements of type `N`.
///
/// A schedule turns each [batch](crate::fold) into a state:
///
/// ```text
/// pivot = pivot(fold of Search over the elements)
/// state = summarise(fold of Terms over each term(centre(element, pivot)))
/// ```
///
/// It joins the states in an order of its own, and finishes the one that is left. So `join` must be
/// commutative, and associative but for rounding. It may be slow, since it runs once for a batch.
pub trait Reducer<N: Value> {
    type Output;
    /// A tuple of values.
    type State: Copy;
    type Search: Fold<N, State = (N,)>;
    type Terms: Fold<N>;

    /// If not, there is no search. Unless it uses indices, the fold of `Terms` is then the state.
    const HAS_PIVOT: bool = true;
    /// If not, an element is its own term.
    const MAKES_TERMS: bool = false;
    /// Whether it looks at indices. Keeping count of them stops some axes from merging.
    const USES_INDEX: bool = false;
    /// The result for no elements, or `None` if that is an error.
    const OF_NOTHING: Option<f64> = None;

    #[inline(always)]
    fn pivot(found: N, _: Batch<N>) -> N {
        found
    }

    #[inline(always)]
    fn centre(element: N, _pivot: N) -> N {
        element
    }

    #[inline(always)]
    fn term(centred: N) -> N {
        centred
    }

    fn summarise(terms: <Self::Terms as Fold<N>>::State, batch: Batch<N>) -> Self::State;
    /// The state that leaves any other unchanged when the two are joined.
    fn identity() -> Self::State;
    fn join(a: Self::State, b: Self::State) -> Self::State;
    /// `divisor` is the count of the elements, less the request's correction.
    fn finish(state: Self::State, divisor: N::Index) -> Self::Output;
}

/// The items of a [`Reducer`] that is one fold, and how it finishes its total.
macro_rules! one_fold {
    ($fold:ty) => {
        one_fold!($fold, |total, _| total);
    };
    ($fold:ty, |$total:ident, $divisor:pat_param| $finish:expr) => {
        type State = (N,);
        type Search = $fold;
        type Terms = $fold;
        const HAS_PIVOT: bool = false;

        #[inline(always)]
        fn summarise(total: (N,), _: Batch<N>) -> (N,) {
            total
        }

        #[inline(always)]
        fn identity() -> (N,) {
            <$fold as Fold<N>>::identity()
        }

        #[inline(always)]
        fn join(a: (N,), b: (N,)) -> (N,) {
            <$fold as Fold<N>>::join(a, b)
        }

        #[inline(always)]
        fn finish(($total,): (N,), $divisor: N::Index) -> N {
            $finish
        }
    };
}
pub(crate) use one_fold;

/// The items of a [`Reducer`] that gives the index of a [`FirstExtreme`].
macro_rules! first_extreme {
    ($fold:ty) => {
        type State = (N, N::Index);
        type Search = Greatest;
        type Terms = $fold;
        const HAS_PIVOT: bool = false;
        const USES_INDEX: bool = true;

        #[inline(always)]
        fn summarise((extreme, place): (N, N::Place), batch: Batch<N>) -> Self::State {
            let place =
                N::Place::select(place.equals(N::Place::greatest()), N::Place::of(0), place);
            (extreme, batch.first_index.plus(N::index_of(place).times(batch.index_step)))
        }

        #[inline(always)]
        fn identity() -> Self::State {
            (<$fold as Fold<N>>::identity().0, N::Index::greatest())
        }

        #[inline(always)]
        fn join(a: Self::State, b: Self::State) -> Self::State {
            <$fold>::better(a, b)
        }

        #[inline(always)]
        fn finish((_, index): Self::State, _: N::Index) -> N::Index {
            index
        }
    };
}

reductions!(
    impl<N: Ring> Reducer<N> for sum {
        type Output = N;
        const OF_NOTHING: Option<f64> = Some(0.0);
        one_fold!(Sum);
    }

    impl<N: Ordered> Reducer<N> for min {
        type Output = N;
        one_fold!(Least);
    }

    impl<N: Ordered> Reducer<N> for max {
        type Output = N;
        one_fold!(Greatest);
    }

    impl<N: Ordered> Reducer<N> for argmax {
        type Output = N::Index;
        first_extreme!(FirstExtreme<true>);
    }

    impl<N: Ordered> Reducer<N> for argmin {
        type Output = N::Index;
        first_extreme!(FirstExtreme<false>);
    }

    impl<N: Ring> Reducer<N> for prod {
        type Output = N;
        const OF_NOTHING: Option<f64> = Some(1.0);
        one_fold!(Product);
    }

    impl<N: Truth> Reducer<N> for any {
        type Output = N;
        const OF_NOTHING: Option<f64> = Some(0.0);
        one_fold!(Greatest);
    }

    impl<N: Truth> Reducer<N> for all {
        type Output = N;
        const OF_NOTHING: Option<f64> = Some(1.0);
        one_fold!(Least);
    }

    impl<N: Float> Reducer<N> for mean {
        type Output = N;
        const OF_NOTHING: Option<f64> = Some(f64::NAN);
        one_fold!(Sum, |total, count| total / N::of_index(count));
    }

    /// Squares are taken of the differences from a batch's own mean, so nothing large cancels.
    impl<N: Float> Reducer<N> for var {
        type Output = N;
        /// The count; the mean, as a pivot and an offset from it; and the uncorrected variance. A
        /// mean in one float would lose the digits by which large elements differ.
        type State = (N, N, N, N);
        type Search = SumFromPivot;
        type Terms = Deviations;
        const OF_NOTHING: Option<f64> = Some(f64::NAN);

        #[inline(always)]
        fn pivot(sum_from_first: N, batch: Batch<N>) -> N {
            batch.pivot + sum_from_first * share(batch)
        }

        #[inline(always)]
        fn summarise((deviations, mean_square): (N, N), batch: Batch<N>) -> Self::State {
            let (offset, zero) = (deviations * share(batch), N::of(0.0));
            let variance = mean_square - offset * offset;
            let variance = N::select(variance.is_below(zero), zero, variance);
            let variance = N::select(mean_square.equals(N::greatest()), mean_square, variance);
            (N::of_index(batch.count), batch.pivot, offset, variance)
        }

        #[inline(always)]
        fn identity() -> Self::State {
            (N::zero(), N::zero(), N::zero(), N::zero())
        }

        #[inline(always)]
        fn join(a: Self::State, b: Self::State) -> Self::State {
            let (count, gap) = (a.0 + b.0, (b.1 - a.1) + (b.2 - a.2));
            let (of_a, of_b) = (a.0 / count, b.0 / count);
            let variance = (a.3 * of_a + b.3 * of_b) + (gap * of_a) * (gap * of_b);
            let (has_no_a, has_no_b) = (a.0.equals(N::zero()), b.0.equals(N::zero()));
            let choose = |a, b, both| N::select(has_no_a, b, N::select(has_no_b, a, both));
            let offset = choose(a.2, b.2, a.2 + gap * of_b);
            (count, N::select(has_no_a, b.1, a.1), offset, choose(a.3, b.3, variance))
        }

        #[inline(always)]
        fn finish((count, _, _, variance): Self::State, divisor: N::Index) -> N {
            variance * (count / N::of_index(divisor))
        }
    }

    /// Exponentials are taken of the differences from the greatest element, so none overflows.
    impl<N: Float> Reducer<N> for logsumexp {
        type Output = N;
        /// The pivot, and the sum of the terms.
        type State = (N, N);
        type Search = Greatest;
        type Terms = Sum;
        const MAKES_TERMS: bool = true;
        const OF_NOTHING: Option<f64> = Some(f64::NEG_INFINITY);

        /// From a pivot of -inf, the difference of -inf would be NaN.
        #[inline(always)]
        fn pivot(greatest: N, _: Batch<N>) -> N {
            N::select(greatest.equals(N::least()), least_finite(), greatest)
        }

        #[inline(always)]
        fn centre(element: N, pivot: N) -> N {
            element - pivot
        }

        #[inline(always)]
        fn term(centred: N) -> N {
            maths::exp_of_negative(centred)
        }

        #[inline(always)]
        fn summarise((total,): (N,), batch: Batch<N>) -> (N, N) {
            (batch.pivot, total)
        }

        #[inline(always)]
        fn identity() -> (N, N) {
            (least_finite(), N::of(0.0))
        }

        #[inline(always)]
        fn join(a: (N, N), b: (N, N)) -> (N, N) {
            let (is_b, scale) = (a.0.is_below(b.0), Self::term(-(a.0 - b.0).magnitude()));
            let total = N::select(is_b, a.1, b.1).mul_add(scale, N::select(is_b, b.1, a.1));
            (a.0.greater(b.0), total)
        }

        #[inline(always)]
        fn finish((pivot, total): (N, N), _: N::Index) -> N {
            N::select(
                pivot.equals(N::greatest()),
                pivot,
                pivot + maths::log_of_any(total, maths::log),
            )
        }
    }
);

#[inline(always)]
fn least_finite<N: Float>() -> N {
    N::of_bits(N::least().bits().plus(N::Bits::of(-1)))
}

impl Reduction {
    pub fn result_role(self) -> Role {
        RESULTS[self as usize]
    }
}
