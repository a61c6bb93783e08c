//! Roots that last for one call, through ocaml-interop.

use super::sys::Value;
use ocaml_interop::{BoxRoot, OCaml, OCamlRuntime};

/// Any value, kept alive and up to date. For longer than a call, see `anchor.rs`.
pub(crate) struct Root(BoxRoot<()>);

impl Root {
    /// # Safety
    /// `value` is current.
    #[inline]
    pub(crate) unsafe fn new(rt: &OCamlRuntime, value: Value) -> Root {
        // SAFETY: the caller's promise.
        Root(BoxRoot::new(unsafe { OCaml::new(rt, value) }))
    }

    #[inline]
    pub(crate) fn get(&self, rt: &OCamlRuntime) -> Value {
        // SAFETY: only reads the word.
        unsafe { self.0.get(rt).raw() }
    }

    /// A word that is never 0, to keep in a C struct.
    #[inline]
    pub(crate) fn into_word(self) -> usize {
        // SAFETY: a root is one non-null pointer.
        unsafe { std::mem::transmute(self) }
    }

    /// # Safety
    /// Once for each [`Root::into_word`].
    #[inline]
    pub(crate) unsafe fn from_word(word: usize) -> Root {
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute(word) }
    }
}
