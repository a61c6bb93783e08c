use crate::ffi::value::alloc_string;
use crate::ffi::{ArrayOf, IntoValue, Runtime, Value};
use nx_array_core::coalesce::coalesce_layouts;
use nx_array_core::layout::{check_rank, count, resolve_axis, words_at_rank, write_contiguous};
use nx_array_core::moves::Move;
use nx_array_core::{Layout, LayoutBuf, MAX_RANK, Result};
use nx_array_memory::headroom::gather;
use std::mem::MaybeUninit;

/// Room for a shape on the stack, where no collection moves it.
pub(super) struct Extents([MaybeUninit<i64>; MAX_RANK]);

impl Extents {
    #[inline(always)]
    pub(super) fn new() -> Extents {
        Extents([MaybeUninit::uninit(); MAX_RANK])
    }

    #[inline(always)]
    pub(super) fn copy(&mut self, shape: &ArrayOf<i64>) -> Result<&[i64]> {
        check_rank(shape.len())?;
        self.0.iter_mut().zip(shape.iter()).for_each(|(slot, extent)| _ = slot.write(extent));
        // SAFETY: that many have just been written.
        Ok(unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), shape.len()) })
    }
}

pub(super) fn contiguous(shape: &ArrayOf<i64>) -> Result<LayoutBuf> {
    LayoutBuf::contiguous(Extents::new().copy(shape)?)
}

/// A contiguous layout that was written straight into OCaml's heap. It is not rooted, so an
/// external returns it at once.
pub(super) struct Contiguous(Value);

impl Contiguous {
    #[inline(always)]
    pub(super) fn new(rt: &mut Runtime, shape: &[i64]) -> Result<Contiguous> {
        let (numel, layout) = (count(shape)?, alloc_string(rt, 8 * words_at_rank(shape.len()))?);
        // SAFETY: the string has room for the words of that rank.
        write_contiguous(shape, numel, |k, word| unsafe {
            (layout as *mut i64).add(k).write(word)
        });
        Ok(Contiguous(layout))
    }
}

impl IntoValue for Contiguous {
    #[inline(always)]
    fn into_value(self, _: &mut Runtime) -> Result<Value> {
        Ok(self.0)
    }
}

externals! {
    fn nx_ml_layout_contiguous(rt, shape: ArrayOf<i64>) as "Layout.contiguous" -> Contiguous {
        let mut extents = Extents::new();
        let shape = extents.copy(&shape)?;
        Contiguous::new(rt, shape)?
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
