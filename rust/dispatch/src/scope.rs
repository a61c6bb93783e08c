//! What an OCaml scope holds.
//!
//! OCaml makes a scope and installs its exception handler before it puts anything in it, so a
//! signal handler that raises cannot leak a claim. If `end` never runs, dropping the scope releases
//! all that it holds.

use crate::caller::Caller;
use nx_array_core::{Result, invalid};
use nx_array_memory::process::Lock;
use std::sync::Arc;

#[derive(Default)]
pub struct Scope(Lock<Held>);

#[derive(Default)]
struct Held {
    things: Vec<Box<dyn Send>>,
    is_slow_to_drop: bool,
}

impl Scope {
    pub(crate) fn hold(&self, thing: impl Send + 'static, is_slow_to_drop: bool) {
        let mut held = self.0.lock();
        held.things.push(Box::new(thing));
        held.is_slow_to_drop |= is_slow_to_drop;
    }

    pub fn end(&self, caller: &mut impl Caller) {
        let held = std::mem::take(&mut *self.0.lock());
        caller.released_if(held.is_slow_to_drop, || drop(held));
    }
}

/// A handle that may be kept for longer than the scope that owns its contents.
pub struct Scoped<T>(Lock<Option<Arc<T>>>);

struct Owner<T> {
    handle: Arc<Scoped<T>>,
    end: fn(&T),
}

impl<T: Send + Sync + 'static> Scoped<T> {
    /// When `scope` ends it calls `end`, and drops `contents` once no call is using them.
    pub(crate) fn new(scope: &Scope, contents: T, end: fn(&T)) -> Arc<Scoped<T>> {
        let handle = Arc::new(Scoped(Lock::new(Some(Arc::new(contents)))));
        scope.hold(Owner { handle: handle.clone(), end }, true);
        handle
    }

    pub(crate) fn get(&self) -> Result<Arc<T>> {
        self.0.lock().clone().ok_or_else(|| invalid!("its scope has ended"))
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        let contents = self.handle.0.lock().take();
        contents.iter().for_each(|contents| (self.end)(contents));
    }
}
