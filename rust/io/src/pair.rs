//! The two sides of a copy, cut into pieces.

use nx_array_core::{Dtype, LayoutBuf, MAX_OPERANDS, Result, View};
use nx_array_loops::{Dim, order_axes};

/// Two views of one shape and dtype, with the axes in the memory order of side 0.
pub(crate) struct Pair<'a> {
    sides: [View<'a>; 2],
    pub dims: Vec<Dim>,
    pub firsts: [i64; 2],
}

impl<'a> Pair<'a> {
    /// The views have an element.
    pub(crate) fn new(sides: [View<'a>; 2]) -> Pair<'a> {
        assert!(sides[0].shape() == sides[1].shape() && sides[0].dtype() == sides[1].dtype());
        let dim = |(axis, &extent): (usize, &i64)| {
            let mut steps = [0; MAX_OPERANDS];
            steps[..2].copy_from_slice(&sides.map(|side| side.strides()[axis]));
            Dim { extent, steps }
        };
        let mut dims = sides[0].shape().iter().enumerate().map(dim).collect();
        let mut firsts = sides.map(|side| side.offset());
        order_axes(&mut dims, &mut firsts);
        Pair { sides, dims, firsts }
    }

    pub(crate) fn dtype(&self) -> Dtype {
        self.sides[0].dtype()
    }

    pub(crate) fn numel(&self) -> i64 {
        self.dims.iter().map(|dim| dim.extent).product()
    }

    /// The finest axis of side 0.
    pub(crate) fn inner(&self) -> Dim {
        self.dims[self.dims.len() - 1]
    }

    pub(crate) fn layout(&self, side: usize, first: i64) -> LayoutBuf {
        LayoutBuf::of_axes(first, self.dims.iter().map(|dim| (dim.extent, dim.steps[side])))
            .expect("a part of a layout")
    }

    /// Calls `f` on one side of the current piece.
    pub(crate) fn with_side<T>(&self, side: usize, f: impl FnOnce(View) -> T) -> T {
        let layout = self.layout(side, self.firsts[side]);
        // SAFETY: reordering and halving axes reaches only elements of the view.
        f(unsafe { self.sides[side].with_dims(layout.offset(), layout.shape(), layout.strides()) })
    }

    /// Calls `f` on each half of the current piece along `axis`.
    pub(crate) fn halves(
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
}
