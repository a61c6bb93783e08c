//! The cheap inner steps of reductions.
//!
//! A schedule cuts the reduced elements into *batches* that it can read twice: a tile that is in the
//! cache, or what a GPU's thread has in its registers. A fold runs over one batch.

use crate::number::{Arithmetic, Float, Ordered, Value};

/// What is known of a batch.
#[derive(Clone, Copy)]
pub struct Batch<N: Value> {
    /// A value to measure the elements from. The first fold is given one of them.
    pub pivot: N,
    pub count: N::Index,
    /// The element at `place` has the index `first_index + place * index_step`. That is its position,
    /// in C order, among all those that are reduced together. The step is not negative.
    pub first_index: N::Index,
    pub index_step: N::Index,
}

/// A schedule lifts each element to a state, and joins the states in an order of its own. So `join`
/// must be commutative, and associative but for rounding.
pub trait Fold<N: Value> {
    /// A tuple of values.
    type State: Copy;

    /// The state that leaves any other unchanged when the two are joined.
    fn identity() -> Self::State;
    fn lift(element: N, place: N::Place, batch: Batch<N>) -> Self::State;
    fn join(a: Self::State, b: Self::State) -> Self::State;
}

/// Defines folds whose state is one value.
macro_rules! folds {
    ($(
        $(#[$doc:meta])*
        $name:ident<N: $bound:ident> -> $T:ty:
            $identity:expr, $join:expr, |$x:pat_param, $place:pat_param, $batch:pat_param| $lift:expr;
    )*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl<N: $bound> Fold<N> for $name {
            type State = ($T,);

            #[inline(always)]
            fn identity() -> ($T,) {
                ($identity,)
            }

            #[inline(always)]
            fn lift($x: N, $place: N::Place, $batch: Batch<N>) -> ($T,) {
                ($lift,)
            }

            #[inline(always)]
            fn join((a,): ($T,), (b,): ($T,)) -> ($T,) {
                ($join(a, b),)
            }
        }
    )*};
}

folds! {
    Sum<N: Arithmetic> -> N: N::zero(), N::plus, |x, _, _| x;
    Product<N: Arithmetic> -> N: N::one(), N::times, |x, _, _| x;
    Least<N: Ordered> -> N: N::greatest(), N::lesser, |x, _, _| x;
    Greatest<N: Ordered> -> N: N::least(), N::greater, |x, _, _| x;
    SumOfSquares<N: Float> -> N: N::zero(), N::plus, |x, _, _| x * x;
    SumFromPivot<N: Float> -> N: N::zero(), N::plus, |x, _, batch| x - batch.pivot;
    /// The least place of an element that is the pivot, or a NaN.
    FirstPivot<N: Ordered> -> N::Place: N::Place::greatest(), N::Place::lesser, |x, place, batch| {
        N::Place::select(x.equals(batch.pivot) | !x.equals(x), place, N::Place::greatest())
    };
}

/// The sum of the differences from the pivot, and the mean of their squares. Each square is divided
/// before it is added, so that the total overflows only if the mean does.
pub struct Deviations;

impl<N: Float> Fold<N> for Deviations {
    type State = (N, N);

    #[inline(always)]
    fn identity() -> (N, N) {
        (N::zero(), N::zero())
    }

    #[inline(always)]
    fn lift(element: N, _: N::Place, batch: Batch<N>) -> (N, N) {
        let deviation = element - batch.pivot;
        (deviation, deviation * share(batch) * deviation)
    }

    #[inline(always)]
    fn join(a: (N, N), b: (N, N)) -> (N, N) {
        (a.0 + b.0, a.1 + b.1)
    }
}

/// The weight of one element in a mean.
#[inline(always)]
pub(crate) fn share<N: Float>(batch: Batch<N>) -> N {
    N::one() / N::of_index(batch.count)
}
