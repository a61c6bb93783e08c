//! The trait `Device`, over the host's.

use crate::main_queue::MainQueue;
use crate::task::{HOST, Task};
use nx_array_core::panics::lock;
use nx_array_core::{Error, Result};
use nx_array_device::{Code, Command, Device, Queue};
use nx_array_kernel::emit::{Dialect, Source};
use nx_array_memory::ledger::{Fence, Timeline};
use nx_array_memory::process::spawn;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

/// A NaN in every float format that has one.
const JUNK: u8 = 0xFF;

pub struct Simulator {
    name: String,
    capacity: usize,
    /// The size of each allocation, and their sum.
    allocations: Mutex<(BTreeMap<u64, usize>, usize)>,
    main: MainQueue,
    /// Queue k + 1. Each runs on the thread that finishes it.
    others: Mutex<Vec<Vec<Task>>>,
}

impl Simulator {
    /// One with so many bytes of memory.
    pub fn start(name: String, capacity: usize) -> Result<&'static Simulator> {
        let (allocations, main, others) = Default::default();
        let simulator =
            &*Box::leak(Box::new(Simulator { name, capacity, allocations, main, others }));
        match spawn("nx-simulator", || simulator.main.serve()) {
            true => Ok(simulator),
            false => Err(Error::SetUp("the system has no thread for a simulated GPU".into())),
        }
    }
}

impl Timeline for Simulator {
    fn name(&self) -> &str {
        &self.name
    }

    fn has_passed(&self, fence: Fence, patience: Duration) -> Result<bool> {
        self.main.has_run(fence.0, patience)
    }
}

impl Device for Simulator {
    fn dialect(&self) -> Dialect {
        HOST.dialect()
    }

    fn allocate(&self, len: usize) -> Result<u64> {
        self.main.check()?;
        let (sizes, used) = &mut *lock(&self.allocations);
        if len > self.capacity - *used {
            return Err(Error::OutOfMemory);
        }
        let address = HOST.allocate(len)?;
        // SAFETY: that many were just allocated.
        unsafe { (address as *mut u8).write_bytes(JUNK, len) };
        sizes.insert(address, len);
        *used += len;
        Ok(address)
    }

    unsafe fn free(&self, address: u64) -> Result<()> {
        let (sizes, used) = &mut *lock(&self.allocations);
        *used -= sizes.remove(&address).expect("an allocation is freed once");
        // SAFETY: the caller's promise.
        unsafe { HOST.free(address) }
    }

    fn allocate_staging(&self, len: usize) -> Result<*mut u8> {
        HOST.allocate_staging(len)
    }

    fn compile(&self, source: &Source) -> Result<Code> {
        self.main.check().and_then(|()| HOST.compile(source))
    }

    fn open_queue(&self) -> Result<Queue> {
        let mut others = lock(&self.others);
        others.push(Vec::new());
        Ok(Queue(others.len()))
    }

    unsafe fn submit(&self, queue: Queue, command: Command) -> Result<()> {
        if queue == Queue::MAIN {
            return self.main.push(Task::of(command));
        }
        self.main.check().map(|()| lock(&self.others)[queue.0 - 1].push(Task::of(command)))
    }

    fn fence(&self) -> Result<Fence> {
        Ok(Fence(self.main.submitted()))
    }

    fn finish(&self, queue: Queue) -> Result<()> {
        if queue == Queue::MAIN {
            let last = self.fence()?;
            while !self.has_passed(last, Duration::from_secs(1))? {}
            return Ok(());
        }
        let tasks = std::mem::take(&mut lock(&self.others)[queue.0 - 1]);
        self.main.check()?;
        // SAFETY: each was submitted, and has just left its queue.
        let outcome = tasks.into_iter().try_for_each(|task| unsafe { task.run() });
        outcome.map_err(|cause| self.main.fail(&cause))
    }
}
