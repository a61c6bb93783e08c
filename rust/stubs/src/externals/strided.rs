//! Making, viewing and copying arrays.

use super::layout::{Contiguous, Extents, contiguous};
use crate::ffi::element::element_of_value;
use crate::ffi::text::Label;
use crate::ffi::{ArrayOf, ArrayRef, Raw};
use crate::rooted::door;
use nx_array_core::layout::resolve_axis;
use nx_array_core::moves::Move;
use nx_array_core::{Dtype, Layout, LayoutBuf};
use nx_array_dispatch::{Caller, allocate, buffers, copies, ops, transfer_async};
use nx_array_memory::{Array, Buffer, Location};
use nx_array_ops::progression::Progression;

externals! {
    fn nx_ml_check_array(rt, dtype: Dtype, layout: &Layout, buffer: &Buffer) as "Nx_array.v" -> () {
        buffer.check(dtype, layout)?;
    }

    fn nx_ml_create_layout(rt, shape: ArrayOf<i64>) as "Nx_array.create" -> Contiguous {
        let mut extents = Extents::new();
        let shape = extents.copy(&shape)?;
        Contiguous::new(rt, shape)?
    }

    fn nx_ml_create_buffer(rt, location: Location, dtype: Dtype, layout: &Layout)
        as "Nx_array.create" -> Buffer {
        let numel = layout.numel();
        allocate::elements(rt, location, dtype, numel, &[])?
    }

    fn nx_ml_zeros(rt, location: Location, dtype: Dtype, shape: ArrayOf<i64>)
        as "Nx_array.zeros" -> Array {
        let layout = contiguous(&shape)?;
        allocate::zeros(rt, location, dtype, layout)?
    }

    fn nx_ml_full(rt, location: Location, dtype: Dtype, shape: Vec<i64>, value: Raw)
        as "Nx_array.full" -> Array {
        // SAFETY: OCaml's types tie the value to the dtype.
        let element = unsafe { element_of_value(rt, dtype, value) }?;
        ops::full(rt, location, &shape, element)?
    }

    fn nx_ml_scalar(rt, dtype: Dtype, value: Raw) as "Nx_array.scalar" -> Array {
        // SAFETY: OCaml's types tie the value to the dtype.
        let element = unsafe { element_of_value(rt, dtype, value) }?;
        ops::full(rt, Location::Host, &[], element)?
    }

    fn nx_ml_arange(rt, location: Location, dtype: Dtype, start: i64, stop: i64, step: i64)
        as "Nx_array.arange" -> Array {
        ops::progression(rt, location, dtype, Progression::range(dtype, start, stop, step)?)?
    }

    fn nx_ml_linspace(rt, location: Location, dtype: Dtype, first: f64, last: f64, count: i64)
        as "Nx_array.linspace" -> Array {
        ops::progression(rt, location, dtype, (Progression::between(first, last, count)?, count))?
    }

    fn nx_ml_dim(rt, layout: &Layout, axis: i64) as "Nx_array.dim" -> i64 {
        layout.shape()[resolve_axis(axis, layout.rank())?]
    }

    fn nx_ml_unsqueeze(rt, axis: i64, layout: &Layout) as "Nx_array.unsqueeze" -> LayoutBuf {
        layout.unsqueeze(axis)?
    }

    fn nx_ml_swap_axes(rt, first: i64, second: i64, layout: &Layout)
        as "Nx_array.swap_axes" -> LayoutBuf {
        layout.swap_axes(first, second)?
    }

    fn nx_ml_equal(rt, a: ArrayRef, b: ArrayRef) as "Nx_array.equal" -> bool {
        door!(door = rt, None, a, b);
        ops::same_bits(rt, &mut door)?
    }

    fn nx_ml_donate(rt, why: Label, buffer: Buffer) as "Nx_array.donate" -> Option<Buffer> {
        buffers::donate(rt, &buffer, why.0)?
    }

    fn nx_ml_move(rt, movement: Move, layout: &Layout) as "Nx_array.move" -> Option<LayoutBuf> {
        layout.moved(&movement)?
    }

    fn nx_ml_reshape(rt, shape: Vec<i64>, layout: &Layout) as "Nx_array.reshape" -> LayoutBuf {
        layout.reshape_inferring(&shape)?
    }

    fn nx_ml_permute(rt, axes: Vec<i64>, layout: &Layout) as "Nx_array.permute" -> LayoutBuf {
        layout.permute(&axes)?
    }

    fn nx_ml_transpose(rt, layout: &Layout) as "Nx_array.transpose" -> LayoutBuf {
        layout.transpose()
    }

    fn nx_ml_broadcast(rt, shape: Vec<i64>, layout: &Layout) as "Nx_array.broadcast" -> LayoutBuf {
        layout.broadcast(&shape)?
    }

    fn nx_ml_index(rt, axis: i64, i: i64, layout: &Layout) as "Nx_array.index" -> LayoutBuf {
        layout.index(axis, i)?
    }

    fn nx_ml_slice(
        rt, axis: i64, start: Option<i64>, stop: Option<i64>, step: i64, layout: &Layout,
    ) as "Nx_array.slice" -> LayoutBuf {
        layout.slice_axis(axis, start, stop, step)?
    }

    fn nx_ml_bitcast(rt, dtype: Dtype, array: Array) as "Nx_array.bitcast" -> Array {
        array.bitcast(dtype)?
    }

    fn nx_ml_copy(rt, array: ArrayRef) as "Nx_array.copy" -> Array {
        door!(door = rt, None, array);
        copies::copy(rt, &mut door)?
    }

    fn nx_ml_to_device(rt, location: Location, array: ArrayRef) as "Nx_array.to_device" -> Array {
        door!(door = rt, None, array);
        copies::to_device(rt, &mut door, location)?
    }

    fn nx_ml_transfer(rt, src: ArrayRef, dst: ArrayRef) as "Nx_array.transfer" -> () {
        door!(door = rt, Some(dst), src);
        copies::transfer(rt, &mut door)?;
    }

    fn nx_ml_transfer_async(rt, src: Array, dst: Array) as "Nx_array.transfer_async" -> () {
        rt.released(|| transfer_async(dst, src))?;
    }
}
