//! The runtime that a call comes from.

use nx_array_core::{Error, Result};
use nx_array_memory::{headroom, host, reaper};

/// Work on more elements than this runs with the lock released.
pub(crate) const FEW_ELEMENTS: i64 = 8192;

/// The runtime's own heap.
pub struct Heap {
    pub bytes: usize,
    /// The part that the calling domain collects.
    pub own_bytes: usize,
    /// How many major cycles have ended so far.
    pub cycles: i64,
}

/// A thread of a runtime that has a lock and a collector. A method that runs the runtime's code
/// gives `Interrupted` if that raised, and keeps the exception.
pub trait Caller: Sized {
    /// Lets the runtime's other threads run.
    ///
    /// # Safety
    /// The next use of the caller is [`Caller::retake`].
    unsafe fn release(&mut self);

    /// # Safety
    /// Once after each [`Caller::release`].
    unsafe fn retake(&mut self);

    /// Runs the signal handlers and the finalisers that are due.
    fn run_handlers(&mut self) -> Result<()>;

    /// Drops all that is unreachable, and stops the runtime's other threads meanwhile.
    fn collect(&mut self) -> Result<()>;

    /// Drops what is unreachable among the values made lately, and does the major collector's next
    /// slice. It runs none of the runtime's code.
    fn collect_young(&mut self);

    /// Makes the major collector owe so many cycles of the whole heap, to pay in its next slices.
    fn hasten_major(&mut self, cycles: f64);

    fn heap(&mut self) -> Heap;

    /// Runs `work` with the lock released.
    fn released<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let _retaken_even_after_a_panic = Released::new(self);
        work()
    }

    #[inline]
    fn released_if<T>(&mut self, is_long: bool, work: impl FnOnce() -> T) -> T {
        if is_long { self.released(work) } else { work() }
    }

    /// Runs `work`, with the lock released if `elements` is enough to make it slow.
    #[inline]
    fn compute<T>(&mut self, elements: i64, work: impl FnOnce() -> T) -> T {
        self.released_if(elements > FEW_ELEMENTS, work)
    }

    /// Waits until the bytes of dead memories are back.
    fn reap(&mut self) {
        if reaper::has_backlog() {
            self.released(reaper::drain);
        }
    }

    /// Tries again after a collection, if memory or file descriptors ran out.
    #[inline]
    fn retrying<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        match headroom::secure().and_then(|()| attempt(self)) {
            Err(Error::OutOfMemory | Error::TooManyFiles(_)) => {
                // The collector needs room too.
                headroom::spend();
                self.released(host::free_idle_blocks);
                self.collect()?;
                self.released(host::free_idle_blocks);
                self.reap();
                headroom::secure()?;
                attempt(self)
            }
            outcome => outcome,
        }
    }

    /// [`Caller::retrying`] with the lock released, for a large allocation or a file. Each attempt
    /// first frees the dead memories that the reaper holds.
    fn retrying_released<T>(&mut self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        self.retrying(|caller| {
            caller.released(|| {
                reaper::drain();
                attempt()
            })
        })
    }
}

/// A caller whose lock is released until this drops.
pub(crate) struct Released<'a, C: Caller>(&'a mut C);

impl<'a, C: Caller> Released<'a, C> {
    pub(crate) fn new(caller: &'a mut C) -> Self {
        // SAFETY: this holds the caller, and retakes the lock before any use of it.
        unsafe { caller.release() };
        Released(caller)
    }

    /// Runs `work` with the lock again.
    pub(crate) fn retaken<T>(&mut self, work: impl FnOnce(&mut C) -> T) -> T {
        struct Retaken<'b, C: Caller>(&'b mut C);
        impl<C: Caller> Drop for Retaken<'_, C> {
            fn drop(&mut self) {
                // SAFETY: the caller goes back to the `Released`.
                unsafe { self.0.release() };
            }
        }
        // SAFETY: the lock is released, and will be again even after a panic.
        unsafe { self.0.retake() };
        let retaken = Retaken(self.0);
        work(retaken.0)
    }
}

impl<C: Caller> Drop for Released<'_, C> {
    fn drop(&mut self) {
        // SAFETY: `new` released it.
        unsafe { self.0.retake() };
    }
}
