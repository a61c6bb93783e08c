//! The built-in kernels. Each returns the array that it made, or `None` if it was given its output.

use crate::backend::{Backend, HostScalars};
use crate::caller::{Caller, FEW_ELEMENTS};
use crate::concat::joined_shape;
use crate::{allocate, entry};
use nx_array_core::moves::{broadcast_shapes, broadcasts_to};
use nx_array_core::{AnyElement, Dtype, Error, Kind, Result, Shape, View};
use nx_array_memory::ledger::GpuWait;
use nx_array_memory::{Array, Descriptor, Door, Location};
use nx_array_ops::elementwise::MAX_INPUTS;
use nx_array_ops::progression::Progression;
use nx_array_ops::{Op, Reduction, RowKernel, Scan};

/// A kernel's admitted operands.
pub(crate) struct Call<'d> {
    door: &'d Door<'d>,
    pub backend: Backend,
    out: Option<&'d Descriptor>,
    pub inputs: &'d [Descriptor],
    /// Whether the kernel takes a few instructions for a whole register of contiguous elements.
    is_light: bool,
}

fn describe(operand: &Descriptor) -> String {
    operand.report().description
}

impl<'d> Call<'d> {
    #[inline(always)]
    pub(crate) fn admit(caller: &mut impl Caller, door: &'d mut Door) -> Result<Call<'d>> {
        let backend = Backend::admit(caller, door, HostScalars::Travel)?;
        let operands = door.operands();
        let out = operands.first().filter(|operand| operand.is_written());
        let inputs = &operands[usize::from(out.is_some())..];
        Ok(Call { door, backend, out, inputs, is_light: false })
    }

    /// Waits, then runs a kernel over so many elements.
    #[inline(always)]
    fn run(
        &self,
        caller: &mut impl Caller,
        elements: i64,
        kernel: impl Fn() -> Result<()>,
    ) -> Result<()> {
        entry::wait(caller, self.door, GpuWait::Skip)?;
        // Releasing the lock is cheap, but another domain's collection must then wake a thread to
        // stand in for this one, which takes longer than such a kernel does.
        let is_one_run = |operand: &Descriptor| {
            let (view, bits) = (operand.view(), operand.element_type().bits());
            let is_plain =
                matches!(bits, 16..=64) || (bits == 8 && view.dtype().kind() != Kind::Float);
            is_plain && view.is_contiguous() && [1, elements].contains(&view.numel())
        };
        let is_quick =
            elements > FEW_ELEMENTS && self.is_light && self.door.operands().iter().all(is_one_run);
        self.backend.run(caller, if is_quick { elements / 8 } else { elements }, kernel)
    }

    /// Runs a kernel on the caller's output, which must have this shape, or on a fresh array of
    /// this dtype and shape. `elements` is how many the kernel reads, which decides whether to
    /// release the lock.
    fn produce(
        &self,
        caller: &mut impl Caller,
        (dtype, shape): (Dtype, &[i64]),
        elements: i64,
        kernel: impl Fn(View) -> Result<()>,
    ) -> Result<Option<Array>> {
        if let Some(out) = self.out.map(Descriptor::view) {
            if out.shape() != shape {
                return Err(self.wrong_out(shape));
            }
            return self.run(caller, elements.max(out.numel()), || kernel(out)).map(|()| None);
        }
        let fresh =
            allocate::result_of(caller, self.inputs, self.backend.location(), dtype, shape)?;
        let claim = fresh.buffer().claim()?;
        self.run(caller, elements.max(fresh.layout().numel()), || kernel(fresh.view(&claim)))?;
        Ok(Some(fresh))
    }

    /// [`Call::produce`] for inputs that broadcast to the output.
    #[inline(always)]
    pub(crate) fn broadcast(
        &self,
        caller: &mut impl Caller,
        dtype: Dtype,
        elements: i64,
        kernel: impl Fn(View) -> Result<()>,
    ) -> Result<Option<Array>> {
        let shapes = || self.inputs.iter().map(Descriptor::shape);
        match self.out.map(Descriptor::view) {
            Some(out) if shapes().all(|shape| broadcasts_to(shape, out.shape())) => {
                self.run(caller, elements.max(out.numel()), || kernel(out)).map(|()| None)
            }
            _ => {
                let shape = broadcast_shapes(shapes()).ok_or_else(|| self.wrong_inputs())?;
                self.produce(caller, (dtype, &shape), elements, kernel)
            }
        }
    }

    #[cold]
    fn wrong_out(&self, wanted: &[i64]) -> Error {
        let out = describe(&self.door.operands()[0]);
        // A concat may have thousands.
        let first: Vec<String> = self.inputs.iter().take(MAX_INPUTS).map(describe).collect();
        let more = if self.inputs.len() > MAX_INPUTS { " and more" } else { "" };
        Error::mismatch(format_args!(
            "~out is {out}, but the result for {}{more} has shape {}",
            first.join(" and "),
            Shape(wanted)
        ))
    }

    #[cold]
    fn wrong_inputs(&self) -> Error {
        let inputs: Vec<String> = self.inputs.iter().map(describe).collect();
        Error::mismatch(format_args!(
            "the inputs, {}, do not broadcast together",
            inputs.join(" and ")
        ))
    }
}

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

fn filled(
    caller: &mut impl Caller,
    (location, dtype, shape): (Location, Dtype, &[i64]),
    fill: impl Fn(Backend, View) -> Result<()>,
) -> Result<Array> {
    let array = allocate::array(caller, location, dtype, shape)?;
    let (backend, claim) = (Backend::of(location), array.buffer().claim()?);
    backend.run(caller, array.layout().numel(), || fill(backend, array.view(&claim)))?;
    Ok(array)
}

pub fn cast(caller: &mut impl Caller, door: &mut Door, dtype: Dtype) -> Result<Option<Array>> {
    let call = Call::admit(caller, door)?;
    call.broadcast(caller, dtype, 0, |dst| call.backend.cast(dst, call.inputs[0].view()))
}

#[inline(always)]
pub fn elementwise(caller: &mut impl Caller, door: &mut Door, op: Op) -> Result<Option<Array>> {
    let dtype = op.result(door.operands().last().expect("an input").element_type())?;
    let is_light = !op.signature().is_maths && !matches!(op, Op::div | Op::rem);
    let call = Call { is_light, ..Call::admit(caller, door)? };
    call.broadcast(caller, dtype, 0, |dst| {
        let mut operands = [dst; 1 + MAX_INPUTS];
        operands[1..].iter_mut().zip(call.inputs).for_each(|(view, input)| *view = input.view());
        call.backend.elementwise(op, &operands[..=call.inputs.len()])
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
