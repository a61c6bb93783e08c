//! The engine's entry points, and how they share a job between threads.

use crate::grid::{Grid, Kernel};
use crate::job::Job;
use crate::small_job::{self, is_one_run, is_repeated};
use crate::{Axis, Body, Level, Place, Work, move_box, row_loop};
use nx_array_core::moves::broadcasts_to;
use nx_array_core::panics::lock;
use nx_array_core::{Error, MAX_OPERANDS, Result, View};
use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A thread pool.
///
/// # Safety
/// `run` must call each task exactly once, and return only after all have ended. Kernels turn a
/// task's number into the addresses that it writes.
pub unsafe trait Workers: Sync {
    fn threads(&self) -> usize;
    /// Calls `task` on each of `0..tasks`, and returns, or resumes a panic, after they all have.
    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync));
}

/// The calling thread alone.
pub struct Serial;

// SAFETY: it calls each task once, and outlasts them.
unsafe impl Workers for Serial {
    fn threads(&self) -> usize {
        1
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..tasks).for_each(task);
    }
}

/// How loops run.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub level: Level,
    pub workers: &'a dyn Workers,
}

/// Below this many bytes for each thread, waking one costs more than it saves.
const BYTES_PER_THREAD: usize = 256 << 10;
/// A fold's groups of tiles: enough to share out, and few enough to keep one result for each.
const FOLD_GROUPS: usize = 256;

