//! The host as a device. Each command has run by the time that `submit` returns.

use crate::compiler::{self, Compiled};
use crate::linked;
use crate::pool::context;
use nx_array_core::{Error, Result, Shape, require};
use nx_array_device::{ALIGNMENT, Call, Code, Command, Device, Fault, Launch, Queue};
use nx_array_kernel::emit::{Dialect, Source};
use nx_array_kernel::{Geometry, MAX_GRID, stack};
use nx_array_memory::ledger::{Fence, Timeline};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub struct Host {
    /// For the C compiler.
    options: &'static [&'static str],
    fences: AtomicU64,
}

pub(crate) static HOST: Host = Host::new(&["-O3"]);

/// About how many nodes a thread of one of the library's kernels runs.
const USUAL_NODES: usize = 256;

impl Host {
    pub const fn new(options: &'static [&'static str]) -> Host {
        Host { options, fences: AtomicU64::new(0) }
    }
}

impl Timeline for Host {
    fn name(&self) -> &str {
        "the host"
    }

    fn has_passed(&self, _: Fence, _: Duration) -> Result<bool> {
        Ok(true)
    }
}

impl Device for Host {
    fn dialect(&self) -> Dialect {
        Dialect::C
    }

    fn allocate(&self, len: usize) -> Result<u64> {
        // SAFETY: a plain call to the C allocator.
        let start = unsafe { libc::aligned_alloc(ALIGNMENT, len) };
        if start.is_null() { Err(Error::OutOfMemory) } else { Ok(start as u64) }
    }

    unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { libc::free(address as *mut _) };
        Ok(())
    }

    fn allocate_staging(&self, len: usize) -> Result<*mut u8> {
        self.allocate(len.next_multiple_of(ALIGNMENT)).map(|address| address as *mut u8)
    }

    fn compile(&self, source: &Source) -> Result<Code> {
        compiler::load(source, self.options)
    }

    fn open_queue(&self) -> Result<Queue> {
        Ok(Queue::MAIN)
    }

    unsafe fn submit(&self, _: Queue, command: Command) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::Clear { address, len } => (address as *mut u8).write_bytes(0, len),
                Command::Copy { to, from, len, .. } => (to as *mut u8).copy_from(from as _, len),
                Command::Launch(call) => {
                    run(call, USUAL_NODES.saturating_mul(call.geometry.threads() as usize))?
                }
                Command::Multiply(_) => unreachable!("it offers no product"),
                Command::Trap => return Err(Error::Lost("the device was told to fail".into())),
            }
        }
        Ok(())
    }

    fn fence(&self) -> Result<Fence> {
        Ok(Fence(self.fences.fetch_add(1, Relaxed) + 1))
    }

    fn finish(&self, _: Queue) -> Result<()> {
        Ok(())
    }
}

/// Runs `work` with enough stack for the code. The pool's threads have enough for any.
#[inline]
pub(crate) fn with_stack_for<T>(code: &Compiled, work: impl FnOnce() -> T) -> T {
    const LOOP_ENGINE_BYTES: usize = 160 << 10;
    stack::with_room(LOOP_ENGINE_BYTES + code.stack_bytes, work)
}

/// (words, sizes, first, end, fault), as the emitter's `c_entry` takes them.
pub(crate) type Entry = unsafe extern "C" fn(*const u64, &[[i32; 3]; 2], &[i32; 3], &[i32; 3], u64);

/// Cuts the grid along one axis, into a slab for each task. A node takes about as long as moving
/// a byte does.
///
/// # Safety
/// As for [`Device::submit`].
unsafe fn run(call: Call, nodes: usize) -> Result<()> {
    let Geometry { grid, group } = call.geometry;
    require!(grid.iter().all(|&n| n <= MAX_GRID), "grid {} is too large", Shape(&grid));
    let code: &Compiled = call.code.get();
    // SAFETY: the caller's promise, and every general kernel in C has this signature.
    let entry = unsafe { std::mem::transmute::<usize, Entry>(code.entry) };
    // A cooperative kernel's groups cannot be cut.
    let (units, unit) =
        if code.is_cooperative { (call.geometry.groups(), group) } else { (grid, [1; 3]) };
    let context = context();
    let tasks = context.tasks_for(nodes) as i64;
    let longest = (0..3).max_by_key(|&axis| units[axis]).expect("three axes");
    let axis = (0..3).rfind(|&axis| units[axis] >= tasks).unwrap_or(longest);
    let (tasks, sizes) = (tasks.min(units[axis]), [grid, group].map(|all| all.map(|n| n as i32)));
    let run_slab = |task: usize| {
        let (mut first, mut end) = ([0; 3], sizes[0]);
        [first[axis], end[axis]] =
            [task, task + 1].map(|k| (units[axis] * k as i64 / tasks * unit[axis]) as i32);
        // SAFETY: the caller's promise.
        unsafe { entry(call.words.as_ptr(), &sizes, &first, &end, call.fault) };
        Ok(())
    };
    with_stack_for(code, || context.run_tasks(tasks as usize, &run_slab))
}

/// Runs a user's kernel. Its arrays are on the host, and its grid is not empty.
pub fn launch(launch: &Launch) -> Result<()> {
    let (fault, code) = (Fault::default(), launch.code(&HOST, || linked::find_for(launch))?);
    let call = Call { fault: fault.address(), ..launch.call(&code) };
    // SAFETY: the words are the claimed arrays', and each access was proved or is checked.
    unsafe { run(call, launch.nodes()) }?;
    launch.report(fault)
}
