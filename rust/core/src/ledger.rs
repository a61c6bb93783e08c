//! Pending and failed work, by byte span.
//!
//! Each work has a ticket, and is ready when no conflicting span has an earlier one. Memories that
//! can share bytes share a [`Queue`]. A table of counters says without a lock that a queue is idle.

use crate::process::ForkSafe;
use crate::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use std::sync::{Arc, Condvar, PoisonError};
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// What is recorded of one exact span.
#[derive(Default)]
struct Entry {
    readers: BTreeSet<Ticket>,
    /// With the keeper of the loss, should the work fail.
    writers: BTreeMap<Ticket, u64>,
    losses: BTreeMap<u64, Arc<str>>,
}

/// A span's class, start and end. The class is the log of its length, and so bounds how far back
/// an overlapping span of that class can start.
type Key = (u32, u64, u64);

#[derive(Default)]
struct Line {
    entries: BTreeMap<Key, Entry>,
    /// A bit for each class that has had an entry.
    classes: u64,
    /// The entries that have a loss, by its keeper.
    lost: BTreeMap<u64, BTreeSet<Key>>,
}

type Follower = Box<dyn FnOnce() + Send>;

pub(crate) struct Ledger {
    lines: BTreeMap<u64, Line>,
    issued: u64,
    /// What to call when a ticket retires.
    followers: BTreeMap<Ticket, Vec<Follower>>,
}

pub(crate) static LEDGER: ForkSafe<Ledger> =
    ForkSafe::new(Ledger { lines: BTreeMap::new(), issued: 0, followers: BTreeMap::new() });
static CHANGED: Condvar = Condvar::new();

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
        self.may_be_busy() && LEDGER.lock().is_blocked(&span, Ticket(u64::MAX))
    }

    #[inline]
    pub(crate) fn forget_losses(self) {
        if self.may_be_busy() {
            LEDGER.lock().edit_line(self.id, |line| {
                for key in line.lost.remove(&self.keeper).unwrap_or_default() {
                    line.edit_entry(key, |entry| drop(entry.losses.remove(&self.keeper)));
                }
            });
        }
    }
}

impl Span {
    /// `None` if it has no byte.
    fn key(&self) -> Option<Key> {
        Some((self.end.checked_sub(self.start)?.checked_ilog2()?, self.start, self.end))
    }
}

impl Line {
    fn edit_entry(&mut self, key: Key, edit: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        edit(entry);
        if entry.is_empty() {
            self.entries.remove(&key);
        }
    }

    /// Takes a ticket off an entry. If it was a writer's and has failed, the entry is lost.
    fn retire(&mut self, key: Key, ticket: Ticket, failure: Option<&Arc<str>>) {
        let mut new_keeper = None;
        self.edit_entry(key, |entry| {
            entry.readers.remove(&ticket);
            if let (Some(keeper), Some(why)) = (entry.writers.remove(&ticket), failure) {
                entry.losses.entry(keeper).or_insert_with(|| why.clone());
                new_keeper = Some(keeper);
            }
        });
        if let Some(keeper) = new_keeper {
            self.lost.entry(keeper).or_default().insert(key);
        }
    }

    fn starting_near(&self, span: &Span) -> impl Iterator<Item = (&Key, &Entry)> {
        let classes = (0..u64::BITS).filter(|class| self.classes >> class & 1 == 1);
        classes.flat_map(|class| {
            let longest = u64::MAX >> (u64::BITS - 1 - class);
            self.entries.range((class, span.start.saturating_sub(longest), 0)..(class, span.end, 0))
        })
    }
}

impl Entry {
    fn is_empty(&self) -> bool {
        self.readers.is_empty() && self.writers.is_empty() && self.losses.is_empty()
    }
}

impl Ledger {
    fn edit_line(&mut self, id: u64, edit: impl FnOnce(&mut Line)) {
        let Some(line) = self.lines.get_mut(&id) else { return };
        edit(line);
        if line.entries.is_empty() {
            self.lines.remove(&id);
            stripe(id).fetch_sub(1, Release);
        }
    }

    fn overlapping(&self, span: &Span) -> impl Iterator<Item = &Entry> {
        let line = self.lines.get(&span.queue.id).filter(|_| span.start < span.end);
        line.into_iter()
            .flat_map(|line| line.starting_near(span))
            .filter(|((_, _, end), _)| *end > span.start)
            .map(|(_, entry)| entry)
    }

    fn is_blocked(&self, span: &Span, ticket: Ticket) -> bool {
        let is_earlier = |other: Option<&Ticket>| other.is_some_and(|other| *other < ticket);
        self.overlapping(span).any(|entry| {
            is_earlier(entry.writers.keys().next())
                || (span.written && is_earlier(entry.readers.first()))
        })
    }

