//! Pending and failed work, by byte span.
//!
//! Each work has a ticket, and is ready when no conflicting span has an earlier one. Memories that
//! can share bytes share a [`Queue`]. A table of counters says without a lock that a queue is idle.

mod span_set;

use crate::process::{lock, watch_forks};
use crate::{Error, Result};
use span_set::{Entry, SpanSet};
use std::collections::BTreeMap;
use std::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub struct Queue {
    id: u64,
    /// Losses recorded through this value last until [`Queue::forget_losses`] on an equal one.
    keeper: u64,
}

#[derive(Clone, Copy)]
pub struct Span {
    pub queue: Queue,
    pub start: u64,
    pub end: u64,
    pub written: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// Ahead of all work.
const FIRST: Ticket = Ticket(0);
/// Behind all work, present and future.
const LAST: Ticket = Ticket(u64::MAX);

/// What is recorded of one queue.
#[derive(Default)]
struct Line {
    reads: SpanSet,
    writes: SpanSet,
    /// Each loss has a ticket of its own, which is its key in `reasons`.
    losses: SpanSet,
    reasons: BTreeMap<Ticket, Arc<str>>,
    /// The ticket of each lost (start, end), by the loss's keeper.
    kept: BTreeMap<u64, BTreeMap<(u64, u64), Ticket>>,
}

type Search = fn(&SpanSet, &Entry) -> Option<Ticket>;
type Follower = Box<dyn FnOnce() + Send>;

struct Pending {
    spans: Arc<[Span]>,
    /// What to call when it retires.
    followers: Vec<Follower>,
}

pub(crate) struct Ledger {
    lines: BTreeMap<u64, Line>,
    pending: BTreeMap<Ticket, Pending>,
    issued: u64,
}

static LEDGER: Mutex<Ledger> =
    Mutex::new(Ledger { lines: BTreeMap::new(), pending: BTreeMap::new(), issued: 0 });
static CHANGED: Condvar = Condvar::new();

pub(crate) fn locked() -> MutexGuard<'static, Ledger> {
    watch_forks();
    lock(&LEDGER)
}

const STRIPES: usize = 1024;
/// How many queues with a line hash to each stripe.
static BUSY: [AtomicU32; STRIPES] = [const { AtomicU32::new(0) }; STRIPES];

#[inline]
fn stripe(id: u64) -> &'static AtomicU32 {
    &BUSY[(id.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - STRIPES.ilog2())) as usize]
}

impl Queue {
    /// All foreign memory shares a queue, since any two may be the same bytes.
    const FOREIGN: u64 = 1 << 63;

    /// The queue of the allocation at this address.
    #[inline]
    pub(crate) fn at(address: usize) -> Queue {
        Queue { id: address as u64, keeper: 0 }
    }

    pub(crate) fn fresh() -> Queue {
        static NEXT: AtomicU64 = AtomicU64::new(Queue::FOREIGN + 1);
        Queue { id: NEXT.fetch_add(1, Relaxed), keeper: 0 }
    }

    pub(crate) fn foreign() -> Queue {
        Queue { id: Queue::FOREIGN, keeper: 0 }.with_new_keeper()
    }

    pub(crate) fn with_new_keeper(self) -> Queue {
        Queue { keeper: Queue::fresh().id, ..self }
    }

    pub(crate) fn id(self) -> u64 {
        self.id
    }

    pub(crate) fn is_foreign(self) -> bool {
        self.id == Queue::FOREIGN
    }

    /// `false` means no pending work and no loss.
    #[inline]
    pub fn may_be_busy(self) -> bool {
        stripe(self.id).load(Acquire) != 0
    }

    pub(crate) fn is_pending(self, start: u64, end: u64) -> bool {
        let span = Span { queue: self, start, end, written: true };
        self.may_be_busy() && locked().is_blocked(&span, LAST)
    }

    #[inline]
    pub(crate) fn forget_losses(self) {
        if self.may_be_busy() {
            locked().edit_line(self.id, |line| {
                for ((start, end), ticket) in line.kept.remove(&self.keeper).unwrap_or_default() {
                    line.losses.remove(&Entry { start, end, ticket });
                    line.reasons.remove(&ticket);
                }
            });
        }
    }
}

