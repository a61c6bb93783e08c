//! The built-in kernels. Each returns the array that it made, or `None` if it was given its output.

use crate::backend::Backend;
use crate::call::{Call, describe};
use crate::caller::Caller;
use crate::concat::joined_shape;
pub use crate::pad::pad;
use crate::{allocate, entry};
use nx_array_core::moves::broadcasts_to;
use nx_array_core::{AnyElement, Dtype, Error, Result, Shape, View};
use nx_array_memory::{Array, Descriptor, Door, Location};
use nx_array_ops::elementwise::MAX_INPUTS;
use nx_array_ops::product::{self, Product};
use nx_array_ops::progression::Progression;
use nx_array_ops::{Op, Reduction, RowKernel, Scan};
use std::mem::MaybeUninit;

pub fn fill(caller: &mut impl Caller, door: &mut Door, element: AnyElement) -> Result<()> {
    let call = Call::admit(caller, door)?;
    call.broadcast(caller, element.dtype, 0, |dst| call.backend.fill(dst, element)).map(drop)
}

pub fn full(
    caller: &mut impl Caller,
    location: Location,
    shape: &[i64],
    element: AnyElement,
) -> Result<Array> {
    filled(caller, (location, element.dtype, shape), |backend, dst| backend.fill(dst, element))
}

/// A fresh vector of `count` elements.
pub fn progression(
    caller: &mut impl Caller,
    location: Location,
    dtype: Dtype,
    (progression, count): (Progression, i64),
) -> Result<Array> {
    filled(caller, (location, dtype, &[count]), |backend, dst| {
        backend.progression(dst, progression)
    })
}

/// A fresh copy on the host. In `src`, a sub-byte element has a byte to itself.
pub fn of_elements(caller: &mut impl Caller, dtype: Dtype, src: View) -> Result<Array> {
    filled(caller, (Location::Host, dtype, src.shape()), |backend, dst| backend.copy(dst, src))
}

fn filled(
    caller: &mut impl Caller,
    (location, dtype, shape): (Location, Dtype, &[i64]),
    fill: impl Fn(Backend, View) -> Result<()>,
) -> Result<Array> {
    let array = allocate::array(caller, location, dtype, shape)?;
    let backend = Backend::of(location);
    array.with_view(|dst| backend.run(caller, array.layout().numel(), || fill(backend, dst)))?;
    Ok(array)
}

pub fn cast(caller: &mut impl Caller, door: &mut Door, dtype: Dtype) -> Result<Option<Array>> {
    let call = Call::admit(caller, door)?;
    call.broadcast(caller, dtype, 0, |dst| call.backend.cast(dst, call.inputs[0].view()))
}

#[inline(always)]
pub fn elementwise(caller: &mut impl Caller, door: &mut Door, op: Op) -> Result<Option<Array>> {
    let dtype = op.result(door.operands().last().expect("an input").element_type())?;
    let mut call = Call::admit(caller, door)?;
    call.is_light = !op.signature().is_maths && !matches!(op, Op::div | Op::rem);
    call.broadcast(caller, dtype, 0, |dst| {
        let mut room = [const { MaybeUninit::uninit() }; 1 + MAX_INPUTS];
        let room = &mut room[..=call.inputs.len()];
        for (slot, input) in room[1..].iter_mut().zip(call.inputs) {
            slot.write(input.view());
        }
        room[0].write(dst);
        // SAFETY: each has just been written.
        call.backend.elementwise(op, unsafe { &*(room as *const [_] as *const [View]) })
    })
}

/// The input's elements are first converted to `dtype`. `None` stands for all the axes.
pub fn reduce(
    caller: &mut impl Caller,
    door: &mut Door,
    reduction: Reduction,
    dtype: Dtype,
    (axes, keep_dims): (Option<&[i64]>, bool),
    correction: i64,
) -> Result<Option<Array>> {
    let call = Call::admit(caller, door)?;
    let src = call.inputs[0].view();
    let request = reduction.request(dtype, src.shape(), axes)?.corrected_by(correction);
    let kind = (request.typing.result, &request.shape(src.shape(), keep_dims)[..]);
    call.produce(caller, kind, src.numel(), |dst| call.backend.reduce(&request, dst, src))
}

