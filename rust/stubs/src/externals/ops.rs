use super::buffer::create;
use crate::door::{Door, Reach, slots};
use crate::ffi::element::Element;
use crate::ffi::{ArrayRef, Outcome, Raw, Runtime};
use nx_array_core::moves::broadcasts_to;
use nx_array_core::{Answer, Array, Device, Dtype, View};
use nx_array_cpu::{context, pool};

pub(super) fn fill(rt: &mut Runtime, dst: View, element: Element) -> Outcome<()> {
    rt.retrying(|rt| rt.compute(dst.numel(), || nx_array_cpu::fill(&context(), dst, element.bits)))
}

externals! {
    fn nx_ml_fill(rt, array: ArrayRef, value: Raw) as "Ops.fill" -> () {
        // SAFETY: OCaml's types tie the value to the array's dtype.
        let element = unsafe { Element::from_value(rt, array.dtype, value) }?;
        let mut slots = slots::<1>();
        let mut door = Door::new(&mut slots);
        door.push(rt, array, true);
        door.enter(rt, Reach::Host)?;
        fill(rt, door.operands()[0].view(), element)?;
    }

    fn nx_ml_cast(rt, out: Option<ArrayRef>, dtype: Dtype, src: ArrayRef) as "Ops.cast" -> Option<Array> {
        let mut slots = slots::<2>();
        let mut door = Door::new(&mut slots);
        out.into_iter().for_each(|out| door.push(rt, out, true));
        door.push(rt, src, false);
        door.enter(rt, Reach::Host)?;
        let src = door.operands().last().expect("pushed").view();
        let fresh = (door.operands().len() == 1).then(|| create(rt, Device::Host, dtype, src.shape())).transpose()?;
        let claim = fresh.as_ref().map(|fresh| fresh.buffer().claim()).transpose()?;
        let dst = fresh.as_ref().zip(claim.as_ref()).map_or(door.operands()[0].view(), |(a, c)| a.view(c));
        if !broadcasts_to(src.shape(), dst.shape()) {
            return Err(door.refusal(Answer::ShapeMismatch));
        }
        rt.retrying(|rt| rt.compute(dst.numel(), || nx_array_cpu::cast(&context(), dst, src)))?;
        fresh
    }

    fn nx_ml_threads(rt, _unit: ()) as "Nx_array.threads" -> i64 {
        pool::threads() as i64
    }

    fn nx_ml_set_threads(rt, count: i64) as "Nx_array.set_threads" -> () {
        pool::set_threads(count)?;
    }
}
