use crate::ffi::ArrayOf;
use nx_array_core::coalesce::coalesce_layouts;
use nx_array_core::layout::{check_rank, resolve_axis};
use nx_array_core::moves::Move;
use nx_array_core::{Layout, LayoutBuf, MAX_RANK, Result};
use nx_array_memory::headroom::gather;

/// Copies the shape to the stack.
#[inline]
pub(super) fn contiguous(shape: &ArrayOf<i64>) -> Result<LayoutBuf> {
    check_rank(shape.len())?;
    let extents = &mut [0; MAX_RANK][..shape.len()];
    extents.iter_mut().zip(shape.iter()).for_each(|(slot, extent)| *slot = extent);
    LayoutBuf::contiguous(extents)
}

externals! {
    fn nx_ml_layout_contiguous(rt, shape: ArrayOf<i64>) as "Layout.contiguous" -> LayoutBuf {
        contiguous(&shape)?
    }

    fn nx_ml_layout_v(rt, offset: i64, strides: Vec<i64>, shape: Vec<i64>)
        as "Layout.v" -> LayoutBuf {
        LayoutBuf::new(offset, &shape, &strides)?
    }

    fn nx_ml_layout_dim(rt, layout: &Layout, axis: i64) as "Layout.dim" -> i64 {
        layout.shape()[resolve_axis(axis, layout.rank())?]
    }

    fn nx_ml_layout_stride(rt, layout: &Layout, axis: i64) as "Layout.stride" -> i64 {
        layout.strides()[resolve_axis(axis, layout.rank())?]
    }

    fn nx_ml_layout_move(rt, movement: Move, layout: &Layout)
        as "Layout.move" -> Option<LayoutBuf> {
        layout.moved(&movement)?
    }

    fn nx_ml_layout_coalesce(rt, layouts: Vec<&Layout>) as "Layout.coalesce" -> Vec<LayoutBuf> {
        gather(coalesce_layouts(&layouts)?.map(Ok))?
    }

    fn nx_ml_layout_to_string(rt, layout: &Layout) as "Layout.pp" -> String {
        layout.to_string()
    }

    fn nx_ml_move_shape(rt, movement: Move, shape: Vec<i64>) as "Move.shape" -> Vec<i64> {
        let moved = LayoutBuf::contiguous(&shape)?.moved(&movement)?;
        moved.expect("a contiguous layout takes any reshape").shape().to_vec()
    }
}
