//! Choosing the device that runs a built-in kernel.

use crate::door::{Door, Reach};
use crate::ffi::{Outcome, Runtime};
use nx_array_core::{Descriptor, Device, Result, View};
use nx_array_cpu::elementwise::Op;
use nx_array_cpu::reduce::Reduction;
use nx_array_cpu::{self as cpu, context};
use nx_array_kernel::launch::Launch;
use nx_array_kernel::map::Map;

#[derive(Clone, Copy)]
pub(crate) enum Backend {
    Host,
}

impl Backend {
    pub(crate) fn of(_device: Device) -> Result<Backend> {
        Ok(Backend::Host)
    }

    /// Claims the operands, for the device that they are on.
    #[inline(always)]
    pub(crate) fn admit(rt: &mut Runtime, door: &mut Door) -> Outcome<Backend> {
        door.claim(rt, Reach::Host)?;
        Ok(Backend::Host)
    }

    pub(crate) fn device(self) -> Device {
        Device::Host
    }

    /// Runs a kernel over so many elements, with the lock released if that takes long.
    #[inline(always)]
    pub(crate) fn run(
        self,
        rt: &mut Runtime,
        elements: i64,
        kernel: impl Fn() -> Result<()>,
    ) -> Outcome<()> {
        // No retry: a kernel that ran out of scratch memory may have overwritten its own input.
        Ok(rt.compute(elements, kernel)?)
    }

    pub(crate) fn launch(self, launch: &Launch) -> Result<()> {
        launch.run_on_host(&context())
    }

    pub(crate) fn map(self, map: &Map, operands: &[View], words: &[u64]) -> Result<()> {
        map.run_on_host(&context(), operands, words)
    }

    pub(crate) fn fill(self, dst: View, element: u128) -> Result<()> {
        cpu::fill(&context(), dst, element)
    }

    pub(crate) fn cast(self, dst: View, src: View) -> Result<()> {
        cpu::cast(&context(), dst, src)
    }

    #[inline]
    pub(crate) fn elementwise(self, op: Op, operands: &[View]) -> Result<()> {
        cpu::elementwise::elementwise(&context(), op, operands)
    }

    pub(crate) fn reduce(
        self,
        reduction: Reduction,
        dst: View,
        src: View,
        is_reduced: &[bool],
    ) -> Result<()> {
        cpu::reduce::reduce(&context(), reduction, dst, src, is_reduced)
    }

    pub(crate) fn concat(self, dst: View, axis: usize, pieces: &[Descriptor]) -> Result<()> {
        cpu::concat::concat(&context(), dst, axis, pieces)
    }
}
