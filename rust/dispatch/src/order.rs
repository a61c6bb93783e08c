//! Sorting and searching. Each function returns the array that it made, if it was not given its
//! output.
//!
//! A sort's scratch memory grows with its input, so one that finds none is tried again after a
//! collection. That is harmless in place, since a sorted row stays as it is.

use crate::backend::Backend;
use crate::call::{Call, describe};
use crate::caller::Caller;
use nx_array_core::layout::resolve_axis;
use nx_array_core::{AnyElement, Dtype, Error, Result, View, require};
use nx_array_cpu::{self as cpu, context};
use nx_array_memory::{Array, Door};
use nx_array_ops::indexing::Style;
use nx_array_ops::order::Order;

/// Placing an element takes about as long as moving this many.
const COST: i64 = 8;

/// The call's input, its order, and the axis.
fn request<'d>(
    call: &Call<'d>,
    (axis, is_descending): (i64, bool),
) -> Result<(View<'d>, Order, usize)> {
    let src = call.inputs[0].view();
    Ok((src, Order::new(src.dtype(), is_descending)?, resolve_axis(axis, src.shape().len())?))
}

/// `options` are the axis, and whether it descends.
pub fn sort(
    caller: &mut impl Caller,
    door: &mut Door,
    options: (i64, bool),
) -> Result<Option<Array>> {
    let call = Call::admit(caller, door)?;
    let (src, order, axis) = request(&call, options)?;
    let kernel = |dst: View| match call.backend {
        _ if dst.numel() == 0 => Ok(()),
        Backend::Host => cpu::sort(&context(), order, axis, dst, src),
        Backend::Gpu(gpu) => gpu.sort(order, axis, dst, src),
    };
    caller.retrying(|caller| {
        call.produce(caller, (src.dtype(), src.shape()), COST * src.numel(), kernel)
    })
}

/// The first `kept` positions of each sorted row, or else all.
fn positions(
    caller: &mut impl Caller,
    call: &Call,
    options: (i64, bool),
    kept: Option<i64>,
) -> Result<Option<Array>> {
    let (src, order, axis) = request(call, options)?;
    let (mut shape, extent) = (src.shape().to_vec(), src.shape()[axis]);
    let k = kept.unwrap_or(extent);
    require!((0..=extent).contains(&k), "k is {k}, but axis {axis} has {extent} elements");
    shape[axis] = k;
    let kernel = |dst: View| match call.backend {
        _ if dst.numel() == 0 => Ok(()),
        Backend::Host => cpu::argsort(&context(), order, axis, dst, src),
        Backend::Gpu(gpu) => gpu.argsort(order, axis, dst, src),
    };
    caller
        .retrying(|caller| call.produce(caller, (Dtype::Int64, &shape), COST * src.numel(), kernel))
}

pub fn argsort(
    caller: &mut impl Caller,
    door: &mut Door,
    options: (i64, bool),
) -> Result<Option<Array>> {
    let call = Call::admit_apart(caller, door)?;
    positions(caller, &call, options, None)
}

/// The elements, and their positions.
pub fn top_k(
    caller: &mut impl Caller,
    door: &mut Door,
    options: (i64, bool),
    k: i64,
) -> Result<(Array, Array)> {
    let call = Call::admit(caller, door)?;
    let (src, _, axis) = request(&call, options)?;
    let positions = positions(caller, &call, options, Some(k))?.expect("there is no ~out");
    let claim = positions.buffer().claim()?;
    let indices = positions.view(&claim);
    let values = call.produce(caller, (src.dtype(), indices.shape()), 0, |dst| {
        call.backend.gather(Style::Elements, axis, [dst, indices, src])
    })?;
    Ok((values.expect("there is no ~out"), positions))
}

/// The inputs are the sorted vector, and then the values.
pub fn search_sorted(
    caller: &mut impl Caller,
    door: &mut Door,
    is_right: bool,
) -> Result<Option<Array>> {
    let call = Call::admit_apart(caller, door)?;
    let (sorted, values) = (call.inputs[0].view(), call.inputs[1].view());
    let side = (Order::new(sorted.dtype(), false)?, is_right);
    if sorted.shape().len() != 1 {
        let sorted = describe(&call.inputs[0]);
        return Err(Error::mismatch(format_args!("~sorted is {sorted}, but must have rank 1")));
    }
    call.produce(caller, (Dtype::Int64, values.shape()), COST * values.numel(), |dst| {
        match call.backend {
            backend if dst.numel() == 0 || sorted.numel() == 0 => {
                backend.fill(dst, AnyElement::of(0i64))
            }
            Backend::Host => cpu::search_sorted(&context(), side, [dst, values, sorted]),
            Backend::Gpu(gpu) => {
                gpu.with_resident(values, |values| gpu.search_sorted(side, [dst, values, sorted]))
            }
        }
    })
}
