//! Finding GPUs, and waiting for them.

use crate::ffi::records::NamedDevice;
use crate::ffi::{Outcome, Runtime};
use crate::wait::wait_until;
use nx_array_core::ledger::Span;
use nx_array_core::{Buffer, Descriptor, Device, Result, invalid};
use nx_array_cuda::{Gpu, Lane};

/// Waits for the kernels that these uses must follow, while signal handlers run.
#[inline]
pub(crate) fn wait(rt: &mut Runtime, uses: impl Iterator<Item = (Device, Span)>) -> Outcome<()> {
    if !nx_array_cuda::is_in_use() {
        return Ok(());
    }
    let mut on_gpus = uses
        .filter_map(
            |(device, span)| {
                if let Device::Cuda(index) = device { Some((index, span)) } else { None }
            },
        )
        .peekable();
    if on_gpus.peek().is_none() {
        return Ok(());
    }
    let lanes = rt.released(|| {
        let mut lanes: Vec<(u32, Lane)> = Vec::new();
        for (index, span) in on_gpus {
            if lanes.last().is_none_or(|(last, _)| *last != index) {
                lanes.push((index, Gpu::get(index.into())?.lane()?));
            }
            lanes[lanes.len() - 1].1.follow(&span)?;
        }
        Result::<_>::Ok(lanes)
    })?;
    lanes.iter().try_for_each(|(_, lane)| wait_until(rt, |patience| lane.is_idle_within(patience)))
}

/// Before a copy between devices, which would wait too, but could not be interrupted.
#[inline]
pub(crate) fn wait_for_operands(rt: &mut Runtime, operands: &[Descriptor]) -> Outcome<()> {
    wait(rt, operands.iter().map(|operand| (operand.device(), operand.span())))
}

/// Whether a kernel is pending on a live buffer.
pub(crate) fn is_busy(rt: &mut Runtime, buffer: &Buffer) -> bool {
    let Device::Cuda(index) = buffer.device() else { return false };
    let is_pending = || Gpu::get(index.into())?.is_pending(&buffer.span(true));
    buffer.memory().death().is_none() && rt.released(is_pending) == Ok(true)
}

externals! {
    fn nx_ml_cuda_count(rt, _unit: ()) as "Device.cuda_count" -> i64 {
        rt.released(nx_array_cuda::count) as i64
    }

    fn nx_ml_cuda(rt, index: i64) as "Device.cuda" -> NamedDevice {
        NamedDevice(rt.released(|| Gpu::get(index))?.device(), String::new())
    }

    /// For the tests: the OCaml library does not declare it.
    fn nx_ml_probe_cuda_fault(rt, device: Device) as "cuda_fault" -> () {
        let Device::Cuda(index) = device else { return Err(invalid!("not a GPU").into()) };
        rt.released(|| Gpu::get(index.into())?.trap())?;
    }
}
