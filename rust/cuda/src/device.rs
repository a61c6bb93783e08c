//! The trait `Device`, by calls to the driver. A queue is a stream, and the main one the default.

use crate::context::Context;
use crate::cublas::{self, Cublas};
use crate::driver::{Driver, Handle, STREAM_NON_BLOCKING};
use crate::fences::Fences;
use nx_array_core::{Dtype, Result, Shape, require};
use nx_array_device::{Call, Code, Command, Device, Direction, Loaded, Queue};
use nx_array_kernel::Geometry;
use nx_array_kernel::emit::{Dialect, Source};
use nx_array_memory::ledger::{Fence, Timeline};
use nx_array_memory::process::Lock;
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

const MAX_GROUPS: [i64; 3] = [i32::MAX as i64, 65535, 65535];
const MAX_GROUP_DEPTH: i64 = 64;
/// A wait sleeps only after this long, since sleeping adds more than most kernels take.
const SPIN: Duration = Duration::from_millis(2);

/// An event costs half as much as a launch, so this many loose fences may share one.
const MOST_LOOSE: u64 = 16;

pub struct Cuda {
    name: String,
    context: Context,
    fences: Lock<Fences>,
    functions: Loaded,
    cublas: OnceLock<Option<Cublas>>,
}

/// A loaded module and its one entry point.
struct Function {
    context: Context,
    module: Handle,
    entry: Handle,
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: only the default stream runs code that can be dropped, and it has just drained.
        // A GPU that has failed runs nothing, so errors do not matter.
        unsafe {
            _ = self.context.call(|driver| (driver.cuStreamSynchronize)(0));
            _ = self.context.call(|driver| (driver.cuModuleUnload)(self.module));
        }
    }
}

pub fn name(index: i64) -> String {
    format!("cuda:{index}")
}

impl Cuda {
    pub fn open(index: i64) -> Result<Cuda> {
        let (name, context) = (name(index), Context::open(index)?);
        Ok(Cuda {
            name,
            context,
            fences: Lock::default(),
            functions: Loaded::new(),
            cublas: OnceLock::new(),
        })
    }

    fn function(&self, text: &str, entry: &str) -> Result<Code> {
        let (name, context) = (CString::new(entry).expect("an identifier"), &self.context);
        // SAFETY: the image is a whole cubin, and each call writes one handle.
        let load = |cubin: &[u8]| unsafe {
            let module = context.get(|driver, it| (driver.cuModuleLoadData)(it, cubin.as_ptr()))?;
            let mut function = Function { context: *context, module, entry: 0 };
            function.entry = context
                .get(|driver, it| (driver.cuModuleGetFunction)(it, module, name.as_ptr()))?;
            Ok(function)
        };
        self.functions.get(text, || context.target.load(text, load))
    }

    /// # Safety
    /// As for [`Device::submit`].
    unsafe fn launch(&self, stream: Handle, call: Call) -> Result<()> {
        let (Geometry { grid, group }, groups) = (call.geometry, call.geometry.groups());
        require!(
            (0..3).all(|axis| groups[axis] <= MAX_GROUPS[axis]) && group[2] <= MAX_GROUP_DEPTH,
            "{} groups of {} pass CUDA's limits: {} groups, and {MAX_GROUP_DEPTH} threads along z",
            Shape(&groups),
            Shape(&group),
            Shape(&MAX_GROUPS)
        );
        let last = [grid[0] as u64, grid[1] as u64, grid[2] as u64, call.fault];
        let mut words: Vec<*const u64> =
            call.words.iter().chain(&last).map(std::ptr::from_ref).collect();
        let ([gx, gy, gz], [x, y, z]) = (groups.map(|n| n as u32), group.map(|n| n as u32));
        let (code, words) = (call.code.get::<Function>().entry, words.as_mut_ptr());
        // SAFETY: there is one word for each parameter, whose low bytes are its value. The driver
        // copies them before it returns.
        self.context.call(|driver| unsafe {
            (driver.cuLaunchKernel)(code, gx, gy, gz, x, y, z, 0, stream, words, null_mut())
        })
    }