/// The input's elements are first converted to `dtype`.
pub fn scan(
    caller: &mut impl Caller,
    door: &mut Door,
    scan: Scan,
    dtype: Dtype,
    axis: i64,
) -> Result<Option<Array>> {
    let call = Call::admit(caller, door)?;
    let src = call.inputs[0].view();
    let request = scan.request(dtype, src.shape().len(), axis)?;
    call.produce(caller, (dtype, src.shape()), 0, |dst| call.backend.scan(&request, dst, src))
}

/// After the input come the scale and the bias, each only if `has` says so.
pub fn row_kernel(
    caller: &mut impl Caller,
    door: &mut Door,
    kernel: RowKernel,
    (axis, epsilon): (i64, f64),
    has: [bool; 2],
) -> Result<Option<Array>> {
    let call = Call::admit(caller, door)?;
    let (src, mut others) = (call.inputs[0].view(), call.inputs[1..].iter());
    let request = kernel.request(src.dtype(), src.shape().len(), axis, epsilon)?;
    let affine = has.map(|has| has.then(|| others.next()).flatten());
    for (label, operand) in ["~scale", "~bias"].into_iter().zip(affine) {
        if let Some(wrong) = operand.filter(|it| !broadcasts_to(it.shape(), src.shape())) {
            let (given, wanted) = (describe(wrong), Shape(src.shape()));
            return Err(Error::mismatch(format_args!(
                "{label} is {given}, which does not broadcast to {wanted}"
            )));
        }
    }
    let affine = affine.map(|operand| operand.map(Descriptor::view));
    let run = |dst: View| call.backend.row_kernel(&request, dst, src, affine);
    call.produce(caller, (src.dtype(), src.shape()), 0, run)
}

/// After the two matrices come the scales and the zero points, each only if `has` says so.
pub fn matmul(
    caller: &mut impl Caller,
    door: &mut Door,
    dtype: Dtype,
    has: [bool; 2],
) -> Result<Option<Array>> {
    let call = Call::admit_apart(caller, door)?;
    let (factors, mut others) = ([0, 1].map(|k| call.inputs[k].view()), call.inputs[2..].iter());
    let blockwise = has.map(|has| has.then(|| others.next()).flatten().map(Descriptor::view));
    let shape = product::shape(dtype, factors, blockwise)?;
    let depth = factors[0].shape()[factors[0].shape().len() - 1];
    // A kernel does many products in the time that another takes for an element.
    let products = shape.iter().fold(depth, |all, &extent| all.saturating_mul(extent));
    let elements = (products / 8).max(factors[0].numel()).max(factors[1].numel());
    call.produce(caller, (dtype, &shape), elements, |dst| match (dst.numel(), depth) {
        (0, _) => Ok(()),
        (_, 0) => call.backend.fill(dst, AnyElement::of_float(dtype, 0.0)),
        _ => call.backend.matmul(Product::new(dst, factors, blockwise)),
    })
}

pub fn concat(caller: &mut impl Caller, door: &mut Door, axis: i64) -> Result<Option<Array>> {
    /// Visiting a piece takes about as long as moving this many elements.
    const ELEMENTS_PER_PIECE: i64 = 16;
    let call = Call::admit(caller, door)?;
    let elements = ELEMENTS_PER_PIECE * call.inputs.len() as i64;
    let (axis, shape) = caller.compute(elements, || joined_shape(call.inputs, axis))?;
    let kind = (call.inputs[0].element_type(), &shape[..]);
    call.produce(caller, kind, elements, |dst| call.backend.concat(dst, axis, call.inputs))
}

/// Whether two arrays of one dtype have the same shape and the same bits.
pub fn same_bits(caller: &mut impl Caller, door: &mut Door) -> Result<bool> {
    entry::enter_host(caller, door)?;
    let (a, b) = (door.operands()[0].view(), door.operands()[1].view());
    let compare = || nx_array_cpu::same_bits(&nx_array_cpu::context(), a, b);
    Ok(a.shape() == b.shape() && caller.retrying(|caller| caller.compute(a.numel(), compare))?)
}
