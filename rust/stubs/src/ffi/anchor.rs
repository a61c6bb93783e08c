//! Roots that outlive the call that made them.
//!
//! A `Root` must not outlive its domain: boxroot can hand a pool of roots to a domain that is
//! ending, and then nothing scans it. The runtime's own global roots are slower, but belong to no
//! domain.

use super::sys::{self, Value};
use ocaml_interop::OCamlRuntime;
use std::ptr::null_mut;
use std::sync::atomic::{
    AtomicPtr,
    Ordering::{Acquire, Relaxed, Release},
};

struct Cell {
    value: Value,
    next_dropped: *mut Cell,
}

/// Keeps a value alive. Any thread may drop it, with or without a domain lock, and so may a
/// finaliser.
pub(crate) struct Anchor(*mut Cell);

// SAFETY: the value is never read, and dropping touches only the link.
unsafe impl Send for Anchor {}
// SAFETY: as above.
unsafe impl Sync for Anchor {}

/// The cells of dropped anchors. They stay registered until `remove_dropped`, since removing a root
/// needs a domain lock.
static DROPPED: AtomicPtr<Cell> = AtomicPtr::new(null_mut());

impl Anchor {
    /// # Safety
    /// `value` is current.
    pub(crate) unsafe fn new(rt: &OCamlRuntime, value: Value) -> Anchor {
        remove_dropped(rt);
        let cell = Box::into_raw(Box::new(Cell { value, next_dropped: null_mut() }));
        // SAFETY: the lock is held, and the cell stays where it is until its root is removed.
        unsafe { sys::caml_register_generational_global_root(&raw mut (*cell).value) };
        Anchor(cell)
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        let _ = DROPPED.fetch_update(Release, Relaxed, |head| {
            // SAFETY: the link is this thread's until the update succeeds.
            unsafe { (*self.0).next_dropped = head };
            Some(self.0)
        });
    }
}

/// Lets go of the values of dropped anchors. Not from a finaliser: in OCaml 5.3, that may be
/// running under the lock of the global roots.
#[inline]
pub(crate) fn remove_dropped(_: &OCamlRuntime) {
    if DROPPED.load(Relaxed).is_null() {
        return;
    }
    let mut cell = DROPPED.swap(null_mut(), Acquire);
    while !cell.is_null() {
        // SAFETY: the lock is held, and the swap made this thread the owner of the whole list.
        unsafe {
            sys::caml_remove_generational_global_root(&raw mut (*cell).value);
            cell = Box::from_raw(cell).next_dropped;
        }
    }
}
