//! Choosing the device that runs a kernel.

use crate::caller::Caller;
use crate::{concat, entry, gpus};
use nx_array_core::{AnyElement, Error, Result, View, invalid};
use nx_array_cpu::{self as cpu, context};
use nx_array_device::application::Application;
use nx_array_device::{Launch, Map};
use nx_array_gpu::Gpu;
use nx_array_memory::door::Reach;
use nx_array_memory::{Descriptor, Door, Location};
use nx_array_ops::Op;
use nx_array_ops::product::Product;
use nx_array_ops::progression::Progression;
use nx_array_ops::{reduction, row_kernel, scan};

/// The host has its own precompiled loops. Every GPU shares one set of schedules.
#[derive(Clone, Copy)]
pub(crate) enum Backend {
    Host,
    Gpu(&'static Gpu),
}

/// Whether an input of rank 0 may be on the host beside a GPU's arrays.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HostScalars {
    /// It goes as an argument of the launch.
    Travel,
    Refused,
}

impl Backend {
    /// A file maps to the host, for which the door then refuses it as `OffHost`.
    #[inline]
    pub(crate) fn of(location: Location) -> Backend {
        location.gpu().map_or(Backend::Host, |number| Backend::Gpu(gpus::get(number)))
    }

    /// Claims the operands, for the device that they are on.
    #[inline(always)]
    pub(crate) fn admit(
        caller: &mut impl Caller,
        door: &mut Door,
        scalars: HostScalars,
    ) -> Result<Backend> {
        let operands = if gpus::is_in_use() { door.operands() } else { &[] };
        match operands.iter().map(Descriptor::location).find(|it| it.gpu().is_some()) {
            None => entry::admit(caller, door, Reach::Host).map(|()| Backend::Host),
            Some(gpu) => Backend::admit_on(caller, door, gpu, scalars),
        }
    }

    fn admit_on(
        caller: &mut impl Caller,
        door: &mut Door,
        gpu: Location,
        scalars: HostScalars,
    ) -> Result<Backend> {
        let travels = |operand: &&Descriptor| {
            let is_scalar = operand.location() == Location::Host && operand.shape().is_empty();
            scalars == HostScalars::Travel && is_scalar && !operand.is_written()
        };
        let mut locations =
            door.operands().iter().filter(|it| !travels(it)).map(Descriptor::location);
        if let Some(other) = locations.find(|&it| it != gpu) {
            return Err(invalid!("operands are on {gpu} and on {other}: move one with to_device"));
        }
        entry::admit(caller, door, Reach::AnyDevice).map(|()| Backend::of(gpu))
    }

    pub(crate) fn location(self) -> Location {
        match self {
            Backend::Host => Location::Host,
            Backend::Gpu(gpu) => gpu.location(),
        }
    }

    /// Runs a kernel over so many elements, with the lock released if that takes long.
    #[inline(always)]
    pub(crate) fn run(
        self,
        caller: &mut impl Caller,
        elements: i64,
        kernel: impl Fn() -> Result<()>,
    ) -> Result<()> {
        match self {
            // A kernel that ran out of scratch memory may have overwritten its own input, so only
            // one whose code could not be loaded is tried again.
            Backend::Host => match caller.compute(elements, &kernel) {
                Err(Error::TooManyFiles(_)) => {
                    caller.collect()?;
                    caller.reap();
                    caller.released(kernel)
                }
                outcome => outcome,
            },
            // A GPU's kernel allocates before it writes, so it can be tried again. Any launch may
            // have to compile, or find the queue full.
            Backend::Gpu(_) => caller.retrying(|caller| caller.released(&kernel)),
        }
    }

    pub(crate) fn launch(self, launch: &Launch, arrays: &[View]) -> Result<()> {
        match self {
            _ if launch.geometry.threads() == 0 => Ok(()),
            Backend::Host => cpu::launch(launch),
            Backend::Gpu(gpu) => gpu.launch(launch, arrays),
        }
    }

    pub(crate) fn map(self, map: &Map, operands: &[View], words: &[u64]) -> Result<()> {
        match self {
            Backend::Host => cpu::map(&context(), map, operands, words),
            Backend::Gpu(gpu) => gpu.map(map, operands, words),
        }
    }

    pub(crate) fn fused(self, application: &Application) -> Result<()> {
        match self {
            Backend::Host => cpu::fused(&context(), application),
            Backend::Gpu(gpu) => gpu.fused(application),
        }
    }

    pub(crate) fn fill(self, dst: View, element: AnyElement) -> Result<()> {
        assert!(element.dtype == dst.dtype());
        match self {
            Backend::Host => cpu::fill(&context(), dst, element.bits),
            Backend::Gpu(gpu) => gpu.fill(dst, element.bits),
        }
    }

    pub(crate) fn copy(self, dst: View, src: View) -> Result<()> {
        match self {
            Backend::Host => context().copy(dst, src),
            Backend::Gpu(gpu) => gpu.copy(dst, src),
        }
    }

    pub(crate) fn cast(self, dst: View, src: View) -> Result<()> {
        match self {
            Backend::Host => cpu::cast(&context(), dst, src),
            Backend::Gpu(gpu) => gpu.cast(dst, src),
        }
    }

    #[inline]
    pub(crate) fn elementwise(self, op: Op, operands: &[View]) -> Result<()> {
        match self {
            Backend::Host => cpu::elementwise(&context(), op, operands),
            Backend::Gpu(gpu) => gpu.elementwise(op, operands),
        }
    }

    pub(crate) fn reduce(self, request: &reduction::Request, dst: View, src: View) -> Result<()> {
        match (request.constant, self) {
            (Some(constant), _) => self.fill(dst, AnyElement::of_float(dst.dtype(), constant)),
            _ if dst.numel() == 0 => Ok(()),
            (_, Backend::Host) => cpu::reduce(&context(), request, dst, src),
            (_, Backend::Gpu(gpu)) => gpu.reduce(request, dst, src),
        }
    }

    pub(crate) fn scan(self, request: &scan::Request, dst: View, src: View) -> Result<()> {
        match self {
            _ if dst.numel() == 0 => Ok(()),
            Backend::Host => cpu::scan(&context(), request, dst, src),
            Backend::Gpu(gpu) => gpu.scan(request, dst, src),
        }
    }

    /// `affine` is the scale and the bias.
    pub(crate) fn row_kernel(
        self,
        request: &row_kernel::Request,
        dst: View,
        src: View,
        affine: [Option<View>; 2],
    ) -> Result<()> {
        match self {
            _ if dst.numel() == 0 => Ok(()),
            Backend::Host => cpu::row_kernel(&context(), request, dst, src, affine),
            Backend::Gpu(gpu) => gpu.row_kernel(request, dst, src, affine),
        }
    }

    pub(crate) fn matmul(self, product: Product) -> Result<()> {
        match self {
            Backend::Host => cpu::matmul(&context(), product),
            Backend::Gpu(gpu) => gpu.matmul(product),
        }
    }

    pub(crate) fn progression(self, dst: View, progression: Progression) -> Result<()> {
        match self {
            _ if dst.numel() == 0 => Ok(()),
            Backend::Host => cpu::progression(&context(), dst, progression),
            Backend::Gpu(gpu) => gpu.progression(dst, progression),
        }
    }

    pub(crate) fn concat(self, dst: View, axis: usize, pieces: &[Descriptor]) -> Result<()> {
        match self {
            Backend::Host => concat::on_host(&context(), dst, axis, pieces),
            Backend::Gpu(gpu) => concat::on_gpu(gpu, dst, axis, pieces),
        }
    }
}
