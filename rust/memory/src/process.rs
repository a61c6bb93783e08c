//! State that must survive `fork`, and the library's own threads.
//!
//! A forked child has only the thread that forked, so a lock that another thread held would stay
//! locked for good. Shared state is therefore of one of two kinds. A [`Lock`] keeps `fork` waiting
//! while it is held, so the child inherits its data whole. A [`PerProcess`] is made afresh in the
//! child; it suits what threads sleep on, and uses `std`'s locks, because `parking_lot` lists its
//! sleepers in a global table that the child would inherit.

use crate::headroom;
use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU64,
    Ordering::{AcqRel, Acquire, Relaxed},
};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

static FORKS: AtomicU64 = AtomicU64::new(0);

/// How many forks lie between the process that started the library and this one.
#[inline]
pub(crate) fn forks() -> u64 {
    FORKS.load(Relaxed)
}

/// Read by each thread that is in a [`NoFork`] section, and written by one that forks.
static FORK_GATE: RwLock<()> = RwLock::new(());

thread_local! {
    static HELD_ACROSS_FORK: Cell<Option<RwLockWriteGuard<'static, ()>>> =
        const { Cell::new(None) };
    static HOLDS_FORK_GATE: Cell<bool> = const { Cell::new(false) };
}

extern "C" fn before_fork() {
    HELD_ACROSS_FORK.set(Some(FORK_GATE.write().unwrap_or_else(PoisonError::into_inner)));
}

extern "C" fn in_parent() {
    HELD_ACROSS_FORK.take();
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    HELD_ACROSS_FORK.take();
}

#[inline]
fn watch_forks() {
    // Not a `Once`, which a fork in the middle would leave running for good.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Relaxed) && !IS_WATCHING.swap(true, Relaxed) {
        // SAFETY: the handlers are plain functions that live as long as the process.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
}

/// Keeps other threads from forking until it drops. Sections nest, and end innermost first. Inside
/// one, a thread must not fork, run OCaml code or wait for OCaml's domain lock.
pub struct NoFork(Option<RwLockReadGuard<'static, ()>>);

impl NoFork {
    #[inline]
    pub(crate) fn begin() -> NoFork {
        watch_forks();
        // A second read would queue behind a fork that is waiting for the first.
        let is_outermost = !HOLDS_FORK_GATE.replace(true);
        NoFork(is_outermost.then(|| FORK_GATE.read().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Drop for NoFork {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            HOLDS_FORK_GATE.set(false);
        }
    }
}

/// Whether this thread holds any [`Lock`].
pub(crate) fn holds_a_lock() -> bool {
    HOLDS_FORK_GATE.get()
}

/// A mutex that a forked child always finds unlocked. Holding it is a [`NoFork`] section.
#[derive(Default)]
pub struct Lock<T>(parking_lot::Mutex<T>);

pub struct Locked<'a, T> {
    data: parking_lot::MutexGuard<'a, T>,
    /// After `data`, so that it drops last.
    _no_fork: NoFork,
}

impl<T> Lock<T> {
    pub const fn new(data: T) -> Lock<T> {
        Lock(parking_lot::Mutex::new(data))
    }

    #[inline]
    pub fn lock(&self) -> Locked<'_, T> {
        let _no_fork = NoFork::begin();
        Locked { data: self.0.lock(), _no_fork }
    }
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.data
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

/// The stack of each of the library's threads, which run users' kernels too.
const THREAD_STACK_BYTES: usize = 4 << 20;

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
        let started = std::thread::Builder::new()
            .name(name.into())
            .stack_size(THREAD_STACK_BYTES)
            .spawn(body)
            .is_ok();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        started
    }
}
