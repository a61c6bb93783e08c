//! Gives large memories back off the caller's thread.
//!
//! The last holder is often a finaliser, and unmapping a gigabyte there would stall every domain.

use crate::process::{PerProcess, lock, spawn};
use std::sync::atomic::{
    AtomicBool, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

type Remains = Box<dyn Send>;

#[derive(Default)]
struct Reaper {
    waiting: Mutex<Vec<Remains>>,
    arrived: Condvar,
    /// Held while dropping, so that `drain` returns only when the bytes are back.
    dropping: Mutex<()>,
    outstanding: AtomicUsize,
    is_running: AtomicBool,
}

static REAPER: PerProcess<Reaper> = PerProcess::new();

/// A loop that allocates drains first, and so reuses the pages while they are still in its cache.
const GRACE: Duration = Duration::from_millis(2);

pub fn defer(remains: Remains) {
    let reaper = REAPER.get();
    if !reaper.is_running.swap(true, Relaxed) && !spawn("nx-reaper", move || run(reaper)) {
        // This one is dropped here. Giving it back may be what lets the next start the thread.
        return reaper.is_running.store(false, Relaxed);
    }
    reaper.outstanding.fetch_add(1, Release);
    lock(&reaper.waiting).push(remains);
    reaper.arrived.notify_one();
}

pub fn has_backlog() -> bool {
    REAPER.get().outstanding.load(Acquire) > 0
}

/// Returns once everything deferred before the call has been dropped.
pub fn drain() {
    let reaper = REAPER.get();
    let _dropping = lock(&reaper.dropping);
    let batch = std::mem::take(&mut *lock(&reaper.waiting));
    let count = batch.len();
    drop(batch);
    reaper.outstanding.fetch_sub(count, Release);
}

fn run(reaper: &Reaper) {
    loop {
        let woken = reaper.arrived.wait_while(lock(&reaper.waiting), |waiting| waiting.is_empty());
        drop(woken.unwrap_or_else(PoisonError::into_inner));
        std::thread::sleep(GRACE);
        drain();
    }
}
