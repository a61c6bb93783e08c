//! The process's one thread pool.
//!
//! A caller posts a job and works on it too, so it finishes even if every worker is busy with
//! another domain's job, or none could be started.

use nx_array_core::panics::lock;
use nx_array_core::{Result, require};
use nx_array_loops::{Context, Level, Workers};
use nx_array_memory::process::{PerProcess, spawn};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

const MAX_THREADS: i64 = 1024;
/// Kernels come in bursts, and waking a sleeping thread takes about this long.
const SPIN: Duration = Duration::from_micros(100);

/// 0 until first asked for.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// Threads that one kernel may use.
pub fn threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        let asked = std::env::var("NX_ARRAY_THREADS").ok().filter(|text| !text.is_empty());
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let count = asked.map_or_else(cores, |text| match text.trim().parse() {
            Ok(count @ 1..=MAX_THREADS) => count as usize,
            _ => {
                eprintln!(
                    "nx_array: ignoring NX_ARRAY_THREADS={text:?}: not from 1 to {MAX_THREADS}"
                );
                cores()
            }
        });
        let _ = THREADS.compare_exchange(0, count, Relaxed, Relaxed);
    }
    THREADS.load(Relaxed)
}

pub fn set_threads(count: i64) -> Result<()> {
    require!((1..=MAX_THREADS).contains(&count), "{count} is not from 1 to {MAX_THREADS}");
    THREADS.store(count as usize, Relaxed);
    Ok(())
}

/// The best instruction set, and this pool.
#[inline]
pub fn context() -> Context<'static> {
    Context { level: Level::best(), workers: &Shared }
}

struct Job {
    /// Called only for an index below `tasks`, and the poster waits for all those calls.
    task: *const (dyn Fn(usize) + Sync),
    tasks: usize,
    next: AtomicUsize,
    unfinished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    finished: Condvar,
}

// SAFETY: `task` points to a `Sync` closure.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Job {
    fn work(&self) {
        loop {
            let index = self.next.fetch_add(1, Relaxed);
            if index >= self.tasks {
                return;
            }
            // SAFETY: this task is unfinished, so the poster still borrows the closure.
            let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { (*self.task)(index) }));
            if let Err(payload) = outcome {
                lock(&self.panic).get_or_insert(payload);
            }
            if self.unfinished.fetch_sub(1, AcqRel) == 1 {
                let _ordered_with_the_wait = lock(&self.panic);
                self.finished.notify_one();
            }
        }
    }
}

#[derive(Default)]
struct Board {
    /// One entry for each worker that a job still wants. A worker takes an entry, and joins that
    /// job.
    seats: Vec<Arc<Job>>,
    workers: usize,
    sleepers: usize,
}

#[derive(Default)]
struct Pool {
    board: Mutex<Board>,
    posted: Condvar,
    /// Counts the jobs posted, so that an idle worker can spin on it without the lock.
    postings: AtomicUsize,
}

static POOL: PerProcess<Pool> = PerProcess::new();

fn spin_until(is_over: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_over() && start.elapsed() < SPIN {
        std::thread::yield_now();
    }
}

impl Pool {
    fn serve(&self) {
        loop {
            let seen = self.postings.load(Relaxed);
            if lock(&self.board).seats.is_empty() {
                spin_until(|| self.postings.load(Relaxed) != seen);
            }
            let mut board = lock(&self.board);
            board.sleepers += 1;
            board = (self.posted.wait_while(board, |board| board.seats.is_empty()))
                .unwrap_or_else(PoisonError::into_inner);
            board.sleepers -= 1;
            let job = board.seats.remove(0);
            drop(board);
            job.work();
        }
    }

    fn post(&'static self, job: &Arc<Job>, helpers: usize) {
        let mut board = lock(&self.board);
        while board.workers < helpers && spawn("nx-worker", || self.serve()) {
            board.workers += 1;
        }
        board.seats.extend(std::iter::repeat_n(job.clone(), helpers));
        let to_wake = board.sleepers.min(helpers);
        drop(board);
        self.postings.fetch_add(1, Relaxed);
        (0..to_wake).for_each(|_| self.posted.notify_one());
    }
}

/// The pool, as the loop engine sees it.
pub struct Shared;

// SAFETY: it calls each task once, and outlasts them.
unsafe impl Workers for Shared {
    fn threads(&self) -> usize {
        threads()
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let helpers = threads().min(tasks).saturating_sub(1);
        if helpers == 0 {
            return (0..tasks).for_each(task);
        }
        let job = Arc::new(Job {
            // SAFETY: only the lifetime changes, and this function outlasts every call.
            task: unsafe {
                std::mem::transmute::<&(dyn Fn(usize) + Sync), *const (dyn Fn(usize) + Sync)>(task)
            },
            tasks,
            next: AtomicUsize::new(0),
            unfinished: AtomicUsize::new(tasks),
            panic: Mutex::new(None),
            finished: Condvar::new(),
        });
        let pool = POOL.get();
        pool.post(&job, helpers);
        job.work();
        lock(&pool.board).seats.retain(|seat| !Arc::ptr_eq(seat, &job));
        let is_finished = || job.unfinished.load(Acquire) == 0;
        spin_until(is_finished);
        let waited = job.finished.wait_while(lock(&job.panic), |_| !is_finished());
        let panic = waited.unwrap_or_else(PoisonError::into_inner).take();
        if let Some(payload) = panic {
            resume_unwind(payload);
        }
    }
}
