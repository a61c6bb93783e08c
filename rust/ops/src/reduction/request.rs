//! Checking a reduction's dtype and axes.

use super::{Backend, Reducer, Reduction};
use crate::family::Instance;
use crate::number::Value;
use crate::typing::{Typing, check_total, computed_as, meaningless};
use nx_array_core::layout::resolve_axis;
use nx_array_core::{Dtype, Few, Result, Shape, require};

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
    pub is_reduced: Few<bool>,
    pub uses_index: bool,
    /// The value of every result, if the reduced axes have no element.
    pub constant: Option<f64>,
    /// For [`Reducer::finish`].
    pub divisor: i64,
}

/// For each axis, whether it is among `axes`. `None` stands for all of them.
pub fn marked(axes: Option<&[i64]>, rank: usize) -> Result<Few<bool>> {
    let mut is_marked: Few<bool> = (0..rank).map(|_| axes.is_none()).collect();
    for &axis in axes.unwrap_or_default() {
        let slot = &mut is_marked[resolve_axis(axis, rank)?];
        require!(!std::mem::replace(slot, true), "axis {axis} is repeated");
    }
    Ok(is_marked)
}

impl Reduction {
    /// Checks a reduction of an array of `shape` whose elements are first converted to `dtype`.
    /// `None` stands for all the axes.
    pub fn request(self, dtype: Dtype, shape: &[i64], axes: Option<&[i64]>) -> Result<Request> {
        match self {
            Reduction::sum => check_total("sum", dtype)?,
            Reduction::prod => check_total("multiply", dtype)?,
            _ => {}
        }
        let computed = computed_as(dtype);
        let Constants { uses_index, of_nothing } = (self.instance(computed))
            .ok_or_else(|| meaningless(self.name(), dtype, |it| self.instance(it)))?;
        let is_reduced = marked(axes, shape.len())?;
        let reduced = shape.iter().zip(&*is_reduced).filter(|(_, is)| **is);
        let divisor = reduced.fold(1i64, |count, (&extent, _)| count.saturating_mul(extent));
        require!(
            of_nothing.is_some() || divisor > 0,
            "there is no element along the reduced axes of shape {}",
            Shape(shape)
        );
        let typing = Typing { stored: dtype, computed, result: self.result_role().dtype(dtype) };
        let constant = of_nothing.filter(|_| divisor == 0);
        Ok(Request { reduction: self, typing, is_reduced, uses_index, constant, divisor })
    }
}

impl Request {
    /// The same, dividing by the count less `correction`, or by 0 if that is negative.
    pub fn corrected_by(self, correction: i64) -> Request {
        Request { divisor: self.divisor.saturating_sub(correction).max(0), ..self }
    }

    /// The shape of the result, given the input's.
    #[inline(always)]
    pub fn shape(&self, input: &[i64], keep_dims: bool) -> Few<i64> {
        let extent =
            |(&extent, &is): (&i64, &bool)| if is { keep_dims.then_some(1) } else { Some(extent) };
        input.iter().zip(&*self.is_reduced).filter_map(extent).collect()
    }

    /// Whether an output, which must have the result's shape, has the reduced axes too.
    #[inline]
    pub fn keeps_dims(&self, output: &[i64], input: &[i64]) -> bool {
        let keeps_dims = output.len() == input.len();
        assert!(output.iter().eq(&*self.shape(input, keeps_dims)));
        keeps_dims
    }

    /// The back end's code for it.
    pub fn code<B: Backend>(&self) -> B {
        self.reduction.instance(self.typing.computed).expect("the request was checked")
    }
}
