//! Fences, as events in the default stream. No event is ever destroyed.

use crate::context::Context;
use crate::driver::{EVENT_DISABLE_TIMING, Handle};
use nx_array_core::Result;
use nx_array_memory::ledger::Fence;
use std::collections::VecDeque;

/// Asking whether an event has passed takes time, so events are recycled this many at once.
const BATCH: usize = 128;

#[derive(Default)]
pub(crate) struct Fences {
    /// The number of the last fence whose event has been recycled. It and all before it have
    /// passed.
    passed: u64,
    /// The events of the fences after that.
    events: VecDeque<Handle>,
    spare: Vec<Handle>,
}

impl Fences {
    pub(crate) fn add(&mut self, context: &Context) -> Result<Fence> {
        let could_use_more = self.spare.is_empty() && self.events.len() >= 2 * BATCH;
        if could_use_more && self.has_passed(context, Fence(self.passed + BATCH as u64))? {
            self.spare.extend(self.events.drain(..BATCH));
            self.passed += BATCH as u64;
        }
        if self.spare.is_empty() {
            // SAFETY: it writes one handle.
            let create = context.get(|driver, event| unsafe {
                (driver.cuEventCreate)(event, EVENT_DISABLE_TIMING)
            });
            self.spare.push(create?);
        }
        let event = self.spare[self.spare.len() - 1];
        // SAFETY: the event exists.
        context.call(|driver| unsafe { (driver.cuEventRecord)(event, 0) })?;
        self.events.extend(self.spare.pop());
        Ok(Fence(self.passed + self.events.len() as u64))
    }

    pub(crate) fn has_passed(&self, context: &Context, fence: Fence) -> Result<bool> {
        // SAFETY: the event and the default stream exist.
        unsafe {
            match fence.0.checked_sub(self.passed + 1) {
                Some(k) => context.query(|driver| (driver.cuEventQuery)(self.events[k as usize])),
                // The fence has passed, but a query still reports any failure of the GPU since
                // then.
                None => context.query(|driver| (driver.cuStreamQuery)(0)).map(|_| true),
            }
        }
    }
}