impl Span {
    /// `None` if it has no byte.
    fn entry(&self, ticket: Ticket) -> Option<Entry> {
        (self.start < self.end).then_some(Entry { start: self.start, end: self.end, ticket })
    }
}

impl Line {
    fn uses(&mut self, written: bool) -> &mut SpanSet {
        if written { &mut self.writes } else { &mut self.reads }
    }

    /// Only the first loss of a span is recorded.
    fn lose(&mut self, keeper: u64, loss: Entry, why: &Arc<str>) {
        let of_keeper = self.kept.entry(keeper).or_default();
        if *of_keeper.entry((loss.start, loss.end)).or_insert(loss.ticket) == loss.ticket {
            self.losses.insert(loss);
            self.reasons.insert(loss.ticket, why.clone());
        }
    }
}

impl Ledger {
    fn issue(&mut self) -> Ticket {
        self.issued += 1;
        Ticket(self.issued)
    }

    fn edit_line(&mut self, id: u64, edit: impl FnOnce(&mut Line)) {
        let Some(line) = self.lines.get_mut(&id) else { return };
        edit(line);
        if line.reads.is_empty() && line.writes.is_empty() && line.losses.is_empty() {
            self.lines.remove(&id);
            stripe(id).fetch_sub(1, Release);
        }
    }

    /// A work ahead of `ticket` that the span must follow, as `search` finds it.
    fn blocker(&self, span: &Span, ticket: Ticket, search: Search) -> Option<Ticket> {
        let (line, wanted) = (self.lines.get(&span.queue.id)?, span.entry(ticket)?);
        let reader = span.written.then(|| search(&line.reads, &wanted)).flatten();
        search(&line.writes, &wanted).max(reader)
    }

    fn is_blocked(&self, span: &Span, ticket: Ticket) -> bool {
        self.blocker(span, ticket, SpanSet::random_older_overlap).is_some()
    }

    /// The error for a span that has been lost `since` that ticket was next.
    fn loss(&self, spans: &[Span], since: Ticket) -> Result<()> {
        let reason = |span: &Span| {
            let line = self.lines.get(&span.queue.id)?;
            let latest = line.losses.older_overlap(&span.entry(LAST)?)?;
            (latest >= since).then(|| &line.reasons[&latest])
        };
        spans.iter().find_map(reason).map_or(Ok(()), |why| Err(Error::Lost(why.to_string())))
    }

    /// Takes a work off its spans, and returns its followers. A ticket retires only once.
    fn retire(&mut self, ticket: Ticket, failure: Option<&Arc<str>>) -> Vec<Follower> {
        let Some(Pending { spans, followers }) = self.pending.remove(&ticket) else {
            return Vec::new();
        };
        for span in spans.iter() {
            let Some(entry) = span.entry(ticket) else { continue };
            let loss = failure.filter(|_| span.written).map(|why| (self.issue(), why));
            self.edit_line(span.queue.id, |line| {
                line.uses(span.written).remove(&entry);
                if let Some((ticket, why)) = loss {
                    line.lose(span.queue.keeper, Entry { ticket, ..entry }, why);
                }
            });
        }
        followers
    }

    pub(crate) fn fail_all(&mut self, why: &str) {
        let why: Arc<str> = why.into();
        while let Some((&ticket, _)) = self.pending.first_key_value() {
            // Dropping the followers could end work, which takes this lock.
            std::mem::forget(self.retire(ticket, Some(&why)));
        }
    }
}

/// A ticket that is behind all the work so far, and holds no place.
pub fn now() -> Ticket {
    Ticket(locked().issued + 1)
}

/// Takes a place on all the spans in one step.
pub(crate) fn enqueue(spans: Arc<[Span]>) -> Ticket {
    let mut ledger = locked();
    let ticket = ledger.issue();
    for span in spans.iter() {
        let Some(entry) = span.entry(ticket) else { continue };
        let line = ledger.lines.entry(span.queue.id).or_insert_with(|| {
            stripe(span.queue.id).fetch_add(1, Release);
            Line::default()
        });
        line.uses(span.written).insert(entry);
    }
    ledger.pending.insert(ticket, Pending { spans, followers: Vec::new() });
    ticket
}

