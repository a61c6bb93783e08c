//! Work that goes on after the call that started it.

use crate::array::Array;
use crate::buffer::Buffer;
use crate::door::Door;
use crate::family::Family;
use crate::headroom;
use crate::ledger::{Account, GpuWait, LEDGER, Progress, Span, Ticket, Wait};
use crate::memory::Claim;
use crate::process::Lock;
use nx_array_core::fallible::try_collect;
use nx_array_core::{Result, invalid};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// A place in the ledger, with claims on its operands. Dropped unfinished, it fails.
pub struct Work {
    ticket: Ticket,
    spans: Arc<Vec<Span>>,
    /// `None` once it has ended.
    running: Lock<Option<Running>>,
}

struct Running {
    claims: Vec<Claim>,
    views: Option<Views>,
}

struct Views {
    family: Arc<Family>,
    /// A fresh account for each of the operands' accounts, so that work on the views does not wait
    /// for this work itself.
    accounts: BTreeMap<u64, Account>,
    index: Index,
}

/// The address of an operand's `Memory`, and whether the work writes that operand.
type Group = (usize, bool);

/// Finds the operand that covers a range of bytes. Its rows are sorted, and each is (group, start,
/// operand's number, farthest end in the group up to this row).
struct Index(Vec<(Group, u64, usize, u64)>);

impl Index {
    fn new(claims: &[Claim], spans: &[Span]) -> Result<Index> {
        let row = |(k, (claim, span)): (usize, (&Claim, &Span))| {
            ((Arc::as_ptr(claim.memory()) as usize, span.written), span.start, k, span.end)
        };
        let mut rows = try_collect(claims.iter().zip(spans).enumerate().map(row))?;
        rows.sort_unstable();
        for i in 1..rows.len() {
            if rows[i].0 == rows[i - 1].0 {
                rows[i].3 = rows[i].3.max(rows[i - 1].3);
            }
        }
        Ok(Index(rows))
    }

    /// An operand of the group that spans these bytes. If there is no byte, any operand will do.
    fn find(&self, group: Group, start: u64, end: u64) -> Option<usize> {
        let (start, end) = if start == end { (u64::MAX, 0) } else { (start, end) };
        let before = &self.0[..self.0.partition_point(|row| (row.0, row.1) <= (group, start))];
        before.last().filter(|row| row.0 == group && end <= row.3).map(|row| row.2)
    }
}

impl Work {
    /// Enqueues work on the door's admitted operands. It does not wait for its turn.
    pub fn start(door: &Door) -> Result<Work> {
        let (spans, claims) = (Arc::new(door.spans()?), door.claims()?);
        let ticket = LEDGER.enqueue(spans.clone(), headroom::secure)?;
        Ok(Work { ticket, spans, running: Lock::new(Some(Running { claims, views: None })) })
    }

    /// The wait for the work ahead of this one, for [`Work::advance`].
    pub fn turn(&self, gpu_wait: GpuWait) -> Wait<'_> {
        LEDGER.wait(&self.spans, gpu_wait).ahead_of(self.ticket)
    }

    /// Advances the wait for its turn. If the work ahead was lost, so is this work.
    pub fn advance(&self, turn: &mut Wait, patience: Duration) -> Result<Progress> {
        turn.advance(patience).inspect_err(|lost| {
            if !turn.is_past_tickets() {
                self.fail(&lost.to_string());
            }
        })
    }

    /// Calls `wake`, which must be quick, once it is worth asking for its turn again: now, or on
    /// the thread that ends a work that is ahead. `was_woken` if it has been called before.
    pub fn follow(&self, was_woken: bool, wake: impl FnOnce() + Send + 'static) {
        LEDGER.follow(&self.spans, self.ticket, was_woken, Box::new(wake));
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
        // A waiter may donate as soon as it wakes, which needs no claim to be left, so the claims
        // end first. Pins keep the addresses from being reused while the ledger still names them.
        let pins: Vec<_> = claims.into_iter().map(|claim| claim.pin()).collect();
        LEDGER.retire(self.ticket, failure);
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
        let (origin, bytes) = (buffer.span(false).start, array.dtype().byte_range(first..end));
        let (start, end) = (origin + bytes.start, origin + bytes.end);
        if views.is_none() {
            let (family, index) =
                (Family::new("its work has ended"), Index::new(claims, &self.spans)?);
            *views = Some(Views { family, accounts: BTreeMap::new(), index });
        }
        let views = views.as_mut().expect("just made");
        let find = |written| {
            views.index.find((Arc::as_ptr(buffer.memory()) as usize, written), start, end)
        };
        let k = find(true).or_else(|| find(false));
        let k = k.ok_or_else(|| invalid!("the array is not one of this work's"))?;
        let (claim, span) = (&claims[k], &self.spans[k]);
        let account = views.accounts.entry(span.account.id).or_insert_with(Account::fresh);
        let memory = claim.clone().lend_to_work(account.with_new_keeper());
        views.family.adopt(&memory);
        Ok(buffer.through(memory, span.written))
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.fail("the work was dropped before it finished");
    }
}
