//! The built-in kernels. They enter by the door, the output first if the caller gave one.

use super::buffer::create;
use crate::backend::Backend;
use crate::door::{Door, Table, slots};
use crate::ffi::element::Element;
use crate::ffi::records::Arrays;
use crate::ffi::{ArrayRef, Block, Outcome, Raw, Runtime};
use nx_array_core::moves::{broadcast_shapes, broadcasts_to};
use nx_array_core::{Answer, Array, Descriptor, Dtype, Result, View};
use nx_array_cpu::concat::joined_shape;
use nx_array_cpu::elementwise::OPS;
use nx_array_cpu::pool;
use nx_array_cpu::reduce::{REDUCTIONS, reduced_shape};

/// A kernel's admitted operands.
struct Call<'d> {
    door: &'d Door<'d>,
    backend: Backend,
    out: Option<&'d Descriptor>,
    inputs: &'d [Descriptor],
}

impl<'d> Call<'d> {
    #[inline(always)]
    fn admit(rt: &mut Runtime, door: &'d mut Door) -> Outcome<Call<'d>> {
        let backend = Backend::admit(rt, door)?;
        let operands = door.operands();
        let out = operands.first().filter(|operand| operand.is_written());
        Ok(Call { door, backend, out, inputs: &operands[usize::from(out.is_some())..] })
    }

    /// Waits, then runs a kernel over so many elements.
    #[inline(always)]
    fn run(&self, rt: &mut Runtime, elements: i64, kernel: impl Fn() -> Result<()>) -> Outcome<()> {
        self.door.wait(rt)?;
        self.backend.run(rt, elements, kernel)
    }

    /// Runs a kernel on the caller's output, which must have this shape, or on a fresh one.
    fn produce(
        &self,
        rt: &mut Runtime,
        (dtype, shape): (Dtype, &[i64]),
        elements: i64,
        kernel: impl Fn(View) -> Result<()>,
    ) -> Outcome<Option<Array>> {
        if let Some(out) = self.out {
            if out.shape() != shape {
                return Err(self.door.refusal(Answer::ShapeMismatch));
            }
            return self
                .run(rt, elements.max(out.view().numel()), || kernel(out.view()))
                .map(|()| None);
        }
        let fresh = create(rt, self.backend.device(), dtype, shape)?;
        let claim = fresh.buffer().claim()?;
        self.run(rt, elements.max(fresh.layout().numel()), || kernel(fresh.view(&claim)))?;
        Ok(Some(fresh))
    }

    /// [`Call::produce`] for inputs that broadcast to the output.
    #[inline(always)]
    fn broadcast(
        &self,
        rt: &mut Runtime,
        dtype: Dtype,
        kernel: impl Fn(View) -> Result<()>,
    ) -> Outcome<Option<Array>> {
        let mut shapes = self.inputs.iter().map(Descriptor::shape);
        match self.out {
            Some(out) if shapes.all(|shape| broadcasts_to(shape, out.shape())) => {
                let out = out.view();
                self.run(rt, out.numel(), || kernel(out)).map(|()| None)
            }
            None => {
                let shape = broadcast_shapes(shapes)
                    .ok_or_else(|| self.door.refusal(Answer::ShapeMismatch))?;
                self.produce(rt, (dtype, &shape), 0, kernel)
            }
            _ => Err(self.door.refusal(Answer::ShapeMismatch)),
        }
    }
}

pub(super) fn fill(rt: &mut Runtime, dst: View, element: Element) -> Outcome<()> {
    let backend = Backend::of(dst.device())?;
    backend.run(rt, dst.numel(), || backend.fill(dst, element.bits))
}

externals! {
    fn nx_ml_fill(rt, array: ArrayRef, value: Raw) as "Ops.fill" -> () {
        // SAFETY: OCaml's types tie the value to the array's dtype.
        let element = unsafe { Element::from_value(rt, array.dtype, value) }?;
        let mut slots = slots::<1>();
        let mut door = Door::new(&mut slots);
        door.push(rt, array, true);
        let call = Call::admit(rt, &mut door)?;
        call.broadcast(rt, element.dtype, |dst| call.backend.fill(dst, element.bits))?;
    }

    fn nx_ml_cast(rt, out: Option<ArrayRef>, dtype: Dtype, src: ArrayRef) as "Ops.cast" -> Option<Array> {
        let mut slots = slots::<2>();
        let mut door = Door::new(&mut slots);
        door.push_output(rt, out);
        door.push(rt, src, false);
        let call = Call::admit(rt, &mut door)?;
        call.broadcast(rt, dtype, |dst| call.backend.cast(dst, call.inputs[0].view()))?
    }

    fn nx_ml_elementwise(rt, op: i64, out: Option<ArrayRef>, inputs: Block<ArrayRef>) as "Ops" -> Option<Array> {
        let (op, count) = (OPS[op as usize], inputs.len());
        let result = op.result(inputs.get(count - 1).dtype);
        let mut slots = slots::<4>();
        let mut door = Door::new(&mut slots);
        door.push_output(rt, out);
        inputs.iter().for_each(|input| door.push(rt, input, false));
        rt.name = op.name();
        let (dtype, call) = (result?, Call::admit(rt, &mut door)?);
        call.broadcast(rt, dtype, |dst| {
            let mut operands = [dst; 4];
            operands[1..].iter_mut().zip(call.inputs).for_each(|(view, input)| *view = input.view());
            call.backend.elementwise(op, &operands[..=count])
        })?
    }

    fn nx_ml_reduce(rt, reduction: i64, out: Option<ArrayRef>, axes: (Option<Vec<i64>>, bool), dtype: Dtype, src: ArrayRef)
        as "Ops" -> Option<Array> {
        let (reduction, (axes, keep_dims)) = (REDUCTIONS[reduction as usize], axes);
        let mut slots = slots::<2>();
        let mut door = Door::new(&mut slots);
        door.push_output(rt, out);
        door.push(rt, src, false);
        rt.name = reduction.name();
        let call = Call::admit(rt, &mut door)?;
        let src = call.inputs[0].view();
        let is_reduced = reduction.check(dtype, src.shape(), axes.as_deref())?;
        let shape = reduced_shape(src.shape(), &is_reduced, keep_dims);
        call.produce(rt, (dtype, &shape), src.numel(), |dst| call.backend.reduce(reduction, dst, src, &is_reduced))?
    }

    /// The operands are the output, if `has_out`, and then the pieces.
    fn nx_ml_concat(rt, has_out: bool, axis: i64, operands: Arrays) as "Ops.concat" -> Option<Array> {
        let count = operands.block(rt).len();
        let mut table = Table::new(rt, count)?;
        let mut door = Door::new(table.slots());
        door.push_all(rt, &operands, usize::from(has_out));
        let call = Call::admit(rt, &mut door)?;
        let weight = 16 * count as i64;
        let (axis, shape) = rt.compute(weight, || joined_shape(call.inputs, axis))?;
        let dtype = call.inputs[0].element_type();
        call.produce(rt, (dtype, &shape), weight, |dst| call.backend.concat(dst, axis, call.inputs))?
    }

    fn nx_ml_threads(rt, _unit: ()) as "Nx_array.threads" -> i64 {
        pool::threads() as i64
    }

    fn nx_ml_set_threads(rt, count: i64) as "Nx_array.set_threads" -> () {
        pool::set_threads(count)?;
    }
}
