//! Gives large memories back off the caller's thread.
//!
//! The last holder is often a finaliser, and unmapping a gigabyte there would stall every domain.

use crate::process::{PerProcess, spawn};
use nx_array_core::panics::lock;
use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::{
    AtomicBool, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

type Remains = Box<dyn Any + Send>;

/// A cache, whose idle contents the reaper frees.
pub trait Chore: Sync {
    /// Frees what has been idle since it last ran, and says whether to run it again.
    fn free_stale(&'static self) -> bool;
}

#[derive(Default)]
struct Tasks {
    remains: Vec<Remains>,
    /// Each with when it is due, the soonest first.
    chores: VecDeque<(&'static dyn Chore, Instant)>,
}

#[derive(Default)]
struct Reaper {
    tasks: Mutex<Tasks>,
    arrived: Condvar,
    /// Held while dropping, so that `drain` returns only when the bytes are back.
    dropping: Mutex<()>,
    outstanding: AtomicUsize,
    is_running: AtomicBool,
}

static REAPER: PerProcess<Reaper> = PerProcess::new();

const BETWEEN_CHORES: Duration = Duration::from_secs(1);

/// `None` if there is no thread to be had. The next call tries again.
fn started() -> Option<&'static Reaper> {
    let reaper = REAPER.get();
    if !reaper.is_running.swap(true, Relaxed) && !spawn("nx-reaper", move || run(reaper)) {
        reaper.is_running.store(false, Relaxed);
        return None;
    }
    Some(reaper)
}

/// With no thread, `remains` drops here.
pub(crate) fn defer(remains: Remains) {
    let Some(reaper) = started() else { return };
    reaper.outstanding.fetch_add(1, Release);
    lock(&reaper.tasks).remains.push(remains);
    reaper.arrived.notify_one();
}

/// Has the chore run every second, until it says to stop.
#[cold]
pub fn repeat(chore: &'static dyn Chore) {
    let reaper = started().unwrap_or(REAPER.get());
    lock(&reaper.tasks).chores.push_back((chore, Instant::now() + BETWEEN_CHORES));
    reaper.arrived.notify_one();
}

pub fn has_backlog() -> bool {
    REAPER.get().outstanding.load(Acquire) > 0
}

/// Returns once everything deferred before the call has been dropped.
pub fn drain() {
    let reaper = REAPER.get();
    let _dropping = lock(&reaper.dropping);
    let batch = std::mem::take(&mut lock(&reaper.tasks).remains);
    let count = batch.len();
    drop(batch);
    reaper.outstanding.fetch_sub(count, Release);
}

/// Sleeps until there are remains, or a chore is due, which it then returns.
fn next_task(reaper: &Reaper) -> Option<&'static dyn Chore> {
    let mut tasks = lock(&reaper.tasks);
    loop {
        let left =
            tasks.chores.front().map(|(_, due)| due.saturating_duration_since(Instant::now()));
        tasks = match left {
            Some(Duration::ZERO) => return tasks.chores.pop_front().map(|(chore, _)| chore),
            _ if !tasks.remains.is_empty() => return None,
            Some(left) => {
                reaper.arrived.wait_timeout(tasks, left).unwrap_or_else(PoisonError::into_inner).0
            }
            None => reaper.arrived.wait(tasks).unwrap_or_else(PoisonError::into_inner),
        };
    }
}

fn run(reaper: &Reaper) {
    loop {
        match next_task(reaper) {
            None => drain(),
            Some(chore) if chore.free_stale() => repeat(chore),
            Some(_) => {}
        }
    }
}
