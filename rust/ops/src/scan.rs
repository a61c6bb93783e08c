//! The scans: running totals along one axis.

use crate::catalogue::catalogue;
use crate::fold::Fold;
use crate::number::{Ring, Value};
use crate::reduction::{Reducer, prod, sum};
use crate::typing::{Typing, check_total};
use nx_array_core::layout::resolve_axis;
use nx_array_core::{Dtype, Result};

/// Each result is a reduction, which is one fold, of the elements up to its own.
pub trait Scanner<N: Value> {
    type Reducer: Reducer<N, State = (N,), Output = N, Terms: Fold<N, State = (N,)>>;
}

catalogue!(Scan, Backend: cumsum Ring, cumprod Ring);

impl<N: Ring> Scanner<N> for cumsum {
    type Reducer = sum;
}

impl<N: Ring> Scanner<N> for cumprod {
    type Reducer = prod;
}

/// A scan that is well defined for the dtype and the axis that it was given.
pub struct Request {
    pub scan: Scan,
    pub typing: Typing,
    pub axis: usize,
}

impl Scan {
    /// Checks a scan of an array of that rank, whose elements are first converted to `dtype`.
    pub fn request(self, dtype: Dtype, rank: usize, axis: i64) -> Result<Request> {
        check_total(if self == Scan::cumsum { "sum" } else { "multiply" }, dtype)?;
        let typing = Typing::of(dtype);
        Ok(Request { scan: self, typing, axis: resolve_axis(axis, rank)? })
    }
}

impl Request {
    /// The back end's code for it.
    pub fn code<B: Backend>(&self) -> B {
        self.scan.instance(self.typing.computed).expect("the request was checked")
    }
}
