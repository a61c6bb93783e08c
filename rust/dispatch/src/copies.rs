//! Copies that the caller waits for, within a device or between two.

use crate::call::describe;
use crate::caller::Caller;
use crate::transfer::{self, as_loss};
use crate::{allocate, entry};
use nx_array_core::{Error, Result, View};
use nx_array_memory::door::Reach;
use nx_array_memory::ledger::GpuWait;
use nx_array_memory::{Array, ClaimedView, Door, Location};

/// Waits for pending work. Between devices that includes a GPU's kernels: the copy would wait for
/// them by itself, but a signal could not interrupt it there.
fn wait(caller: &mut impl Caller, door: &Door, to: Location, from: Location) -> Result<()> {
    entry::wait(caller, door, if to == from { GpuWait::Skip } else { GpuWait::Await })
}

fn run(caller: &mut impl Caller, dst: View, src: View) -> Result<()> {
    let elements = if dst.is_on_host() && src.is_on_host() { dst.numel() } else { i64::MAX };
    let copy = || transfer::transfer(dst, src).map_err(as_loss);
    caller.retrying(|caller| caller.compute(elements, copy))
}

/// A fresh contiguous copy of the one operand.
pub fn to_device(caller: &mut impl Caller, door: &mut Door, location: Location) -> Result<Array> {
    entry::admit(caller, door, Reach::AnyDevice)?;
    entry::wait(caller, door, GpuWait::Skip)?;
    let src = door.operands()[0].view();
    // Allocate before waiting, while the pending kernels still run.
    let copy = allocate::result_of(caller, door.operands(), location, src.dtype(), src.shape())?;
    wait(caller, door, location, src.location())?;
    copy.with_view(|dst| run(caller, dst, src))?;
    Ok(copy)
}

/// [`to_device`] on the operand's own device, or on the host for a file's.
pub fn copy(caller: &mut impl Caller, door: &mut Door) -> Result<Array> {
    let location = door.operands()[0].location().gpu().map_or(Location::Host, Location::Gpu);
    to_device(caller, door, location)
}

#[cold]
pub(crate) fn wrong_dst(door: &Door) -> Error {
    let [dst, src] = [0, 1].map(|k| describe(&door.operands()[k]));
    Error::mismatch(format_args!("~dst is {dst}, but must have the shape of ~src, {src}"))
}

/// Copies the second operand to the first.
pub fn transfer(caller: &mut impl Caller, door: &mut Door) -> Result<()> {
    entry::admit(caller, door, Reach::AnyDevice)?;
    let (dst, src) = (door.operands()[0].view(), door.operands()[1].view());
    if dst.shape() != src.shape() {
        return Err(wrong_dst(door));
    }
    wait(caller, door, dst.location(), src.location())?;
    run(caller, dst, src)
}
