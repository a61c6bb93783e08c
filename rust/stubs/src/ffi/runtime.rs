//! The domain lock and the collector.

use super::root::Root;
use super::sys::{self, Value};
use nx_array_core::{Error, Result};
use nx_array_dispatch::Caller;
use ocaml_interop::OCamlRuntime;
use std::ffi::CStr;
use std::marker::PhantomData;

/// Proof that this thread holds its domain's lock.
pub(crate) struct Runtime {
    /// Errors name the OCaml function as `name` followed by `name_suffix`.
    pub name: &'static str,
    pub name_suffix: &'static str,
    /// The exception that an [`Error::Interrupted`] stands for.
    pub raised: Option<Root>,
    /// Whether new values go straight to the major heap.
    pub avoids_minor_heap: bool,
    _this_thread: PhantomData<*const ()>,
}

impl std::ops::Deref for Runtime {
    type Target = OCamlRuntime;

    #[inline]
    fn deref(&self) -> &OCamlRuntime {
        // SAFETY: the lock is held.
        unsafe { ocaml_interop::internal::recover_runtime_handle() }
    }
}

impl Runtime {
    /// # Safety
    /// The thread holds the lock, and no other `Runtime` is used meanwhile.
    #[inline]
    pub(crate) unsafe fn assume(name: &'static str) -> Runtime {
        let _this_thread = PhantomData;
        Runtime { name, name_suffix: "", raised: None, avoids_minor_heap: false, _this_thread }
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

    /// What OCaml code has just returned, unless that is an exception.
    fn caught(&mut self, result: Value) -> Result<Value> {
        if !sys::is_exception_result(result) {
            return Ok(result);
        }
        // SAFETY: the runtime has just returned this exception.
        self.raised = Some(unsafe { Root::new(self, sys::extract_exception(result)) });
        Err(Error::Interrupted)
    }

    /// Calls a function that the OCaml library registered, of type `unit -> int` or `unit -> unit`.
    fn call(&mut self, name: &CStr) -> Result<i64> {
        // SAFETY: the closure takes unit, and an exception comes back as a value.
        let result = unsafe { sys::caml_callback_exn(self.named(name), sys::UNIT) };
        Ok(self.caught(result)? as i64 >> 1)
    }
}

/// Releasing the lock borrows the runtime mutably, so no unrooted OCaml value can be used
/// meanwhile.
impl Caller for Runtime {
    /// Unlike ocaml-interop's version, this runs no signal handler, whose exception would jump over
    /// destructors and leak claims.
    #[inline]
    unsafe fn release(&mut self) {
        // SAFETY: the lock is held.
        unsafe { sys::caml_enter_blocking_section_no_pending() };
    }

    #[inline]
    unsafe fn retake(&mut self) {
        // SAFETY: the caller's promise.
        unsafe { sys::caml_leave_blocking_section() };
    }

    fn run_handlers(&mut self) -> Result<()> {
        // SAFETY: the lock is held, and an exception comes back as a value.
        self.caught(unsafe { sys::caml_process_pending_actions_exn() }).map(drop)
    }

    fn collect(&mut self) -> Result<()> {
        self.call(c"nx_array.collect")?;
        super::anchor::remove_dropped(self);
        Ok(())
    }

    fn collect_young(&mut self) {
        // SAFETY: the lock is held. This runs no OCaml code, and does not raise.
        unsafe { sys::caml_minor_collection() };
    }

    fn hasten_major(&mut self, bytes: usize, per_cycle: usize) {
        // SAFETY: the lock is held. They only read the heap's size, and add to a counter.
        unsafe { sys::caml_adjust_gc_speed(bytes, per_cycle + sys::caml_custom_get_max_major()) };
    }

    fn heap_bytes(&mut self) -> Result<usize> {
        Ok(self.call(c"nx_array.heap_words")? as usize * size_of::<Value>())
    }

    fn collect_a_slice(&mut self) -> Result<i64> {
        const SLICES_PER_CYCLE: usize = 1000;
        // Other domains do their share of a cycle only as far as the pace asks them to.
        // SAFETY: the lock is held. It only adds to a counter.
        unsafe { sys::caml_adjust_gc_speed(1, SLICES_PER_CYCLE) };
        self.call(c"nx_array.collect_a_slice")
    }
}
