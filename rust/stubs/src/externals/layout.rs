use crate::ffi::value::alloc_string;
use crate::ffi::{ArrayOf, IntoValue, Runtime, Value};
use nx_array_core::coalesce::coalesce_layouts;
use nx_array_core::layout::{check_rank, count, resolve_axis, words_at_rank, write_contiguous};
use nx_array_core::moves::Move;
use nx_array_core::{Layout, LayoutBuf, MAX_RANK, Result};
use nx_array_memory::headroom::gather;

/// Copies the shape to the stack, where no collection moves it.
#[inline(always)]
fn extents(shape: &ArrayOf<i64>) -> Result<([i64; MAX_RANK], usize)> {
    check_rank(shape.len())?;
    let mut extents = [0; MAX_RANK];
    extents.iter_mut().zip(shape.iter()).for_each(|(slot, extent)| *slot = extent);
    Ok((extents, shape.len()))
}

pub(super) fn contiguous(shape: &ArrayOf<i64>) -> Result<LayoutBuf> {
    let (extents, rank) = extents(shape)?;
    LayoutBuf::contiguous(&extents[..rank])
}

/// A shape, which converts to its contiguous layout by writing it straight into OCaml's heap.
pub(super) struct Contiguous([i64; MAX_RANK], usize);

impl Contiguous {
    #[inline(always)]
    pub(super) fn of(shape: &ArrayOf<i64>) -> Result<Contiguous> {
        extents(shape).map(|(extents, rank)| Contiguous(extents, rank))
    }
}

impl IntoValue for Contiguous {
    #[inline(always)]
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        let shape = &self.0[..self.1];
        let (numel, layout) = (count(shape)?, alloc_string(rt, 8 * words_at_rank(shape.len()))?);
        // SAFETY: the string has room for the words of that rank.
        write_contiguous(shape, numel, |k, word| unsafe {
            (layout as *mut i64).add(k).write(word)
        });
        Ok(layout)
    }
}

externals! {
    fn nx_ml_layout_contiguous(rt, shape: ArrayOf<i64>) as "Layout.contiguous" -> Contiguous {
        Contiguous::of(&shape)?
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