impl Context<'_> {
    /// The same, on the calling thread only.
    pub fn alone(&self) -> Context<'static> {
        Context { level: self.level, workers: &Serial }
    }

    /// How many tasks to make of a job that moves `bytes`.
    pub fn tasks_for(&self, bytes: usize) -> usize {
        let useful = bytes / BYTES_PER_THREAD;
        match if useful < 2 { 1 } else { self.workers.threads() } {
            1 => 1,
            // A few for each thread, in case one is slow to start.
            threads => useful.min(threads.saturating_mul(4)),
        }
    }

    /// Runs fallible tasks. Their only failure is to run out of memory.
    pub fn run_tasks(
        &self,
        tasks: usize,
        task: &(dyn Fn(usize) -> Result<()> + Sync),
    ) -> Result<()> {
        if tasks == 1 {
            return task(0);
        }
        let failed = AtomicBool::new(false);
        self.workers.run(tasks, &|k| {
            failed.fetch_or(task(k).is_err(), Relaxed);
        });
        if failed.into_inner() { Err(Error::OutOfMemory) } else { Ok(()) }
    }

    /// Runs `body` over all elements, in any order. The first `outputs` operands are written, and
    /// have operand 0's shape; the others broadcast to it.
    #[inline]
    pub fn each_run(&self, operands: &[View], outputs: usize, body: &Body) -> Result<()> {
        self.each_run_of(Work::Light, operands, outputs, body)
    }

    /// [`Context::each_run`], for a body that may be heavy.
    #[inline]
    pub fn each_run_of(
        &self,
        work: Work,
        operands: &[View],
        outputs: usize,
        body: &Body,
    ) -> Result<()> {
        assert!(work != Work::LightByRows);
        self.each(work, operands, outputs, &|grid| body(grid.runs, grid.len))
    }

    /// [`Context::each_run`], for one output and the loop of a light definition.
    ///
    /// # Safety
    /// The loop was compiled for the operands' dtypes.
    #[inline]
    pub unsafe fn each_row(&self, operands: &[View], each: row_loop::Loop) -> Result<()> {
        // SAFETY: the caller's promise.
        let body = |grid: &Grid| unsafe { grid.run(self.level, operands, each) };
        self.each(Work::LightByRows, operands, 1, &body)
    }

    #[inline(always)]
    fn each(
        &self,
        work: Work,
        operands: &[View],
        outputs: usize,
        body: &(dyn Fn(&Grid) + Sync),
    ) -> Result<()> {
        let (shape, numel) = (operands[0].shape(), operands[0].numel() as usize);
        let (mut runs, mut repeated) = ([std::ptr::null_mut(); MAX_OPERANDS], 0);
        let (runs, mut width, mut are_runs) = (&mut runs[..operands.len()], 0, true);
        for (k, (run, operand)) in runs.iter_mut().zip(operands).enumerate() {
            *run = Place::of(operand, operand.offset()).address();
            width += operand.dtype().width();
            if is_one_run(operand, shape) {
                are_runs &= k >= outputs || operand.is_writable();
            } else {
                repeated |= 1 << k;
                are_runs &= k >= outputs && is_repeated(work, operand, shape);
            }
        }
        let bytes = numel.saturating_mul(width * work.weight());
        if are_runs && (1..2 * BYTES_PER_THREAD).contains(&bytes) {
            body(&Grid::of_one_row(runs, numel, repeated));
            return Ok(());
        }
        check(operands, outputs);
        if small_job::run((self.level, work), operands, outputs, body) {
            return Ok(());
        }
        self.run(work, operands, outputs, Some(body))
    }

    /// Copies between dtypes of the same `Dtype::width`: bit for bit, or packing and unpacking
    /// sub-byte elements. `src` broadcasts to `dst`, and is disjoint from it or identical to it.
    /// Neither need be aligned.
    pub fn copy(&self, dst: View, src: View) -> Result<()> {
        let numel = check(&[dst, src], 1);
        assert_eq!(dst.dtype().width(), src.dtype().width());
        let (to, from) = (Place::of(&dst, dst.offset()), Place::of(&src, src.offset()));
        if numel == 0 || dst.first_bit() == src.first_bit() {
            return Ok(());
        }
        let is_small = dst.dtype().bytes(numel) <= BYTES_PER_THREAD;
        if is_small && src.numel() == numel && dst.is_contiguous() && src.is_contiguous() {
            let whole = Axis { extent: numel as usize, dst: 1, src: 1 };
            // SAFETY: both views are that one run.
            unsafe { move_box(self.level, to, from, [whole].into_iter()) };
            return Ok(());
        }
        if small_job::copy(self.level, dst, src) {
            return Ok(());
        }
        self.run(Work::Copy, &[dst, src], 1, None)
    }

    /// Reads all elements into accumulators, one for each group of tiles. The groups, and the
    /// order within each, depend on the layouts alone.
    pub fn fold<A: Send>(
        &self,
        operands: &[View],
        start: impl Fn() -> A + Sync,
        body: impl Fn(&mut A, &[*mut u8], usize) + Sync,
    ) -> Result<Vec<A>> {
        if check(operands, 0) == 0 {
            return Ok(Vec::new());
        }
        let job = Job::new(self.level, operands, 0, Work::Light);
        let (tiles, done) = (job.tiles(), Mutex::new(Vec::new()));
        let share = tiles.div_ceil(FOLD_GROUPS).max(16);
        self.run_tasks(tiles.div_ceil(share), &|k| {
            let accumulator = RefCell::new(start());
            let kernel = |grid: &Grid| body(&mut accumulator.borrow_mut(), grid.runs, grid.len);
            job.run_tiles(k * share..tiles.min((k + 1) * share), Some(&kernel))?;
            lock(&done).push((k, accumulator.into_inner()));
            Ok(())
        })?;
        let mut done = std::mem::take(&mut *lock(&done));
        done.sort_by_key(|(k, _)| *k);
        Ok(done.into_iter().map(|(_, accumulator)| accumulator).collect())
    }

    fn run(
        &self,
        work: Work,
        operands: &[View],
        outputs: usize,
        body: Option<&(dyn Fn(&Grid) + Sync)>,
    ) -> Result<()> {
        let numel = operands[0].numel();
        if numel == 0 {
            return Ok(());
        }
        let job = Job::new(self.level, operands, outputs, work);
        let bytes: usize =
            operands.iter().map(|operand| operand.dtype().width() * numel as usize).sum();
        let (tiles, tasks) = (job.tiles(), self.tasks_for(bytes.saturating_mul(work.weight())));
        let share = tiles.div_ceil(tasks);
        self.run_tasks(tiles.div_ceil(share), &|k| {
            let kernel: Kernel = body.map(|body| body as _);
            job.run_tiles(k * share..tiles.min((k + 1) * share), kernel)
        })
    }
}

/// What the engine's unsafe code relies on, beyond the views' own promise. Returns the element
/// count.
#[inline]
fn check(operands: &[View], outputs: usize) -> i64 {
    let (shape, numel) = (operands[0].shape(), operands[0].numel());
    assert!(operands.len() <= MAX_OPERANDS);
    for (k, operand) in operands.iter().enumerate() {
        assert!(numel == 0 || operand.is_on_host());
        assert!(broadcasts_to(operand.shape(), shape) && (k >= outputs || operand.is_writable()));
    }
    numel
}
