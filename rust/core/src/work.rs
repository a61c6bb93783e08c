//! Work that goes on after the call that started it.

use crate::family::Family;
use crate::ledger::{self, Queue, Span, Ticket};
use crate::process::Lock;
use crate::{Array, Buffer, Claim, Descriptor, Result, invalid};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// A place in the ledger, with claims on its operands. Dropped unfinished, it fails.
pub struct Work {
    ticket: Ticket,
    spans: Arc<[Span]>,
    /// `None` once it has ended.
    running: Lock<Option<Running>>,
}

struct Running {
    claims: Vec<Claim>,
    views: Option<Views>,
}

struct Views {
    family: Arc<Family>,
    /// Work on the views is ordered in queues of its own, one for each queue of the operands.
    queues: BTreeMap<u64, Queue>,
    index: Index,
}

/// A memory's address, and whether the work writes.
type Group = (usize, bool);

/// The operands by group and start, each with its number and the farthest end in its group so far.
struct Index(Vec<(Group, u64, usize, u64)>);

impl Index {
    fn new(claims: &[Claim], spans: &[Span]) -> Index {
        let row = |(k, (claim, span)): (usize, (&Claim, &Span))| {
            ((Arc::as_ptr(claim.memory()) as usize, span.written), span.start, k, span.end)
        };
        let mut rows: Vec<_> = claims.iter().zip(spans).enumerate().map(row).collect();
        rows.sort_unstable();
        for i in 1..rows.len() {
            if rows[i].0 == rows[i - 1].0 {
                rows[i].3 = rows[i].3.max(rows[i - 1].3);
            }
        }
        Index(rows)
    }

    /// An operand of the group, if one of them spans these bytes. Any spans no byte.
    fn find(&self, group: Group, start: u64, end: u64) -> Option<usize> {
        let (start, end) = if start == end { (u64::MAX, 0) } else { (start, end) };
        let before = &self.0[..self.0.partition_point(|row| (row.0, row.1) <= (group, start))];
        before.last().filter(|row| row.0 == group && end <= row.3).map(|row| row.2)
    }
}

impl Work {
    /// The most that [`Work::start`] allocates for one operand, in bytes.
    pub const COST: usize = 2048;

    /// Takes its place on admitted operands.
    pub fn start(operands: &[Descriptor]) -> Work {
        let spans: Arc<[Span]> = operands.iter().map(Descriptor::span).collect();
        let claims = operands.iter().map(Descriptor::claim_again).collect();
        let running = Lock::new(Some(Running { claims, views: None }));
        Work { ticket: ledger::enqueue(spans.clone()), spans, running }
    }

    /// Whether the work ahead has ended, after waiting at most `patience`. If that was lost, so
    /// is this work.
    pub fn wait_for_turn(&self, patience: Duration) -> Result<bool> {
        ledger::wait(&self.spans, self.ticket, patience)
            .inspect_err(|lost| self.fail(&lost.to_string()))
    }

    /// Calls `wake`, which must be quick, once it is worth asking for its turn again: now, or on
    /// the thread that ends a work that is ahead. `was_woken` if it has been called before.
    pub fn follow(&self, was_woken: bool, wake: impl FnOnce() + Send + 'static) {
        ledger::follow(&self.spans, self.ticket, was_woken, Box::new(wake));
    }

    pub fn has_ended(&self) -> bool {
        self.running.lock().is_none()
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
        ledger::retire(self.ticket, failure);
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
        let views = views.get_or_insert_with(|| Views {
            family: Family::new("its work has ended"),
            queues: BTreeMap::new(),
            index: Index::new(claims, &self.spans),
        });
        let find = |written| {
            views.index.find((Arc::as_ptr(buffer.memory()) as usize, written), start, end)
        };
        let k = find(true).or_else(|| find(false));
        let k = k.ok_or_else(|| invalid!("the array is not one of this work's"))?;
        let (claim, span) = (&claims[k], &self.spans[k]);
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
