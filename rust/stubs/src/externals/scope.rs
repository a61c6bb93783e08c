//! What an OCaml scope holds. The scope exists before anything is put in it, so that no signal can
//! come between taking a claim and the handler that releases it. Its finaliser is the backstop.

use nx_array_core::process::Lock;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Scope {
    held: Lock<Held>,
}

#[derive(Default)]
struct Held {
    things: Vec<Box<dyn Send>>,
    is_slow_to_drop: bool,
}

impl Scope {
    pub(super) fn hold(&self, thing: impl Send + 'static, is_slow_to_drop: bool) {
        let mut held = self.held.lock();
        held.things.push(Box::new(thing));
        held.is_slow_to_drop |= is_slow_to_drop;
    }
}

externals! {
    fn nx_ml_scope_begin(rt, _unit: ()) as "Scope.run" -> Arc<Scope> {
        Arc::default()
    }

    fn nx_ml_scope_end(rt, scope: &Arc<Scope>) as "Scope.run" -> () {
        let held = std::mem::take(&mut *scope.held.lock());
        rt.released_if(held.is_slow_to_drop, || drop(held));
    }
}