    /// The last work ahead of `ticket` on the span.
    fn last_ahead(&self, span: &Span, ticket: Ticket) -> Option<Ticket> {
        let ahead = |entry: &Entry| {
            let writer = entry.writers.range(..ticket).next_back().map(|(writer, _)| *writer);
            writer.max(entry.readers.range(..ticket).next_back().copied().filter(|_| span.written))
        };
        self.overlapping(span).filter_map(ahead).max()
    }

    fn loss(&self, spans: &[Span]) -> Result<()> {
        let mut entries = spans.iter().flat_map(|span| self.overlapping(span));
        match entries.find_map(|entry| entry.losses.values().next()) {
            Some(why) => Err(Error::Lost(why.to_string())),
            None => Ok(()),
        }
    }

    pub(crate) fn fail_all(&mut self, why: &str) {
        // Dropping them could end work, which takes this lock.
        std::mem::forget(std::mem::take(&mut self.followers));
        let why: Arc<str> = why.into();
        for id in self.lines.keys().copied().collect::<Vec<_>>() {
            self.edit_line(id, |line| {
                let places = line.entries.iter().flat_map(|(&key, entry)| {
                    entry
                        .readers
                        .iter()
                        .chain(entry.writers.keys())
                        .map(move |&ticket| (key, ticket))
                });
                for (key, ticket) in places.collect::<Vec<_>>() {
                    line.retire(key, ticket, Some(&why));
                }
            });
        }
    }
}

/// A ticket that is behind all the work so far, and holds no place.
pub fn now() -> Ticket {
    Ticket(LEDGER.lock().issued + 1)
}

/// Takes a place on all the spans in one step.
pub(crate) fn enqueue(spans: &[Span]) -> Ticket {
    let mut ledger = LEDGER.lock();
    ledger.issued += 1;
    let ticket = Ticket(ledger.issued);
    for span in spans {
        let Some(key) = span.key() else { continue };
        let line = ledger.lines.entry(span.queue.id).or_insert_with(|| {
            stripe(span.queue.id).fetch_add(1, Release);
            Line::default()
        });
        line.classes |= 1 << key.0;
        let entry = line.entries.entry(key).or_default();
        if span.written {
            entry.writers.insert(ticket, span.queue.keeper);
        } else {
            entry.readers.insert(ticket);
        }
    }
    ticket
}

/// Gives up a place. After a failure, the written spans are lost.
pub(crate) fn retire(spans: &[Span], ticket: Ticket, failure: Option<&str>) {
    let failure: Option<Arc<str>> = failure.map(Arc::from);
    let mut ledger = LEDGER.lock();
    for span in spans {
        let Some(key) = span.key() else { continue };
        ledger.edit_line(span.queue.id, |line| line.retire(key, ticket, failure.as_ref()));
    }
    let followers = ledger.followers.remove(&ticket);
    drop(ledger);
    CHANGED.notify_all();
    followers.into_iter().flatten().for_each(|follower| follower());
}

/// Calls `follower` when the last work ahead of `ticket` retires, or now if there is none. Any
/// work ahead would be right, but the last wakes each link of a chain only once.
pub(crate) fn follow(spans: &[Span], ticket: Ticket, follower: Follower) {
    let mut ledger = LEDGER.lock();
    match spans.iter().filter_map(|span| ledger.last_ahead(span, ticket)).max() {
        Some(last) => ledger.followers.entry(last).or_default().push(follower),
        None => {
            drop(ledger);
            follower();
        }
    }
}

/// The error for the first of the spans that is lost.
pub fn check_not_lost(spans: &[Span]) -> Result<()> {
    LEDGER.lock().loss(spans)
}

/// Waits at most `patience` for the work ahead of `ticket`. `Ok(false)` if some is left.
pub fn wait(spans: &[Span], ticket: Ticket, patience: Duration) -> Result<bool> {
    // Work ahead only ever leaves, so a span that was clear once stays clear.
    let mut clear = 0;
    let is_blocked = |ledger: &mut Ledger| {
        clear += spans[clear..].iter().take_while(|span| !ledger.is_blocked(span, ticket)).count();
        clear < spans.len()
    };
    let (ledger, waited) = CHANGED
        .wait_timeout_while(LEDGER.lock(), patience, is_blocked)
        .unwrap_or_else(PoisonError::into_inner);
    if waited.timed_out() { Ok(false) } else { ledger.loss(spans).map(|()| true) }
}
