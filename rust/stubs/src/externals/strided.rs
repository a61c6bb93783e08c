//! Making, viewing and copying arrays.

use super::buffer::{allocate, allocate_elements, as_loss, create};
use super::layout::contiguous;
use crate::door::{Door, Reach, slots};
use crate::ffi::element::Element;
use crate::ffi::value::Text;
use crate::ffi::{ArrayRef, Block, Outcome, Raw, Runtime};
use nx_array_core::host::{Contents, DEFAULT_ALIGNMENT};
use nx_array_core::moves::Move;
use nx_array_core::{Answer, Array, Buffer, Device, Dtype, Layout, LayoutBuf, View};

fn transfer(rt: &mut Runtime, dst: View, src: View) -> Outcome<()> {
    let is_on_host = dst.device() == Device::Host && src.device() == Device::Host;
    let elements = if is_on_host { dst.numel() } else { i64::MAX };
    rt.retrying(|rt| rt.compute(elements, || nx_array_io::transfer(dst, src)).map_err(as_loss))
}

fn copy_to(rt: &mut Runtime, door: &mut Door, device: Device) -> Outcome<Array> {
    door.enter(rt, Reach::AnyDevice)?;
    let src = door.operands()[0].view();
    let copy = create(rt, device, src.dtype(), src.shape())?;
    if device != src.device() {
        crate::gpu::wait_for_operands(rt, door.operands())?;
    }
    transfer(rt, copy.view(&copy.buffer().claim()?), src)?;
    Ok(copy)
}

externals! {
    fn nx_ml_check_array(rt, dtype: Dtype, layout: &Layout, buffer: &Buffer) as "Nx_array.v" -> () {
        buffer.check(dtype, layout)?;
    }

    fn nx_ml_create_layout(rt, shape: Block<i64>) as "Nx_array.create" -> LayoutBuf {
        contiguous(&shape)?
    }

    fn nx_ml_create_buffer(rt, device: Device, dtype: Dtype, layout: &Layout) as "Nx_array.create" -> Buffer {
        let numel = layout.numel();
        allocate_elements(rt, device, dtype, numel)?
    }

    fn nx_ml_zeros(rt, device: Device, dtype: Dtype, shape: Block<i64>) as "Nx_array.zeros" -> Array {
        let layout = contiguous(&shape)?;
        let buffer = allocate(rt, device, dtype.bytes(layout.numel()), DEFAULT_ALIGNMENT, Contents::Zeros)?;
        Array::new(dtype, layout, buffer)?
    }

    fn nx_ml_full(rt, device: Device, dtype: Dtype, shape: Vec<i64>, value: Raw) as "Nx_array.full" -> Array {
        // SAFETY: OCaml's types tie the value to the dtype.
        let element = unsafe { Element::from_value(rt, dtype, value) }?;
        let array = create(rt, device, dtype, &shape)?;
        super::ops::fill(rt, array.view(&array.buffer().claim()?), element)?;
        array
    }

    fn nx_ml_equal(rt, a: ArrayRef, b: ArrayRef) as "Nx_array.equal" -> bool {
        let mut slots = slots::<2>();
        let mut door = Door::new(&mut slots);
        door.push(rt, a, false);
        door.push(rt, b, false);
        door.enter(rt, Reach::Host)?;
        let (a, b) = (door.operands()[0].view(), door.operands()[1].view());
        let same_bits = || nx_array_cpu::same_bits(&nx_array_cpu::context(), a, b);
        a.shape() == b.shape() && rt.retrying(|rt| rt.compute(a.numel(), same_bits))?
    }

    fn nx_ml_donate(rt, why: Text, buffer: Buffer) as "Nx_array.donate" -> Option<Buffer> {
        if crate::gpu::is_busy(rt, &buffer) { None } else { buffer.donate(why.lossy())? }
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

    fn nx_ml_slice(rt, axis: i64, start: Option<i64>, stop: Option<i64>, step: i64, layout: &Layout)
        as "Nx_array.slice" -> LayoutBuf {
        layout.slice_axis(axis, start, stop, step)?
    }

    fn nx_ml_bitcast(rt, dtype: Dtype, array: Array) as "Nx_array.bitcast" -> Array {
        array.bitcast(dtype)?
    }

    fn nx_ml_copy(rt, array: ArrayRef) as "Nx_array.copy" -> Array {
        let device = match array.buffer.device() {
            Device::File(_) => Device::Host,
            own => own,
        };
        let mut slots = slots::<1>();
        let mut door = Door::new(&mut slots);
        door.push(rt, array, false);
        copy_to(rt, &mut door, device)?
    }

    fn nx_ml_to_device(rt, device: Device, array: ArrayRef) as "Nx_array.to_device" -> Array {
        let mut slots = slots::<1>();
        let mut door = Door::new(&mut slots);
        door.push(rt, array, false);
        copy_to(rt, &mut door, device)?
    }

    fn nx_ml_transfer(rt, src: ArrayRef, dst: ArrayRef) as "Nx_array.transfer" -> () {
        let mut slots = slots::<2>();
        let mut door = Door::new(&mut slots);
        door.push(rt, dst, true);
        door.push(rt, src, false);
        door.claim(rt, Reach::AnyDevice)?;
        let (dst, src) = (door.operands()[0].view(), door.operands()[1].view());
        if dst.shape() != src.shape() {
            return Err(door.refusal(Answer::ShapeMismatch));
        }
        door.wait(rt)?;
        if dst.device() != src.device() {
            crate::gpu::wait_for_operands(rt, door.operands())?;
        }
        transfer(rt, dst, src)?;
    }
}
