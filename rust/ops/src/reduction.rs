//! The reductions.

use crate::catalogue::reductions;
use crate::family::Instance;
use crate::number::{Arithmetic, Ordered, Value};
use crate::typing::{Role, Typing, computed_as, meaningless};
use nx_array_core::layout::resolve_axis;
use nx_array_core::{Dtype, Kind, Result, Shape, require};

/// A reduction of elements of type `N`.
///
/// A schedule lifts each element to a state, joins the states in an order of its own, and finishes
/// the one that is left. So `join` must be commutative, and associative but for rounding.
pub trait Reducer<N: Value> {
    type Output;
    /// A tuple of values.
    type State: Copy;

    /// Whether `lift` looks at the index. Keeping count of it stops some axes from merging.
    const USES_INDEX: bool = false;
    /// The result for no elements, or `None` if that is an error.
    const OF_NOTHING: Option<f64> = None;

    /// The state that leaves any other unchanged when the two are joined.
    fn identity() -> Self::State;
    /// `index` is the element's place, in C order, among those that are reduced together.
    fn lift(element: N, index: N::Index) -> Self::State;
    fn join(a: Self::State, b: Self::State) -> Self::State;
    fn finish(state: Self::State) -> Self::Output;
}

/// The items of a [`Reducer`] whose state is its result so far.
macro_rules! fold {
    ($identity:expr, $join:expr) => {
        type State = (N,);

        #[inline(always)]
        fn identity() -> (N,) {
            ($identity,)
        }

        #[inline(always)]
        fn lift(element: N, _: N::Index) -> (N,) {
            (element,)
        }

        #[inline(always)]
        fn join((a,): (N,), (b,): (N,)) -> (N,) {
            ($join(a, b),)
        }

        #[inline(always)]
        fn finish((total,): (N,)) -> N {
            total
        }
    };
}

reductions!(
    impl<N: Arithmetic> Reducer<N> for sum {
        type Output = N;
        const OF_NOTHING: Option<f64> = Some(0.0);
        fold!(N::zero(), N::plus);
    }

    impl<N: Ordered> Reducer<N> for min {
        type Output = N;
        fold!(N::greatest(), N::lesser);
    }

    impl<N: Ordered> Reducer<N> for max {
        type Output = N;
        fold!(N::least(), N::greater);
    }

    /// The index of the first NaN, or else of the first of the greatest. The two zeros tie.
    impl<N: Ordered> Reducer<N> for argmax {
        type Output = N::Index;
        type State = (N, N::Index);
        const USES_INDEX: bool = true;

        #[inline(always)]
        fn identity() -> Self::State {
            (N::least(), N::Index::greatest())
        }

        #[inline(always)]
        fn lift(element: N, index: N::Index) -> Self::State {
            (element, index)
        }

        #[inline(always)]
        fn join((a, i): Self::State, (b, j): Self::State) -> Self::State {
            let is_above = |x: N, y: N| y.is_below(x) | (y.equals(y) & !x.equals(x));
            let keeps_a = is_above(a, b) | (!is_above(b, a) & i.is_below(j));
            (N::select(keeps_a, a, b), N::Index::select(keeps_a, i, j))
        }

        #[inline(always)]
        fn finish((_, index): Self::State) -> N::Index {
            index
        }
    }
);

/// The constants of a [`Reducer`].
struct Constants {
    uses_index: bool,
    of_nothing: Option<f64>,
}

impl<R: Reducer<T>, T: Value> Instance<R, T> for Constants {
    fn make() -> Constants {
        Constants { uses_index: R::USES_INDEX, of_nothing: R::OF_NOTHING }
    }
}

/// A reduction that is well defined for the dtype and the axes that it was given.
pub struct Request {
    pub reduction: Reduction,
    pub typing: Typing,
    /// For each axis of the input.
    pub is_reduced: Vec<bool>,
    pub uses_index: bool,
    /// The value of every result, if the reduced axes have no element.
    pub constant: Option<f64>,
}

impl Reduction {
    pub fn result_role(self) -> Role {
        RESULTS[self as usize]
    }

    /// Checks a reduction of an array of `shape` whose elements are first converted to `dtype`.
    /// `None` stands for all the axes.
    pub fn request(self, dtype: Dtype, shape: &[i64], axes: Option<&[i64]>) -> Result<Request> {
        let computed = computed_as(dtype);
        require!(
            self != Reduction::sum || dtype.kind() != Kind::Boolean,
            "cannot sum into {dtype}: sum into an integer, or take the max"
        );
        let Constants { uses_index, of_nothing } =
            self.instance(computed).ok_or_else(|| meaningless(self.name(), dtype))?;
        let mut is_reduced = vec![axes.is_none(); shape.len()];
        for &axis in axes.unwrap_or_default() {
            let slot = &mut is_reduced[resolve_axis(axis, shape.len())?];
            require!(!std::mem::replace(slot, true), "axis {axis} is repeated");
        }
        let reduces_nothing = shape.iter().zip(&is_reduced).any(|(&extent, &is)| is && extent == 0);
        require!(
            of_nothing.is_some() || !reduces_nothing,
            "there is no element along the reduced axes of shape {}",
            Shape(shape)
        );
        let typing = Typing { stored: dtype, computed, result: self.result_role().dtype(dtype) };
        let constant = of_nothing.filter(|_| reduces_nothing);
        Ok(Request { reduction: self, typing, is_reduced, uses_index, constant })
    }
}

impl Request {
    /// The shape of the result, given the input's.
    pub fn shape(&self, input: &[i64], keep_dims: bool) -> Vec<i64> {
        let extent =
            |(&extent, &is): (&i64, &bool)| if is { keep_dims.then_some(1) } else { Some(extent) };
        input.iter().zip(&self.is_reduced).filter_map(extent).collect()
    }

    /// The back end's code for it.
    pub fn code<B: Backend>(&self) -> B {
        self.reduction.instance(self.typing.computed).expect("the request was checked")
    }

    /// The dtypes that an element of `input` is converted to in turn, on its way to `lift`.
    pub fn conversions(&self, input: Dtype) -> Vec<Dtype> {
        let Typing { stored, computed, .. } = self.typing;
        // A float saturates at the range of the integer that was asked for, which may be narrower.
        let saturates = stored.is_integer() && matches!(input.kind(), Kind::Float | Kind::Complex);
        let mut path = vec![input, if saturates { stored } else { computed }, computed];
        path.dedup();
        path.split_off(1)
    }
}
