//! Indexing by data. Each function returns the array that it made, if it was not given its output.

use crate::backend::Backend;
use crate::call::{Call, describe};
use crate::caller::Caller;
use nx_array_core::layout::{count, resolve_axis};
use nx_array_core::{Dtype, Error, Result, View};
use nx_array_cpu::{self as cpu, context};
use nx_array_memory::{Array, Door};
use nx_array_ops::Op;
use nx_array_ops::indexing::{Bounds, Lookup, Style, gathered, scattered};
use std::cell::OnceCell;

impl Backend {
    fn check_indices(self, indices: View, bounds: Bounds) -> Result<()> {
        match self {
            _ if indices.numel() == 0 => Ok(()),
            Backend::Gpu(gpu) if !indices.is_on_host() => gpu.check_indices(indices, bounds),
            _ => cpu::check_indices(&context(), indices, bounds),
        }
    }

    /// The indices have been checked.
    pub(crate) fn gather(
        self,
        style: Style,
        axis: usize,
        [dst, indices, src]: [View; 3],
    ) -> Result<()> {
        match self {
            _ if dst.numel() == 0 => Ok(()),
            Backend::Host => {
                cpu::gather(&context(), Lookup::new(style, axis, dst.shape(), [dst, indices, src]))
            }
            Backend::Gpu(gpu) => gpu.with_resident(indices, |indices| {
                gpu.gather(Lookup::new(style, axis, dst.shape(), [dst, indices, src]))
            }),
        }
    }
}

/// The inputs are the indices, and then the array.
pub fn take(
    caller: &mut impl Caller,
    door: &mut Door,
    style: Style,
    axis: i64,
) -> Result<Option<Array>> {
    let call = Call::admit_apart(caller, door)?;
    let (indices, src) = (call.inputs[0].view(), call.inputs[1].view());
    let axis = resolve_axis(axis, src.shape().len())?;
    let bounds = Bounds::new(indices.dtype(), axis, src.shape()[axis])?;
    let shape = gathered(style, axis, indices.shape(), src.shape())?;
    call.produce(caller, (src.dtype(), &shape), indices.numel(), |dst| {
        if let (Backend::Gpu(gpu), None) = (call.backend, call.out)
            && !indices.is_on_host()
            && dst.numel().min(src.numel()) > 0
        {
            let lookup = Lookup::new(style, axis, dst.shape(), [dst, indices, src]);
            return gpu.gather_and_check(lookup, bounds);
        }
        call.backend.check_indices(indices, bounds)?;
        call.backend.gather(style, axis, [dst, indices, src])
    })
}

/// The operands are the target, the indices and the source.
pub fn scatter(
    caller: &mut impl Caller,
    door: &mut Door,
    combine: Option<Op>,
    axis: i64,
) -> Result<()> {
    let call = Call::admit_apart(caller, door)?;
    let [target, indices, src] = [0, 1, 2].map(|k| call.door.operands()[k].view());
    combine.map(|op| op.result(target.dtype())).transpose()?;
    let axis = resolve_axis(axis, target.shape().len())?;
    let bounds = Bounds::new(indices.dtype(), axis, target.shape()[axis])?;
    let shape = scattered(axis, indices.shape(), src.shape(), target.shape())?;
    let updates = count(&shape)?;
    call.run(caller, updates.max(indices.numel()), || {
        call.backend.check_indices(indices, bounds)?;
        match call.backend {
            _ if updates == 0 => Ok(()),
            Backend::Host => {
                let lookup = Lookup::new(Style::Elements, axis, &shape, [src, indices, target]);
                cpu::scatter(&context(), lookup, combine)
            }
            Backend::Gpu(gpu) => gpu.with_resident(src, |src| {
                gpu.scatter(
                    Lookup::new(Style::Elements, axis, &shape, [src, indices, target]),
                    axis,
                    combine,
                )
            }),
        }
    })
}

/// Which elements of the first input are not zero.
enum Selection {
    OfNothing,
    Host(cpu::Selection),
    Gpu(Box<nx_array_gpu::Selection>),
}

impl Selection {
    fn of(caller: &mut impl Caller, call: &Call) -> Result<Selection> {
        let (array, made) = (call.inputs[0].view(), OnceCell::new());
        let select = || match call.backend {
            _ if array.numel() == 0 => Ok(Selection::OfNothing),
            Backend::Host => cpu::Selection::of(&context(), array).map(Selection::Host),
            Backend::Gpu(gpu) => {
                Ok(Selection::Gpu(nx_array_gpu::Selection::of(gpu, array)?.into()))
            }
        };
        caller.retrying(|caller| {
            call.run(caller, array.numel(), || select().map(|it| _ = made.set(it)))
        })?;
        Ok(made.into_inner().expect("it ran"))
    }

    fn count(&self) -> i64 {
        match self {
            Selection::OfNothing => 0,
            Selection::Host(selection) => selection.count(),
            Selection::Gpu(selection) => selection.count(),
        }
    }
}

/// The inputs are the mask, and then the array.
pub fn compress(caller: &mut impl Caller, door: &mut Door, axis: i64) -> Result<Option<Array>> {
    let call = Call::admit(caller, door)?;
    let (mask, src) = (&call.inputs[0], call.inputs[1].view());
    let (axis, mut shape) = (resolve_axis(axis, src.shape().len())?, src.shape().to_vec());
    if mask.shape() != [shape[axis]] {
        let (mask, extent) = (describe(mask), shape[axis]);
        return Err(Error::mismatch(format_args!(
            "~mask is {mask}, but must have shape [{extent}] for axis {axis} of {}",
            describe(&call.inputs[1])
        )));
    }
    let selection = Selection::of(caller, &call)?;
    shape[axis] = selection.count();
    call.produce(caller, (src.dtype(), &shape), mask.shape()[0], |dst| match &selection {
        Selection::Host(selection) if dst.numel() > 0 => {
            selection.compress(&context(), axis, dst, src)
        }
        Selection::Gpu(selection) if dst.numel() > 0 => selection.compress(axis, dst, src),
        _ => Ok(()),
    })
}

pub fn nonzero(caller: &mut impl Caller, door: &mut Door) -> Result<Option<Array>> {
    let call = Call::admit(caller, door)?;
    let (selection, src) = (Selection::of(caller, &call)?, call.inputs[0].view());
    let shape = [selection.count(), src.shape().len() as i64];
    call.produce(caller, (Dtype::Int64, &shape), src.numel(), |dst| match &selection {
        Selection::Host(selection) if dst.numel() > 0 => selection.nonzero(&context(), dst),
        Selection::Gpu(selection) if dst.numel() > 0 => selection.nonzero(dst),
        _ => Ok(()),
    })
}
