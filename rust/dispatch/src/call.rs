//! One call of a built-in kernel: admitting its operands, finding its output, and running it.

use crate::backend::{Backend, HostScalars};
use crate::caller::{Caller, FEW_ELEMENTS};
use crate::{allocate, entry};
use nx_array_core::moves::{broadcast_shapes, broadcasts_to};
use nx_array_core::{Answer, Dtype, Error, Kind, Result, Shape, View};
use nx_array_memory::ledger::GpuWait;
use nx_array_memory::{Array, Descriptor, Door};
use nx_array_ops::elementwise::MAX_INPUTS;

/// A kernel's admitted operands.
pub(crate) struct Call<'d> {
    pub door: &'d Door<'d>,
    pub backend: Backend,
    pub out: Option<&'d Descriptor>,
    pub inputs: &'d [Descriptor],
    /// Whether the kernel takes a few instructions for a whole register of contiguous elements.
    pub is_light: bool,
}

pub(crate) fn describe(operand: &Descriptor) -> String {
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

    /// [`Call::admit`], for a kernel that cannot work in place.
    pub(crate) fn admit_apart(caller: &mut impl Caller, door: &'d mut Door) -> Result<Call<'d>> {
        let call = Call::admit(caller, door)?;
        match call.inputs.iter().any(|input| input.alias != 0) {
            true => Err(call.door.refusal(Answer::Overlapping)),
            false => Ok(call),
        }
    }

    /// Waits, then runs a kernel over so many elements.
    #[inline(always)]
    pub(crate) fn run(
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
    #[inline(always)]
    pub(crate) fn produce(
        &self,
        caller: &mut impl Caller,
        kind: (Dtype, &[i64]),
        elements: i64,
        kernel: impl Fn(View) -> Result<()>,
    ) -> Result<Option<Array>> {
        self.produce_by(caller, kind, elements, &kernel)
    }

    /// One copy of it serves every kernel.
    fn produce_by(
        &self,
        caller: &mut impl Caller,
        (dtype, shape): (Dtype, &[i64]),
        elements: i64,
        kernel: &dyn Fn(View) -> Result<()>,
    ) -> Result<Option<Array>> {
        if let Some(out) = self.out.map(Descriptor::view) {
            // Not `!=`: the C library is slow to compare an empty shape, whose address is invalid.
            if !out.shape().iter().eq(shape) {
                return Err(self.wrong_out(shape));
            }
            return self.run(caller, elements.max(out.numel()), || kernel(out)).map(|()| None);
        }
        let fresh =
            allocate::result_of(caller, self.inputs, self.backend.location(), dtype, shape)?;
        let elements = elements.max(fresh.layout().numel());
        fresh.with_view(|dst| self.run(caller, elements, || kernel(dst)))?;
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
            None if shapes().skip(1).all(|it| broadcasts_to(it, self.inputs[0].shape())) => {
                self.produce(caller, (dtype, self.inputs[0].shape()), elements, kernel)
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