    fn trap(&self, stream: Handle) -> Result<()> {
        let text = "extern \"C\" __global__ void fail(int, int, int, long long *) { __trap(); }";
        let (code, geometry) =
            (&self.function(text, "fail")?, Geometry { grid: [1; 3], group: [1; 3] });
        // SAFETY: it touches nothing.
        unsafe { self.launch(stream, Call { code, geometry, words: &[], fault: 0 }) }
    }
}

impl Timeline for Cuda {
    fn name(&self) -> &str {
        &self.name
    }

    fn has_passed(&self, fence: Fence, patience: Duration) -> Result<bool> {
        let start = Instant::now();
        loop {
            let has_passed = self.fences.lock().has_passed(&self.context, fence)?;
            if has_passed || start.elapsed() >= patience {
                return Ok(has_passed);
            }
            if start.elapsed() > SPIN {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }
}

impl Device for Cuda {
    fn dialect(&self) -> Dialect {
        Dialect::Cuda
    }

    fn allocate(&self, len: usize) -> Result<u64> {
        // SAFETY: it writes one address.
        self.context.get(|driver, address| unsafe { (driver.cuMemAlloc_v2)(address, len) })
    }

    unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        self.context.call(|driver| unsafe { (driver.cuMemFree_v2)(address) })
    }

    fn allocate_staging(&self, len: usize) -> Result<*mut u8> {
        // SAFETY: it writes one address.
        let pinned = self.context.get(|driver, it| unsafe { (driver.cuMemHostAlloc)(it, len, 0) });
        pinned.map(|address| address as *mut u8)
    }

    fn compile(&self, source: &Source) -> Result<Code> {
        self.function(&source.text, &source.entry)
    }

    fn multiplies(&self, factors: Dtype, out: Dtype) -> Result<bool> {
        if !cublas::takes(&self.context, factors, out) {
            return Ok(false);
        }
        if self.cublas.get().is_none() {
            // If two threads get here, the second one's handle goes unused.
            let _ = self.cublas.set(Cublas::open(&self.context)?);
        }
        Ok(self.cublas.get().is_some_and(Option::is_some))
    }

    fn open_queue(&self) -> Result<Queue> {
        // SAFETY: it writes one handle.
        let create = |driver: &Driver, stream: &mut Handle| unsafe {
            (driver.cuStreamCreate)(stream, STREAM_NON_BLOCKING)
        };
        self.context.get(create).map(Queue)
    }

    unsafe fn submit(&self, Queue(stream): Queue, command: Command) -> Result<()> {
        let context = &self.context;
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::Clear { address, len } => {
                    context.call(|driver| (driver.cuMemsetD8Async)(address, 0, len, stream))
                }
                Command::Copy { direction, to, from, len } => context.call(|driver| {
                    let copy = match direction {
                        Direction::Within => driver.cuMemcpyDtoDAsync_v2,
                        Direction::FromHost => driver.cuMemcpyHtoDAsync_v2,
                        Direction::ToHost => driver.cuMemcpyDtoHAsync_v2,
                    };
                    copy(to, from, len, stream)
                }),
                Command::Launch(call) => self.launch(stream, call),
                Command::Multiply(product) => {
                    let cublas = self.cublas.get().and_then(Option::as_ref);
                    cublas.expect("it offered the product").multiply(context, product)
                }
                Command::Trap => self.trap(stream),
            }
        }
    }

    fn fence(&self) -> Result<Fence> {
        self.fences.lock().add(&self.context, 0)
    }

    fn loose_fence(&self) -> Result<Fence> {
        self.fences.lock().add(&self.context, MOST_LOOSE)
    }

    fn finish(&self, Queue(stream): Queue) -> Result<()> {
        // SAFETY: no stream is ever destroyed.
        self.context.call(|driver| unsafe { (driver.cuStreamSynchronize)(stream) })
    }
}
