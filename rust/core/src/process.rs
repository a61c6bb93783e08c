//! State that must survive `fork`, and the library's own threads.
//!
//! Locks here are `std`'s, which are a bare futex. `parking_lot` keeps its waiters in a global
//! table, and a forked child would inherit entries of threads that it does not have.

use crate::memory::headroom;
use crate::{file_id, ledger};
use std::cell::Cell;
use std::sync::atomic::{
    AtomicPtr, AtomicU64,
    Ordering::{AcqRel, Acquire, Relaxed},
};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// Locks a mutex whose data every critical section leaves valid, even by a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

static FORKS: AtomicU64 = AtomicU64::new(0);

type ForkGuards = (MutexGuard<'static, file_id::Files>, MutexGuard<'static, ledger::Ledger>);

thread_local! {
    static HELD_ACROSS_FORK: Cell<Option<ForkGuards>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    HELD_ACROSS_FORK.set(Some((lock(&file_id::FILES.0), lock(&ledger::LEDGER.0))));
}

extern "C" fn in_parent() {
    HELD_ACROSS_FORK.take();
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    if let Some((_, mut ledger)) = HELD_ACROSS_FORK.take() {
        ledger.fail_all("it was pending when the process forked");
    }
}

fn watch_forks() {
    static WATCHING: Once = Once::new();
    // SAFETY: the handlers are plain functions that live as long as the process.
    WATCHING.call_once(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
    });
}

/// A lock that `before_fork` takes, so that a child inherits its data whole.
pub(crate) struct ForkSafe<T>(Mutex<T>);

impl<T> ForkSafe<T> {
    pub(crate) const fn new(data: T) -> Self {
        ForkSafe(Mutex::new(data))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        watch_forks();
        lock(&self.0)
    }
}

/// A value made on first use, and made afresh in a forked child, where its threads are gone.
pub struct PerProcess<T>(AtomicPtr<(u64, T)>);

impl<T: Default + Sync + Send> PerProcess<T> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        PerProcess(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn get(&'static self) -> &'static T {
        loop {
            let (current, forks) = (self.0.load(Acquire), FORKS.load(Relaxed));
            // SAFETY: a published value is never freed.
            if let Some((born, value)) = unsafe { current.as_ref() }
                && *born == forks
            {
                return value;
            }
            watch_forks();
            let fresh = Box::into_raw(Box::new((forks, T::default())));
            if self.0.compare_exchange(current, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: `fresh` was never published.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

/// Starts a thread that leaves asynchronous signals to OCaml's threads. `false` if the system
/// has no thread to give.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> bool {
    if !headroom::has_room_for_a_thread() {
        return false;
    }
    // SAFETY: the sets are initialised by `sigfillset` and `pthread_sigmask` before they are read.
    unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let started = std::thread::Builder::new().name(name.into()).spawn(body).is_ok();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        started
    }
}

/// The text that a panic carried.
pub fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
