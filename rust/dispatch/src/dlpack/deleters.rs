//! The thread that calls imported tensors' deleters.
//!
//! A deleter may block: Python's takes the GIL, whose holder may be waiting for OCaml. So nothing
//! ever waits for this thread, as callers do for the reaper.

use super::abi::ManagedTensor;
use crate::gpus;
use nx_array_core::panics::lock;
use nx_array_device::Queue;
use nx_array_memory::process::{PerProcess, spawn};
use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};

/// An imported tensor that no array uses any more.
pub(super) struct Finished {
    pub managed: usize,
    pub gpu: Option<u32>,
}

static THREAD: PerProcess<Mutex<Option<Sender<Finished>>>> = PerProcess::new();

/// When Python has begun to exit, it ends any thread that asks for the GIL by `pthread_exit`. That
/// unwinds, and would abort the process at the base of a Rust thread. This stops it on the way.
struct SleepsIfUnwound;

impl Drop for SleepsIfUnwound {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

fn delete(Finished { managed, gpu }: Finished) {
    if let Some(number) = gpu {
        // Our kernels may still be using it. A GPU that has failed runs none.
        _ = gpus::get(number).device.finish(Queue::MAIN);
    }
    let (managed, guard) = (managed as *mut ManagedTensor, SleepsIfUnwound);
    // SAFETY: the tensor was taken over, and is sent here once.
    unsafe { (*managed).deleter.inspect(|deleter| deleter(managed)) };
    std::mem::forget(guard);
}

/// `None` if the thread is not running, and the system has none to give.
pub(super) fn thread() -> Option<Sender<Finished>> {
    let mut running = lock(THREAD.get());
    if running.is_none() {
        let (sender, receiver) = channel();
        *running = spawn("nx-dlpack", || receiver.into_iter().for_each(delete)).then_some(sender);
    }
    running.clone()
}
