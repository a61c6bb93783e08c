//! The domain lock and the collector.

use super::{Failure, Outcome, Root, Value, sys};
use nx_array_core::memory::headroom;
use nx_array_core::{Error, reaper};
use ocaml_interop::OCamlRuntime;
use std::ffi::CStr;
use std::marker::PhantomData;

/// Proof that this thread holds its domain's lock.
pub(crate) struct Runtime {
    /// The OCaml function that errors will name.
    pub name: &'static str,
    _this_thread: PhantomData<*const ()>,
}

/// Work on more elements than this runs with the lock released.
const FEW_ELEMENTS: i64 = 8192;

struct Released;

impl Drop for Released {
    fn drop(&mut self) {
        // SAFETY: made only just after the lock was released.
        unsafe { sys::caml_leave_blocking_section() };
    }
}

impl Runtime {
    /// # Safety
    /// The thread holds the lock, and no other `Runtime` is used meanwhile.
    #[inline]
    pub(crate) unsafe fn assume(name: &'static str) -> Runtime {
        Runtime { name, _this_thread: PhantomData }
    }

    #[inline]
    pub(crate) fn interop(&self) -> &OCamlRuntime {
        // SAFETY: the lock is held.
        unsafe { ocaml_interop::internal::recover_runtime_handle() }
    }

    /// Runs `work` with the lock released. Unlike ocaml-interop's version, this runs no signal
    /// handler, whose exception would jump over destructors and leak claims.
    pub(crate) fn released<T>(&mut self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the lock is held, and `&mut self` keeps `work` from every OCaml value.
        unsafe { sys::caml_enter_blocking_section_no_pending() };
        let _retaken_even_after_a_panic = Released;
        work()
    }

    /// Runs `work` with the lock again, from inside [`Runtime::released`].
    ///
    /// # Safety
    /// This thread has released its lock.
    pub(crate) unsafe fn retaken<T>(name: &'static str, work: impl FnOnce(&mut Runtime) -> T) -> T {
        struct Retaken;
        impl Drop for Retaken {
            fn drop(&mut self) {
                // SAFETY: made only just after the lock was taken.
                unsafe { sys::caml_enter_blocking_section_no_pending() };
            }
        }
        // SAFETY: the caller's promise. The outer `Runtime` is borrowed until `released` returns.
        let (mut rt, _released_even_after_a_panic) = unsafe {
            sys::caml_leave_blocking_section();
            (Runtime::assume(name), Retaken)
        };
        work(&mut rt)
    }

    #[inline]
    pub(crate) fn released_if<T>(&mut self, is_long: bool, work: impl FnOnce() -> T) -> T {
        if is_long { self.released(work) } else { work() }
    }

    /// Runs a kernel over so many elements.
    #[inline]
    pub(crate) fn compute<T>(&mut self, elements: i64, work: impl FnOnce() -> T) -> T {
        self.released_if(elements > FEW_ELEMENTS, work)
    }

    /// Takes part in a collection that another domain is waiting for. Releasing and retaking the
    /// lock is not enough: the backup thread seldom wakes in between.
    #[inline]
    pub(crate) fn let_collect(&mut self) {
        // SAFETY: unit is always current.
        unsafe { self.let_collect_keeping(sys::UNIT) };
    }

    /// [`Runtime::let_collect`], giving `value` where it is afterwards.
    ///
    /// # Safety
    /// `value` is current.
    #[inline]
    pub(crate) unsafe fn let_collect_keeping(&mut self, value: Value) -> Value {
        // SAFETY: the lock is held. This runs no OCaml code, and does not raise.
        unsafe { sys::caml_check_urgent_gc(value) }
    }

    /// A value that the OCaml library registered when it started.
    pub(crate) fn named(&self, name: &CStr) -> Value {
        // SAFETY: the lock is held, and a registered value is a global root.
        unsafe { *sys::caml_named_value(name.as_ptr()).as_ref().expect("Nx_array is initialised") }
    }

    fn caught(&mut self, result: Value) -> Outcome<Value> {
        if !sys::is_exception_result(result) {
            return Ok(result);
        }
        // SAFETY: the runtime has just returned this exception.
        Err(Failure::Raised(unsafe { Root::new(self, sys::extract_exception(result)) }))
    }

    pub(crate) fn run_signal_handlers(&mut self) -> Outcome<()> {
        // SAFETY: the lock is held, and an exception comes back as a value.
        self.caught(unsafe { sys::caml_process_pending_actions_exn() }).map(drop)
    }

    /// Calls a function that the OCaml library registered, of type `unit -> int` or `unit -> unit`.
    pub(crate) fn call(&mut self, name: &CStr) -> Outcome<i64> {
        // SAFETY: the closure takes unit, and an exception comes back as a value.
        let result = unsafe { sys::caml_callback_exn(self.named(name), sys::UNIT) };
        Ok(self.caught(result)? as i64 >> 1)
    }

    /// Collects all garbage, and gives its bytes back.
    fn collect(&mut self) -> Outcome<()> {
        self.call(c"nx_array.collect")?;
        self.reap();
        Ok(())
    }

    /// Waits until the bytes of dead memories are back.
    pub(crate) fn reap(&mut self) {
        super::anchor::remove_dropped(self);
        if reaper::has_backlog() {
            self.released(reaper::drain);
        }
    }

    /// Tries again after a collection, if memory or file descriptors ran out.
    #[inline]
    pub(crate) fn retrying<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Outcome<T> {
        match headroom::secure().and_then(|()| attempt(self)) {
            Err(Error::OutOfMemory | Error::TooManyFiles(_)) => {
                // The collector needs room too.
                headroom::spend();
                self.collect()?;
                headroom::secure()?;
                Ok(attempt(self)?)
            }
            outcome => Ok(outcome?),
        }
    }

    /// [`Runtime::retrying`], with the lock released.
    pub(crate) fn acquire<T>(&mut self, attempt: impl Fn() -> Result<T, Error>) -> Outcome<T> {
        self.retrying(|rt| {
            rt.released(|| {
                reaper::drain();
                attempt()
            })
        })
    }
}
