//! Where a team meets between chunks. It can be broken, so that nobody waits for a member that
//! has raised.

use nx_array_core::panics::lock;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

#[derive(Default)]
struct State {
    arrived: i64,
    /// Chunks that the driver has opened.
    opened: i64,
    is_broken: bool,
}

pub(super) struct Barrier {
    /// Members other than the driver.
    others: i64,
    state: Mutex<State>,
    changed: Condvar,
}

impl Barrier {
    pub(super) fn new(members: i64) -> Barrier {
        Barrier { others: members - 1, state: Mutex::default(), changed: Condvar::new() }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    /// `Some(false)` if it is broken, and `None` if patience ran out.
    fn wait(&self, patience: Duration, is_over: impl Fn(&State) -> bool) -> Option<bool> {
        let is_waiting = |state: &mut State| !state.is_broken && !is_over(state);
        let (state, waited) =
            (self.changed.wait_timeout_while(lock(&self.state), patience, is_waiting))
                .unwrap_or_else(PoisonError::into_inner);
        (!waited.timed_out()).then_some(!state.is_broken)
    }

    /// A member other than the driver is ready for the next chunk.
    pub(super) fn arrive(&self) {
        self.change(|state| state.arrived += 1);
    }

    pub(super) fn wait_for_members(&self, patience: Duration) -> Option<bool> {
        self.wait(patience, |state| state.arrived == self.others)
    }

    pub(super) fn open(&self, chunk: i64) {
        self.change(|state| (state.arrived, state.opened) = (0, chunk + 1));
    }

    pub(super) fn wait_for_chunk(&self, chunk: i64, patience: Duration) -> Option<bool> {
        self.wait(patience, |state| state.opened > chunk)
    }

    pub(super) fn break_up(&self) {
        self.change(|state| state.is_broken = true);
    }
}
