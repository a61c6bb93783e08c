//! The installed library's thread pool.

use crate::sys;
use nx_array_core::panics::lock;
use nx_array_loops::{Context, Level, Workers};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;

/// How many threads a kernel may use: OCaml's `Nx_array.threads ()`.
pub fn threads() -> usize {
    sys::nx_threads() as usize
}

/// Calls `task` on each of `0..tasks`, on this thread and the library's pool, and returns when all
/// have.
///
/// # Panics
/// After they all have, if one did.
pub fn parallel_for(tasks: usize, task: impl Fn(usize) + Sync) {
    Pool.run(tasks, &task);
}

struct Pool;

// SAFETY: it calls each task once, and outlasts them.
unsafe impl Workers for Pool {
    fn threads(&self) -> usize {
        threads()
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        type Task<'a> = &'a (dyn Fn(usize) + Sync);
        unsafe extern "C" fn call(context: *mut c_void, k: usize) {
            // SAFETY: the context is `guarded` below, which outlives the calls.
            unsafe { (*context.cast::<Task>())(k) }
        }
        // The pool belongs to another copy of Rust's runtime, which cannot catch our panics.
        let panic = Mutex::new(None);
        let mut guarded: Task = &|k| {
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| task(k))) {
                lock(&panic).get_or_insert(payload);
            }
        };
        // SAFETY: the task is `Sync`, so it holds no OCaml value, and it does not unwind.
        unsafe { sys::nx_parallel_for(tasks, call, (&raw mut guarded).cast()) };
        if let Some(payload) = lock(&panic).take() {
            resume_unwind(payload);
        }
    }
}

pub(crate) fn context() -> Context<'static> {
    Context { level: Level::best(), workers: &Pool }
}
