//! The process's one thread pool.
//!
//! A caller posts a job and works on it too, so it finishes even if every worker is busy with
//! another domain's job, or none could be started. Each thread starts on the same share of every
//! job, so a kernel finds in a core's cache what the one before it left there.

use crate::sharing::even_part;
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

/// About a microsecond's worth. Yielding is a call to the system, but others may need the core.
const POLLS_BETWEEN_YIELDS: usize = 64;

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

/// Tasks that nobody has taken yet. It has a cache line to itself.
#[repr(align(64))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Share {
    fn take(&self) -> Option<usize> {
        let index = (self.next.load(Relaxed) < self.end).then(|| self.next.fetch_add(1, Relaxed));
        index.filter(|&index| index < self.end)
    }
}

struct Job {
    /// Called only for an index of a share, and the poster waits for all those calls.
    task: *const (dyn Fn(usize) + Sync),
    /// One for each thread that is wanted. The first is the poster's.
    shares: Vec<Share>,
    unfinished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    finished: Condvar,
}

// SAFETY: `task` points to a `Sync` closure.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Job {
    /// Does the share of the thread with this number, and then what is left of the others.
    fn work(&self, number: usize) {
        let (earlier, later) = self.shares.split_at(number % self.shares.len());
        let shares = later.iter().chain(earlier);
        for index in shares.flat_map(|share| std::iter::from_fn(|| share.take())) {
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
    /// Those that have been posted and have not finished.
    jobs: usize,
}

#[derive(Default)]
struct Pool {
    board: Mutex<Board>,
    posted: Condvar,
    /// How many seats there are, so that an idle worker can spin on it without the lock.
    vacancies: AtomicUsize,
    /// How many workers the latest job wanted.
    last_wanted: AtomicUsize,
}

static POOL: PerProcess<Pool> = PerProcess::new();

/// Asks again and again, for a while. `poll` is told how often it has yielded the core.
fn spin_for<T>(mut poll: impl FnMut(usize) -> Option<T>) -> Option<T> {
    let start = Instant::now();
    for yields in 0.. {
        for _ in 0..POLLS_BETWEEN_YIELDS {
            if let Some(found) = poll(yields) {
                return Some(found);
            }
            std::hint::spin_loop();
        }
        if start.elapsed() >= SPIN {
            break;
        }
        std::thread::yield_now();
    }
    None
}

impl Pool {
    fn take_seat(&self, board: &mut Board) -> Arc<Job> {
        self.vacancies.store(board.seats.len() - 1, Relaxed);
        board.seats.remove(0)
    }

    /// Workers are numbered from 1.
    fn serve(&self, number: usize) {
        loop {
            let mut first_seen = None;
            let at_once = spin_for(|yields| {
                if self.vacancies.load(Relaxed) == 0 {
                    first_seen = None;
                    return None;
                }
                // A job that wants few workers is left for a moment to those that it had last.
                let has_waited = yields > *first_seen.get_or_insert(yields) + 1;
                if number > self.last_wanted.load(Relaxed) && !has_waited {
                    return None;
                }
                let mut board = self.board.try_lock().ok()?;
                (!board.seats.is_empty()).then(|| self.take_seat(&mut board))
            });
            let job = at_once.unwrap_or_else(|| {
                let mut board = lock(&self.board);
                board.sleepers += 1;
                board = (self.posted.wait_while(board, |board| board.seats.is_empty()))
                    .unwrap_or_else(PoisonError::into_inner);
                board.sleepers -= 1;
                self.take_seat(&mut board)
            });
            job.work(number);
        }
    }

    fn post(&'static self, job: &Arc<Job>, helpers: usize) {
        let mut board = lock(&self.board);
        for number in board.workers + 1..=helpers {
            if !spawn("nx-worker", move || self.serve(number)) {
                break;
            }
            board.workers = number;
        }
        board.seats.extend(std::iter::repeat_n(job.clone(), helpers));
        // Those that are awake may be enough, unless other jobs have them.
        let awake = if board.jobs == 0 { board.workers - board.sleepers } else { 0 };
        let to_wake = board.sleepers.min(helpers.saturating_sub(awake));
        board.jobs += 1;
        self.last_wanted.store(helpers, Relaxed);
        self.vacancies.store(board.seats.len(), Relaxed);
        drop(board);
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
        let edge = |k: usize| even_part(tasks as i64, k, helpers + 1).start as usize;
        let job = Arc::new(Job {
            // SAFETY: only the lifetime changes, and this function outlasts every call.
            task: unsafe {
                std::mem::transmute::<&(dyn Fn(usize) + Sync), *const (dyn Fn(usize) + Sync)>(task)
            },
            shares: (0..=helpers)
                .map(|k| Share { next: edge(k).into(), end: edge(k + 1) })
                .collect(),
            unfinished: AtomicUsize::new(tasks),
            panic: Mutex::new(None),
            finished: Condvar::new(),
        });
        let pool = POOL.get();
        pool.post(&job, helpers);
        job.work(0);
        let mut board = lock(&pool.board);
        board.seats.retain(|seat| !Arc::ptr_eq(seat, &job));
        pool.vacancies.store(board.seats.len(), Relaxed);
        drop(board);
        let is_finished = || job.unfinished.load(Acquire) == 0;
        spin_for(|_| is_finished().then_some(()));
        let waited = job.finished.wait_while(lock(&job.panic), |_| !is_finished());
        let panic = waited.unwrap_or_else(PoisonError::into_inner).take();
        lock(&pool.board).jobs -= 1;
        if let Some(payload) = panic {
            resume_unwind(payload);
        }
    }
}
