//! The ledger's contents, for one thread at a time.

use super::fences::Kernels;
use super::span::{Account, Span, Ticket};
use super::span_set::{Entry, SpanSet};
use crate::headroom;
use nx_array_core::{Error, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What is recorded of one account.
#[derive(Default)]
struct Page {
    reads: SpanSet,
    writes: SpanSet,
    /// Each loss has a ticket of its own, which is its key in `reasons`.
    losses: SpanSet,
    reasons: BTreeMap<Ticket, Arc<str>>,
    /// The ticket of each lost (start, end), by the loss's keeper.
    kept: BTreeMap<u64, BTreeMap<(u64, u64), Ticket>>,
    blanket: Option<Blanket>,
}

/// A loss of a whole account. It stands in for the losses that there was no memory to record.
struct Blanket {
    ticket: Ticket,
    why: Arc<str>,
    /// `None` once it stands for the losses of several, and then it is never forgotten.
    keeper: Option<u64>,
}

/// Finds an entry that overlaps the given one, and is older.
type Search = fn(&SpanSet, &Entry) -> Option<Ticket>;
pub(super) type Follower = Box<dyn FnOnce() + Send>;

struct Pending {
    spans: Arc<Vec<Span>>,
    /// What to call when it retires.
    followers: Vec<Follower>,
}

/// Told when an account gets a page and when its page is removed, to keep the ledger's lock-free
/// counters up to date.
pub(super) trait Index {
    fn opened(&self, account: Account);
    fn closed(&self, account: Account);
}

pub(crate) struct Book {
    /// By account. One with nothing to record has no page.
    pages: BTreeMap<u64, Page>,
    pending: BTreeMap<Ticket, Pending>,
    issued: u64,
    pub(super) gpus: BTreeMap<u32, Kernels>,
    /// `process::forks()` when the book was last opened. Another value means that this is a forked
    /// child.
    pub(super) forks: u64,
}

/// `None` if the span has no byte.
fn entry(span: &Span, ticket: Ticket) -> Option<Entry> {
    (span.start < span.end).then_some(Entry { start: span.start, end: span.end, ticket })
}

impl Page {
    fn uses(&mut self, written: bool) -> &mut SpanSet {
        if written { &mut self.writes } else { &mut self.reads }
    }

    /// Only the first loss of a span is recorded.
    fn lose(&mut self, keeper: u64, loss: Entry, why: &Arc<str>) {
        // Failing cannot itself fail, so with no memory left it errs on the side of losing more.
        if headroom::secure().is_err() {
            let is_alone = self.blanket.as_ref().is_none_or(|old| old.keeper == Some(keeper));
            let (ticket, keeper) = (loss.ticket, is_alone.then_some(keeper));
            self.blanket = Some(Blanket { ticket, why: why.clone(), keeper });
            return;
        }
        let of_keeper = self.kept.entry(keeper).or_default();
        if *of_keeper.entry((loss.start, loss.end)).or_insert(loss.ticket) == loss.ticket {
            self.losses.insert(loss);
            self.reasons.insert(loss.ticket, why.clone());
        }
    }
}

impl Book {
    pub(crate) const fn new() -> Book {
        Book {
            pages: BTreeMap::new(),
            pending: BTreeMap::new(),
            issued: 0,
            gpus: BTreeMap::new(),
            forks: 0,
        }
    }

    /// A ticket later than all the work so far, to compare with. Nothing is enqueued under it.
    pub(super) fn now(&self) -> Ticket {
        Ticket(self.issued + 1)
    }

    fn issue(&mut self) -> Ticket {
        self.issued += 1;
        Ticket(self.issued)
    }

    fn edit(&mut self, index: &impl Index, account: Account, edit: impl FnOnce(&mut Page)) {
        let Some(page) = self.pages.get_mut(&account.id) else { return };
        edit(page);
        let has_loss = !page.losses.is_empty() || page.blanket.is_some();
        if page.reads.is_empty() && page.writes.is_empty() && !has_loss {
            self.pages.remove(&account.id);
            index.closed(account);
        }
    }

    /// A work ahead of `ticket` that the span must follow, as `search` finds it.
    fn blocker(&self, span: &Span, ticket: Ticket, search: Search) -> Option<Ticket> {
        let (page, wanted) = (self.pages.get(&span.account.id)?, entry(span, ticket)?);
        let reader = span.written.then(|| search(&page.reads, &wanted)).flatten();
        search(&page.writes, &wanted).max(reader)
    }

    pub(super) fn is_blocked(&self, span: &Span, ticket: Ticket) -> bool {
        self.blocker(span, ticket, SpanSet::random_older_overlap).is_some()
    }

    /// The error for the first span with a loss whose ticket is `since` or later.
    pub(super) fn loss(&self, spans: &[Span], since: Ticket) -> Result<()> {
        let reason = |span: &Span| {
            let page = self.pages.get(&span.account.id)?;
            let latest = page.losses.older_overlap(&entry(span, Ticket::LAST)?);
            let exact = latest.map(|ticket| (ticket, &page.reasons[&ticket]));
            let blanket = page.blanket.as_ref().map(|loss| (loss.ticket, &loss.why));
            exact.into_iter().chain(blanket).find(|&(ticket, _)| ticket >= since).map(|it| it.1)
        };
        spans.iter().find_map(reason).map_or(Ok(()), |why| Err(Error::Lost(why.to_string().into())))
    }

    pub(super) fn forget_losses(&mut self, index: &impl Index, account: Account) {
        self.edit(index, account, |page| {
            page.blanket.take_if(|loss| loss.keeper == Some(account.keeper));
            for ((start, end), ticket) in page.kept.remove(&account.keeper).unwrap_or_default() {
                page.losses.remove(&Entry { start, end, ticket });
                page.reasons.remove(&ticket);
            }
        });
    }

    /// Takes a place on all the spans, or on none if `has_room` fails before one of them.
    pub(super) fn enqueue(
        &mut self,
        index: &impl Index,
        spans: Arc<Vec<Span>>,
        has_room: impl Fn() -> Result<()>,
    ) -> Result<Ticket> {
        let ticket = self.issue();
        self.pending.insert(ticket, Pending { spans: spans.clone(), followers: Vec::new() });
        for span in spans.iter() {
            has_room().inspect_err(|_| drop(self.retire(index, ticket, None)))?;
            let Some(entry) = entry(span, ticket) else { continue };
            let page = self.pages.entry(span.account.id).or_insert_with(|| {
                index.opened(span.account);
                Page::default()
            });
            page.uses(span.written).insert(entry);
        }
        Ok(ticket)
    }

    /// Takes a work off its spans, and returns its followers. A ticket retires only once.
    pub(super) fn retire(
        &mut self,
        index: &impl Index,
        ticket: Ticket,
        failure: Option<&Arc<str>>,
    ) -> Vec<Follower> {
        let Some(Pending { spans, followers }) = self.pending.remove(&ticket) else {
            return Vec::new();
        };
        for span in spans.iter() {
            let Some(entry) = entry(span, ticket) else { continue };
            let loss = failure.filter(|_| span.written).map(|why| (self.issue(), why));
            self.edit(index, span.account, |page| {
                page.uses(span.written).remove(&entry);
                if let Some((ticket, why)) = loss {
                    page.lose(span.account.keeper, Entry { ticket, ..entry }, why);
                }
            });
        }
        followers
    }

    pub(super) fn fail_all(&mut self, index: &impl Index, why: &str) {
        let why: Arc<str> = why.into();
        while let Some((&ticket, _)) = self.pending.first_key_value() {
            // Dropping the followers could end work, which takes the ledger's lock.
            std::mem::forget(self.retire(index, ticket, Some(&why)));
        }
    }

    /// The followers of some work that is ahead of `ticket` on the spans, if there is one.
    ///
    /// Any such work would be right. The last one is best at first, since that wakes each link of
    /// a chain only once. If others outlast it, work is ending out of order; following one at
    /// random then takes a logarithmic number of wakings, whatever that order is.
    pub(super) fn followers_ahead(
        &mut self,
        spans: &[Span],
        ticket: Ticket,
        was_woken: bool,
    ) -> Option<&mut Vec<Follower>> {
        let search = if was_woken { SpanSet::random_older_overlap } else { SpanSet::older_overlap };
        let ahead = spans.iter().filter_map(|span| self.blocker(span, ticket, search)).max()?;
        self.pending.get_mut(&ahead).map(|work| &mut work.followers)
    }
}
