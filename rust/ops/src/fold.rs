//! The cheap inner steps of reductions.
//!
//! A schedule cuts the reduced elements into *batches* that it can read twice: a tile that is in
//! the cache, or what a GPU's thread has in its registers. A fold runs over one batch.

use crate::number::{Arithmetic, Float, Ordered, Value};

/// What is known of a batch.
#[derive(Clone, Copy)]
pub struct Batch<N: Value> {
    /// A value to measure the elements from. The first fold is given one of them.
    pub pivot: N,
    pub count: N::Index,
    /// The element at `place` has the index `first_index + place * index_step`. That is its
    /// position, in C order, among all those that are reduced together. The step is not negative,
    /// and the first place is 0.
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

    /// [`Fold::join`], when all the places of one state come before those of the other.
    #[inline(always)]
    fn join_in_order(early: Self::State, late: Self::State) -> Self::State {
        Self::join(early, late)
    }

    /// For a fold of truth values, whether no later element can change the state.
    #[inline(always)]
    fn is_decided(_: Self::State) -> N::Truth {
        N::Truth::least()
    }
}

/// Defines folds whose state is one value.
macro_rules! folds {
    ($(
        $(#[$doc:meta])*
        $name:ident<N: $bound:ident>:
            $identity:expr, $join:expr, |$x:pat_param, $batch:pat_param| $lift:expr
            $(, decided by $last:expr)?;
    )*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl<N: $bound> Fold<N> for $name {
            type State = (N,);

            #[inline(always)]
            fn identity() -> (N,) {
                ($identity,)
            }

            #[inline(always)]
            fn lift($x: N, _: N::Place, $batch: Batch<N>) -> (N,) {
                ($lift,)
            }

            #[inline(always)]
            fn join((a,): (N,), (b,): (N,)) -> (N,) {
                ($join(a, b),)
            }

            $(
                #[inline(always)]
                fn is_decided((state,): (N,)) -> N::Truth {
                    state.equals($last)
                }
            )?
        }
    )*};
}

folds! {
    Sum<N: Arithmetic>: N::zero(), N::plus, |x, _| x;
    Product<N: Arithmetic>: N::one(), N::times, |x, _| x;
    Least<N: Ordered>: N::greatest(), N::lesser, |x, _| x, decided by N::least();
    Greatest<N: Ordered>: N::least(), N::greater, |x, _| x, decided by N::greatest();
    SumOfSquares<N: Float>: N::zero(), N::plus, |x, _| x * x;
    SumFromPivot<N: Float>: N::zero(), N::plus, |x, batch| x - batch.pivot;
}

/// The first NaN, or else the first of the greatest elements or of the least, and its place. The
/// two zeros tie. If every element is the identity's, the place may be the identity's too.
pub struct FirstExtreme<const IS_GREATEST: bool>;

impl<const IS_GREATEST: bool> FirstExtreme<IS_GREATEST> {
    #[inline(always)]
    fn beats<N: Ordered>(x: N, y: N) -> N::Truth {
        y.equals(y) & !if IS_GREATEST { x.is_at_most(y) } else { y.is_at_most(x) }
    }

    /// The join, for any type of position.
    #[inline(always)]
    pub(crate) fn better<N: Ordered, P: Ordered<Truth = N::Truth>>(
        (a, i): (N, P),
        (b, j): (N, P),
    ) -> (N, P) {
        let keeps_a = Self::beats(a, b) | (!Self::beats(b, a) & i.is_below(j));
        (N::select(keeps_a, a, b), P::select(keeps_a, i, j))
    }
}

impl<N: Ordered, const IS_GREATEST: bool> Fold<N> for FirstExtreme<IS_GREATEST> {
    type State = (N, N::Place);

    #[inline(always)]
    fn identity() -> Self::State {
        (if IS_GREATEST { N::least() } else { N::greatest() }, N::Place::greatest())
    }

    #[inline(always)]
    fn lift(element: N, place: N::Place, _: Batch<N>) -> Self::State {
        (element, place)
    }

    #[inline(always)]
    fn join(a: Self::State, b: Self::State) -> Self::State {
        Self::better(a, b)
    }

    #[inline(always)]
    fn join_in_order((a, i): Self::State, (b, j): Self::State) -> Self::State {
        let takes_b = Self::beats(b, a);
        (N::select(takes_b, b, a), N::Place::select(takes_b, j, i))
    }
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
