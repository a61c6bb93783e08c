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
    latest: Fence,
    /// The last fence whose event has been recycled. It and all before it have passed.
    passed: Fence,
    /// The later events. Each stands for its fence, and for those before it that have none.
    events: VecDeque<(Fence, Handle)>,
    spare: Vec<Handle>,
}

impl Fences {
    fn last_with_an_event(&self) -> Fence {
        self.events.back().map_or(self.passed, |(fence, _)| *fence)
    }

    /// Makes the next fence. Recording an event takes time, so it records one only if more than
    /// `most_loose` fences would have none. Otherwise a later fence, or `has_passed`, records it.
    pub(crate) fn add(&mut self, context: &Context, most_loose: u64) -> Result<Fence> {
        self.latest.0 += 1;
        if self.latest.0 - self.last_with_an_event().0 > most_loose {
            self.record(context)?;
        }
        Ok(self.latest)
    }

    fn record(&mut self, context: &Context) -> Result<()> {
        let could_use_more = self.spare.is_empty() && self.events.len() >= 2 * BATCH;
        if could_use_more && self.has_passed(context, self.events[BATCH - 1].0)? {
            self.passed = self.events[BATCH - 1].0;
            self.spare.extend(self.events.drain(..BATCH).map(|(_, event)| event));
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
        self.events.extend(self.spare.pop().map(|event| (self.latest, event)));
        Ok(())
    }

    pub(crate) fn has_passed(&mut self, context: &Context, fence: Fence) -> Result<bool> {
        if fence > self.last_with_an_event() {
            // A fresh event takes a moment to pass, even in an idle stream.
            // SAFETY: the default stream exists.
            if context.query(|driver| unsafe { (driver.cuStreamQuery)(0) })? {
                return Ok(true);
            }
            self.record(context)?;
        }
        // SAFETY: the event and the default stream exist.
        unsafe {
            if fence <= self.passed {
                // A query still reports any failure of the GPU since then.
                return context.query(|driver| (driver.cuStreamQuery)(0)).map(|_| true);
            }
            let (_, event) = self.events[self.events.partition_point(|(own, _)| *own < fence)];
            context.query(|driver| (driver.cuEventQuery)(event))
        }
    }
}
