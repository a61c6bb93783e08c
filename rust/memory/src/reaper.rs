//! Gives large memories back off the caller's thread.
//!
//! The last holder is often a finaliser, and unmapping a gigabyte there would stall every domain.

use crate::host::HostBlock;
use crate::process::{PerProcess, spawn};
use nx_array_core::panics::lock;
use std::any::Any;
use std::sync::atomic::{
    AtomicBool, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

type Remains = Box<dyn Any + Send>;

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

/// How long the reaper waits before it frees, so that a loop that allocates can `revive` a block.
const GRACE: Duration = Duration::from_millis(10);

pub fn defer(remains: Remains) {
    let reaper = REAPER.get();
    if !reaper.is_running.swap(true, Relaxed) && !spawn("nx-reaper", move || run(reaper)) {
        // There is no thread, so `remains` drops here. That may free enough for the next call to
        // start one.
        return reaper.is_running.store(false, Relaxed);
    }
    reaper.outstanding.fetch_add(1, Release);
    lock(&reaper.waiting).push(remains);
    reaper.arrived.notify_one();
}

/// Takes back a block that is still waiting, if one is `wanted`. Reusing it avoids the page faults
/// of a fresh one.
pub fn revive(wanted: impl Fn(&HostBlock) -> bool) -> Option<HostBlock> {
    let reaper = REAPER.get();
    let mut waiting = lock(&reaper.waiting);
    // Finalisers run oldest first, so the last is the likeliest to be in the cache.
    let found = waiting.iter().rposition(|remains| remains.downcast_ref().is_some_and(&wanted))?;
    reaper.outstanding.fetch_sub(1, Release);
    waiting.remove(found).downcast().ok().map(|block| *block)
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