/// Gives up a place. After a failure, the written spans are lost.
pub(crate) fn retire(ticket: Ticket, failure: Option<&str>) {
    let failure: Option<Arc<str>> = failure.map(Arc::from);
    let followers = locked().retire(ticket, failure.as_ref());
    CHANGED.notify_all();
    followers.into_iter().for_each(|follower| follower());
}

/// Calls `follower` when a work ahead of `ticket` retires, or now if there is none.
///
/// Any work ahead would be right. The last one is best at first, since that wakes each link of a
/// chain only once. If others outlast it, work is ending out of order; following one at random
/// then takes a logarithmic number of wakings, whatever that order is.
pub(crate) fn follow(spans: &[Span], ticket: Ticket, was_woken: bool, follower: Follower) {
    let mut ledger = locked();
    let search = if was_woken { SpanSet::random_older_overlap } else { SpanSet::older_overlap };
    let last = spans.iter().filter_map(|span| ledger.blocker(span, ticket, search)).max();
    match last.and_then(|last| ledger.pending.get_mut(&last)) {
        Some(ahead) => ahead.followers.push(follower),
        None => {
            drop(ledger);
            follower();
        }
    }
}

/// The error for the first of the spans that is lost.
pub fn check_not_lost(spans: &[Span]) -> Result<()> {
    locked().loss(spans, FIRST)
}

/// Waits at most `patience` for the work ahead of `ticket`. `Ok(false)` if some is left.
pub fn wait(spans: &[Span], ticket: Ticket, patience: Duration) -> Result<bool> {
    wait_heeding(spans, ticket, patience, FIRST)
}

/// [`wait`], for which only the losses `since` a ticket count.
pub fn wait_heeding(
    spans: &[Span],
    ticket: Ticket,
    patience: Duration,
    since: Ticket,
) -> Result<bool> {
    // Work ahead only ever leaves, so a span that was clear once stays clear.
    let mut clear = 0;
    let is_blocked = |ledger: &mut Ledger| {
        let is_clear = |span: &&Span| !ledger.is_blocked(span, ticket);
        clear += spans[clear..].iter().take_while(is_clear).count();
        clear < spans.len()
    };
    let (ledger, waited) = CHANGED
        .wait_timeout_while(locked(), patience, is_blocked)
        .unwrap_or_else(PoisonError::into_inner);
    if waited.timed_out() { Ok(false) } else { ledger.loss(spans, since).map(|()| true) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Follows the work ahead until none is left, as the copy engine does.
    fn follow_to_the_end(span: Span, ticket: Ticket, wakings: Arc<AtomicU64>) {
        let was_woken = wakings.fetch_add(1, Relaxed) > 0;
        if wait(&[span], ticket, Duration::ZERO) == Ok(false) {
            let again = move || follow_to_the_end(span, ticket, wakings);
            follow(&[span], ticket, was_woken, Box::new(again));
        }
    }

    #[test]
    fn a_follower_is_woken_few_times_in_whatever_order_work_ends() {
        const ROWS: u64 = 2000;
        let orders: [fn(&u64) -> u64; 4] = [
            |&row| row,
            |&row| ROWS - row,
            |&row| row.abs_diff(ROWS / 2),
            |&row| ROWS - row.abs_diff(ROWS / 2),
        ];
        for order in orders {
            let column = Span { queue: Queue::fresh(), start: 0, end: ROWS, written: false };
            let row = |k: u64| Span { start: k, end: k + 1, written: true, ..column };
            let mut rows: Vec<_> = (0..ROWS).map(|k| (k, enqueue([row(k)].into()))).collect();
            let (reader, wakings) = (enqueue([column].into()), Arc::new(AtomicU64::new(0)));
            follow_to_the_end(column, reader, wakings.clone());
            rows.sort_by_key(|(k, _)| order(k));
            rows.into_iter().for_each(|(_, ticket)| retire(ticket, None));
            assert!((2..50).contains(&wakings.load(Relaxed)), "{wakings:?}");
            retire(reader, None);
        }
    }
}
