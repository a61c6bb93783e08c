//! Handles that OCaml may keep for longer than the scope that owns their contents.

use super::scope::Scope;
use nx_array_core::process::Lock;
use nx_array_core::{Result, invalid};
use std::sync::Arc;

pub(super) struct Scoped<T>(Lock<Option<Arc<T>>>);

struct Owner<T> {
    handle: Arc<Scoped<T>>,
    end: fn(&T),
}

impl<T: Send + Sync + 'static> Scoped<T> {
    /// When `scope` ends it calls `end`, and drops `contents` once no call is using them.
    pub(super) fn new(scope: &Scope, contents: T, end: fn(&T)) -> Arc<Scoped<T>> {
        let handle = Arc::new(Scoped(Lock::new(Some(Arc::new(contents)))));
        scope.hold(Owner { handle: handle.clone(), end }, true);
        handle
    }

    pub(super) fn get(&self) -> Result<Arc<T>> {
        self.0.lock().clone().ok_or_else(|| invalid!("its scope has ended"))
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        let contents = self.handle.0.lock().take();
        contents.iter().for_each(|contents| (self.end)(contents));
    }
}
