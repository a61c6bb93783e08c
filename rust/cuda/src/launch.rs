//! Launching kernels: users', and the generated ones.

use crate::Gpu;
use crate::driver::Handle;
use crate::timeline::Touch;
use nx_array_core::{Result, Shape, View, require};
use nx_array_kernel::access::Analysis;
use nx_array_kernel::emit::{self, Checks, Dialect};
use nx_array_kernel::launch::{Launch, fault_to_result};
use nx_array_kernel::program::Program;

const MAX_GROUPS: [i64; 3] = [i32::MAX as i64, 65535, 65535];
const MAX_GROUP_DEPTH: i64 = 64;

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    /// The default stream, whose work the timeline records.
    Ordered,
    Lane(Handle),
}

/// One launch of a function that `emit` wrote.
pub(crate) struct Call {
    pub function: Handle,
    pub groups: [i64; 3],
    pub group: [i64; 3],
    pub grid: [i64; 3],
    pub words: Vec<u64>,
}

impl Call {
    /// A generated kernel, which goes by its groups' positions along x.
    pub(crate) fn generated(function: Handle, groups: i64, words: Vec<u64>) -> Call {
        Call {
            function,
            groups: [groups, 1, 1],
            group: [crate::generate::GROUP, 1, 1],
            grid: [0; 3],
            words,
        }
    }
}

impl Gpu {
    pub(crate) fn load_generated(&self, program: &Program) -> Result<Handle> {
        let source = emit::kernel(program, Dialect::Cuda, Checks::Private)?;
        self.load(&source.text, &source.entry)
    }

    fn start(&self, stream: Handle, mut call: Call, fault: u64) -> Result<()> {
        require!(
            (0..3).all(|axis| call.groups[axis] <= MAX_GROUPS[axis])
                && call.group[2] <= MAX_GROUP_DEPTH,
            "{} groups of {} pass CUDA's limits: {} groups, and {MAX_GROUP_DEPTH} threads along z",
            Shape(&call.groups),
            Shape(&call.group),
            Shape(&MAX_GROUPS)
        );
        call.words.extend(call.grid.map(|n| n as u64).into_iter().chain([fault]));
        let mut arguments: Vec<*const u64> = call.words.iter().map(std::ptr::from_ref).collect();
        let ([gx, gy, gz], [x, y, z]) =
            (call.groups.map(|n| n as u32), call.group.map(|n| n as u32));
        // SAFETY: there is one word for each parameter, whose low bytes are its value. The driver
        // copies them before it returns.
        self.call(|driver| unsafe {
            (driver.cuLaunchKernel)(
                call.function,
                gx,
                gy,
                gz,
                x,
                y,
                z,
                0,
                stream,
                arguments.as_mut_ptr(),
                std::ptr::null_mut(),
            )
        })
    }

    /// Starts a kernel that checks no access.
    pub(crate) fn enqueue(
        &self,
        stream: Stream,
        call: Call,
        touches: impl IntoIterator<Item = Touch>,
    ) -> Result<()> {
        match stream {
            Stream::Ordered => self.in_order(touches, || self.start(0, call, 0)),
            Stream::Lane(stream) => self.start(stream, call, 0),
        }
    }

    /// Runs a kernel that checks some, to its end. Returns the fault that it recorded.
    pub(crate) fn run_checked(
        &'static self,
        call: Call,
        touches: impl IntoIterator<Item = Touch>,
    ) -> Result<[i64; 2]> {
        let mut fault = [0i64; 2];
        let (record, len) = (self.block(size_of_val(&fault))?, size_of_val(&fault));
        self.clear(record.address, len)?;
        self.in_order(touches, || self.start(0, call, record.address))?;
        // SAFETY: both sides have `len` bytes, and this copy waits for the default stream.
        self.call(|driver| unsafe {
            (driver.cuMemcpyDtoH_v2)(fault.as_mut_ptr().cast(), record.address, len)
        })?;
        Ok(fault)
    }

    /// `arrays` are the launch's, and are on this GPU.
    pub fn launch(&'static self, launch: &Launch, arrays: &[View]) -> Result<()> {
        let (kernel, geometry) = (launch.kernel, launch.geometry);
        if geometry.threads() == 0 {
            return Ok(());
        }
        let function = kernel.variants.get((Some(self.index), launch.proofs.clone()), || {
            let source = launch.source(Dialect::Cuda)?;
            self.load(&source.text, &source.entry)
        })?;
        let (groups, words) = (geometry.groups(), launch.words.clone());
        let call = Call { function, groups, group: geometry.group, grid: geometry.grid, words };
        let touches = arrays.iter().map(Touch::of);
        if !launch.proofs.contains(&false) {
            return self.enqueue(Stream::Ordered, call, touches);
        }
        fault_to_result(&kernel.program, &kernel.analysis, self.run_checked(call, touches)?)
    }

    /// [`fault_to_result`] for a generated program, which is built again only if it did fault.
    pub(crate) fn report(fault: [i64; 2], program: impl FnOnce() -> Result<Program>) -> Result<()> {
        if fault[0] == 0 {
            return Ok(());
        }
        let program = program()?;
        fault_to_result(&program, &Analysis::of(&program), fault)
    }

    /// Makes the device fault, for the test of that.
    pub fn trap(&self) -> Result<()> {
        let text = "extern \"C\" __global__ void fail(int, int, int, long long *) { __trap(); }";
        let everything = Touch { start: 0, end: u64::MAX, written: true };
        self.enqueue(
            Stream::Ordered,
            Call::generated(self.load(text, "fail")?, 1, Vec::new()),
            [everything],
        )
    }
}
