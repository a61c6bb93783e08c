//! The main queue. A thread runs it, but only as far as somebody has asked.

use crate::task::Task;
use nx_array_core::panics::lock;
use nx_array_core::{Error, Result};
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Past this many pending commands, the oldest run unasked.
const DEPTH: u64 = 512;

#[derive(Default)]
struct State {
    pending: VecDeque<Task>,
    /// Counts of commands. A fence is such a count.
    submitted: u64,
    wanted: u64,
    done: u64,
    failure: Option<Error>,
}

#[derive(Default)]
pub(crate) struct MainQueue {
    state: Mutex<State>,
    changed: Condvar,
}

impl MainQueue {
    fn healthy(&self) -> Result<MutexGuard<'_, State>> {
        let state = lock(&self.state);
        state.failure.clone().map_or(Ok(state), Err)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.healthy().map(drop)
    }

    /// Records a failure of any queue, which is then the answer to everything.
    pub(crate) fn fail(&self, cause: &Error) -> Error {
        let loss = Error::Lost(format!("the GPU has failed: {cause}").into());
        let loss = lock(&self.state).failure.get_or_insert(loss).clone();
        self.changed.notify_all();
        loss
    }

    pub(crate) fn push(&self, task: Task) -> Result<()> {
        let mut state = self.healthy()?;
        state.pending.push_back(task);
        state.submitted += 1;
        state.wanted = state.wanted.max(state.submitted.saturating_sub(DEPTH));
        self.changed.notify_all();
        Ok(())
    }

    pub(crate) fn submitted(&self) -> u64 {
        lock(&self.state).submitted
    }

    /// Whether so many commands have run. With no patience, asking makes none run.
    pub(crate) fn has_run(&self, count: u64, patience: Duration) -> Result<bool> {
        let mut state = self.healthy()?;
        if !patience.is_zero() && state.done < count {
            state.wanted = state.wanted.max(count);
            self.changed.notify_all();
            let is_behind = |state: &mut State| state.done < count && state.failure.is_none();
            let waited = self.changed.wait_timeout_while(state, patience, is_behind);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        state.failure.clone().map_or(Ok(state.done >= count), Err)
    }

    /// Returns after the first failure.
    pub(crate) fn serve(&self) {
        loop {
            let woken = self.changed.wait_while(lock(&self.state), |it| it.done >= it.wanted);
            let task = woken.unwrap_or_else(PoisonError::into_inner).pending.pop_front();
            // SAFETY: it was submitted, and has just left the queue.
            if let Err(cause) = unsafe { task.expect("only what was submitted is wanted").run() } {
                self.fail(&cause);
                return;
            }
            lock(&self.state).done += 1;
            self.changed.notify_all();
        }
    }
}
