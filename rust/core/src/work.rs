//! Work that goes on after the call that started it.

use crate::family::Family;
use crate::ledger::{self, Queue, Span, Ticket};
use crate::{Array, Buffer, Claim, Descriptor, Result, invalid};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// A place in the ledger, with claims on its operands. Dropped unfinished, it fails.
pub struct Work {
    ticket: Ticket,
    spans: Vec<Span>,
    /// `None` once it has ended.
    running: Mutex<Option<Running>>,
}

struct Running {
    claims: Vec<Claim>,
    views: Option<Views>,
}

struct Views {
    family: Arc<Family>,
    /// Work on the views is ordered in queues of its own, one for each queue of the operands.
    queues: BTreeMap<u64, Queue>,
}

impl Work {
    /// Takes its place on admitted operands.
    pub fn start(operands: &[Descriptor]) -> Work {
        let spans: Vec<Span> = operands.iter().map(Descriptor::span).collect();
        let claims = operands.iter().map(Descriptor::claim_again).collect();
        let running = Mutex::new(Some(Running { claims, views: None }));
        Work { ticket: ledger::enqueue(&spans), spans, running }
    }

    /// Whether the work ahead has ended, after waiting at most `patience`. If that was lost, so
    /// is this work.
    pub fn wait_for_turn(&self, patience: Duration) -> Result<bool> {
        ledger::wait(&self.spans, self.ticket, patience)
            .inspect_err(|lost| self.fail(&lost.to_string()))
    }

    /// Only the first ending counts.
    fn end(&self, failure: Option<&str>) {
        let Some(Running { claims, views }) = self.running.lock().take() else { return };
        if let Some(views) = views {
            views.family.end();
        }
        // Whoever waited may go on to donate, so the claims end before it wakes. Pins keep the
        // addresses from being reused while the ledger still names them.
        let pins: Vec<_> = claims.into_iter().map(|claim| claim.pin()).collect();
        ledger::retire(&self.spans, self.ticket, failure);
        drop(pins);
    }

    pub fn finish(&self) {
        self.end(None);
    }

    pub fn fail(&self, why: &str) {
        self.end(Some(why));
    }

    /// `array`'s buffer for whoever does the work: it waits neither for this work nor for later
    /// work, and is writable only where the work writes.
    pub fn view(&self, array: &Array) -> Result<Buffer> {
        let mut running = self.running.lock();
        let Running { claims, views } =
            running.as_mut().ok_or_else(|| invalid!("the work has ended"))?;
        let (buffer, (first, end)) = (array.buffer(), array.layout().span());
        let origin = buffer.span(false).start;
        let start = origin + first as u64 * array.dtype().bits() as u64 / 8;
        let end = origin + array.dtype().bytes(end) as u64;
        let (claim, span) = (claims.iter().zip(&self.spans))
            .filter(|(claim, _)| Arc::ptr_eq(claim.memory(), buffer.memory()))
            .filter(|(_, span)| start == end || (span.start <= start && end <= span.end))
            .max_by_key(|(_, span)| span.written)
            .ok_or_else(|| invalid!("the array is not one of this work's"))?;
        let views = views.get_or_insert_with(|| Views {
            family: Family::new("its work has ended"),
            queues: BTreeMap::new(),
        });
        let queue = views.queues.entry(span.queue.id()).or_insert_with(Queue::fresh);
        let memory = claim.clone().lend_to_work(queue.with_new_keeper());
        views.family.adopt(&memory);
        Ok(buffer.through(memory, span.written))
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.fail("the work was dropped before it finished");
    }
}
