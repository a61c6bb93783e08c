//! The two sides of a copy, cut into pieces. The *current piece* is all of it at first, and a part
//! of it inside the callback of `halves` or `in_pieces`.

use crate::axes::{Dim, ordered_axes, volume};
use crate::{Dtype, LayoutBuf, Result, View};

/// Two views of one shape and dtype, with the axes in the memory order of side 0.
pub struct Pair<'a> {
    sides: [View<'a>; 2],
    dims: Vec<Dim>,
    firsts: [i64; 2],
}

impl<'a> Pair<'a> {
    /// The views must not be empty.
    pub fn new(sides: [View<'a>; 2]) -> Pair<'a> {
        assert!(sides[0].shape() == sides[1].shape() && sides[0].dtype() == sides[1].dtype());
        let mut firsts = [0; 2];
        let dims = ordered_axes(&sides, &mut firsts);
        Pair { sides, dims, firsts }
    }

    pub fn dtype(&self) -> Dtype {
        self.sides[0].dtype()
    }

    /// The axes of the current piece.
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    /// The position at which one side of the current piece starts.
    pub fn first(&self, side: usize) -> i64 {
        self.firsts[side]
    }

    pub fn numel(&self) -> i64 {
        volume(&self.dims)
    }

    /// The finest axis of side 0.
    pub fn inner(&self) -> Dim {
        self.dims[self.dims.len() - 1]
    }

    /// The layout that one side of the current piece would have if it started at `first`.
    pub fn layout(&self, side: usize, first: i64) -> LayoutBuf {
        LayoutBuf::of_axes(first, self.dims.iter().map(|dim| (dim.extent, dim.steps[side])))
            .expect("a part of a layout")
    }

    /// Calls `f` on one side of the current piece.
    pub fn with_side<T>(&self, side: usize, f: impl FnOnce(View) -> T) -> T {
        let layout = self.layout(side, self.firsts[side]);
        // SAFETY: reordering and halving axes reaches only elements of the view.
        f(unsafe { self.sides[side].with_dims(layout.offset(), layout.shape(), layout.strides()) })
    }

    /// Calls `f` on each half of the current piece along `axis`.
    pub fn halves(
        &mut self,
        axis: usize,
        mut f: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (Dim { extent, steps }, firsts) = (self.dims[axis], self.firsts);
        // A power of two keeps pieces on whole bytes and pages.
        let lower = 1 << (extent - 1).ilog2();
        self.dims[axis].extent = lower;
        f(self)?;
        self.dims[axis].extent = extent - lower;
        self.firsts = [firsts[0] + lower * steps[0], firsts[1] + lower * steps[1]];
        f(self)?;
        (self.dims[axis].extent, self.firsts) = (extent, firsts);
        Ok(())
    }

    /// Calls `copy` on pieces of at most `limit` bytes, each with a contiguous layout of its shape,
    /// for a staging buffer.
    pub fn in_pieces(
        &mut self,
        limit: usize,
        copy: &mut dyn FnMut(&Pair, LayoutBuf) -> Result<()>,
    ) -> Result<()> {
        if self.dtype().bytes(self.numel()) > limit {
            // Cutting the axis that is coarse for both sides keeps the runs of both long.
            let coarseness = |axis: &usize| {
                let dim = self.dims[*axis];
                (dim.steps[0].min(dim.steps[1].abs()) * (dim.extent - 1), dim.extent)
            };
            let axis = (0..self.dims.len()).max_by_key(coarseness).expect("an axis");
            return self.halves(axis, |half| half.in_pieces(limit, copy));
        }
        let shape: Vec<i64> = self.dims.iter().map(|dim| dim.extent).collect();
        copy(self, LayoutBuf::contiguous(&shape)?)
    }
}
