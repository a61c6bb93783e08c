//! Sleeping until the ledger changes.
//!
//! The ledger's own lock keeps `fork` waiting, so nobody may sleep on it. A waiter notes how often
//! the bell has rung, looks at the ledger, and sleeps only if the bell has not rung since.

use crate::sync::{Condvar, Mutex};
use std::sync::PoisonError;
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Bell {
    rings: Mutex<u64>,
    rung: Condvar,
}

impl Bell {
    pub(super) fn rings(&self) -> u64 {
        *self.rings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ring(&self) {
        *self.rings.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.rung.notify_all();
    }

    /// Sleeps at most `patience`, unless the bell has rung more than `seen` times.
    pub(super) fn sleep(&self, seen: u64, patience: Duration) {
        let rings = self.rings.lock().unwrap_or_else(PoisonError::into_inner);
        if *rings == seen {
            drop(self.rung.wait_timeout(rings, patience));
        }
    }
}
