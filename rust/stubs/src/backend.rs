//! Choosing the device that runs a kernel.

use crate::door::{Door, Reach};
use crate::ffi::{Outcome, Runtime};
use nx_array_core::{Descriptor, Device, Result, View, invalid};
use nx_array_cpu::elementwise::Op;
use nx_array_cpu::reduce::Reduction;
use nx_array_cpu::{self as cpu, context};
use nx_array_cuda::Gpu;
use nx_array_kernel::launch::Launch;
use nx_array_kernel::map::Map;

#[derive(Clone, Copy)]
pub(crate) enum Backend {
    Host,
    Cuda(&'static Gpu),
}

impl Backend {
    /// A file's is the host, where the door answers `OffHost`.
    #[inline]
    pub(crate) fn of(device: Device) -> Result<Backend> {
        match device {
            Device::Cuda(index) => Gpu::get(index.into()).map(Backend::Cuda),
            Device::Host | Device::File(_) => Ok(Backend::Host),
        }
    }

    /// Claims the operands, for the device that they are on.
    #[inline(always)]
    pub(crate) fn admit(rt: &mut Runtime, door: &mut Door) -> Outcome<Backend> {
        // Until a GPU has been started no array is on one, and the operands need no look.
        let may_be_on_gpu = nx_array_cuda::is_in_use();
        let mut devices =
            door.operands().iter().take_while(|_| may_be_on_gpu).map(Descriptor::device);
        match devices.find(|device| matches!(device, Device::Cuda(_))) {
            None => door.claim(rt, Reach::Host).map(|()| Backend::Host),
            Some(gpu) => Backend::admit_on(rt, door, gpu),
        }
    }

    fn admit_on(rt: &mut Runtime, door: &mut Door, gpu: Device) -> Outcome<Backend> {
        if let Some(other) =
            door.operands().iter().map(Descriptor::device).find(|&device| device != gpu)
        {
            let name = |device| match device {
                Device::Host => "the host".into(),
                Device::Cuda(index) => format!("cuda:{index}"),
                Device::File(_) => "a file".to_string(),
            };
            let (first, second) = (name(gpu), name(other));
            return Err(invalid!(
                "operands are on {first} and on {second}: move one with to_device"
            )
            .into());
        }
        door.claim(rt, Reach::AnyDevice)?;
        Ok(Backend::of(gpu)?)
    }

    pub(crate) fn device(self) -> Device {
        match self {
            Backend::Host => Device::Host,
            Backend::Cuda(gpu) => gpu.device(),
        }
    }

    /// Runs a kernel over so many elements, with the lock released if that takes long.
    #[inline(always)]
    pub(crate) fn run(
        self,
        rt: &mut Runtime,
        elements: i64,
        kernel: impl Fn() -> Result<()>,
    ) -> Outcome<()> {
        match self {
            // No retry: a kernel that ran out of scratch memory may have overwritten its own input.
            Backend::Host => Ok(rt.compute(elements, kernel)?),
            // A GPU's kernel allocates before it writes. Any launch may compile, or find the queue full.
            Backend::Cuda(_) => rt.retrying(|rt| rt.released(&kernel)),
        }
    }

    pub(crate) fn launch(self, launch: &Launch, arrays: &[Descriptor]) -> Result<()> {
        match self {
            Backend::Host => launch.run_on_host(&context()),
            Backend::Cuda(gpu) => {
                gpu.launch(launch, &arrays.iter().map(Descriptor::view).collect::<Vec<_>>())
            }
        }
    }

    pub(crate) fn map(self, map: &Map, operands: &[View], words: &[u64]) -> Result<()> {
        match self {
            Backend::Host => map.run_on_host(&context(), operands, words),
            Backend::Cuda(gpu) => gpu.map(map, operands, words),
        }
    }

    pub(crate) fn fill(self, dst: View, element: u128) -> Result<()> {
        match self {
            Backend::Host => cpu::fill(&context(), dst, element),
            Backend::Cuda(gpu) => gpu.fill(dst, element),
        }
    }

    pub(crate) fn cast(self, dst: View, src: View) -> Result<()> {
        match self {
            Backend::Host => cpu::cast(&context(), dst, src),
            Backend::Cuda(gpu) => gpu.cast(dst, src),
        }
    }

    #[inline]
    pub(crate) fn elementwise(self, op: Op, operands: &[View]) -> Result<()> {
        match self {
            Backend::Host => cpu::elementwise::elementwise(&context(), op, operands),
            Backend::Cuda(gpu) => gpu.elementwise(op, operands),
        }
    }

    pub(crate) fn reduce(
        self,
        reduction: Reduction,
        dst: View,
        src: View,
        is_reduced: &[bool],
    ) -> Result<()> {
        match self {
            Backend::Host => cpu::reduce::reduce(&context(), reduction, dst, src, is_reduced),
            Backend::Cuda(gpu) => gpu.reduce(reduction, dst, src, is_reduced),
        }
    }

    pub(crate) fn concat(self, dst: View, axis: usize, pieces: &[Descriptor]) -> Result<()> {
        match self {
            Backend::Host => cpu::concat::concat(&context(), dst, axis, pieces),
            Backend::Cuda(gpu) => {
                cpu::concat::each_part(dst, axis, 0, pieces, |part, piece| gpu.copy(part, piece))
            }
        }
    }
}
