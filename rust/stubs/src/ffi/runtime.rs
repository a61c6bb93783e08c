//! The domain lock and the collector.

use super::root::Root;
use super::sys::{self, Value};
use nx_array_core::{Error, Result};
use nx_array_dispatch::{Caller, Heap};
use ocaml_interop::OCamlRuntime;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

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
        // SAFETY: the lock is held. This runs no OCaml code, and does not raise.
        unsafe { sys::caml_check_urgent_gc(sys::UNIT) };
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
        // SAFETY: the closure takes unit, and an exception comes back as a value.
        let result = unsafe { sys::caml_callback_exn(self.named(c"nx_array.collect"), sys::UNIT) };
        self.caught(result)?;
        super::anchor::remove_dropped(self);
        Ok(())
    }

    fn collect_young(&mut self) {
        // SAFETY: the lock is held. This runs no OCaml code, and does not raise.
        unsafe { sys::caml_minor_collection() };
    }

    /// The runtime takes a cycle to be the work of the calling domain's own heap, and accepts at
    /// most one such cycle in a call.
    fn hasten_major(&mut self, cycles: f64) {
        const PARTS: usize = 1 << 30;
        let heap = self.heap();
        let mut owed = cycles.min(1.0) * (heap.bytes as f64 / heap.own_bytes as f64).max(1.0);
        while owed > 0.0 {
            // SAFETY: the lock is held. It only adds to a counter.
            unsafe { sys::caml_adjust_gc_speed((owed.min(1.0) * PARTS as f64) as usize, PARTS) };
            owed -= 1.0;
        }
    }

    fn heap(&mut self) -> Heap {
        // Fields of `Gc.stat`.
        const MAJOR_COLLECTIONS: usize = 4;
        const HEAP_WORDS: usize = 5;
        /// The heap grows by pools of this size, and a new domain may have none yet.
        const POOL: usize = 32 << 10;
        // SAFETY: the lock is held, neither call raises, and those fields are integers.
        let (cycles, words, per_cycle) = unsafe {
            let stat = sys::caml_gc_quick_stat(sys::UNIT);
            let [cycles, words]: [i64; 2] = [MAJOR_COLLECTIONS, HEAP_WORDS]
                .map(|k| (stat as *const Value).add(k).read() as i64 >> 1);
            (cycles, words, sys::caml_custom_get_max_major())
        };
        // `per_cycle` is the domain's heap, times this ratio, over 150.
        let own_bytes =
            (per_cycle * 150 / sys::caml_custom_major_ratio.load(Relaxed).max(1)).max(POOL);
        Heap { bytes: (words as usize * size_of::<Value>()).max(own_bytes), own_bytes, cycles }
    }
}
