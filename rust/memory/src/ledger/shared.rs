//! The book, shared between threads.
//!
//! A table of counters says without a lock that an account is idle, which nearly all are.

use super::bell::Bell;
use super::book::{Book, Follower, Index};
use super::fences::{Fence, Kernels, Timeline, Touch};
use super::span::{Account, Span, Ticket};
use crate::sync::{AtomicU32, Lock, Locked, forks};
use nx_array_core::Result;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

pub(crate) const STRIPES: usize = 1024;

pub struct Ledger {
    pub(crate) book: Lock<Book>,
    /// How many accounts with a page hash to each stripe.
    pub(crate) busy: [AtomicU32; STRIPES],
    pub(crate) bell: fn() -> &'static Bell,
}

impl Index for Ledger {
    fn opened(&self, account: Account) {
        self.stripe(account).fetch_add(1, Release);
    }

    fn closed(&self, account: Account) {
        self.stripe(account).fetch_sub(1, Release);
    }
}

impl Ledger {
    #[inline]
    fn stripe(&self, account: Account) -> &AtomicU32 {
        let hash = account.id.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        &self.busy[(hash >> (64 - STRIPES.ilog2())) as usize]
    }

    pub(super) fn open(&self) -> Locked<'_, Book> {
        let mut book = self.book.lock();
        // The threads that were doing the work do not exist in a forked child.
        if std::mem::replace(&mut book.forks, forks()) != forks() {
            book.fail_all(self, "it was pending when the process forked");
        }
        book
    }

    /// `false` means that no ticket is pending on the account, and that it has no loss.
    #[inline]
    pub fn may_be_busy(&self, account: Account) -> bool {
        self.stripe(account).load(Acquire) != 0
    }

    /// Whether a ticket is pending that a use of the span would have to follow.
    pub(crate) fn has_ticket_on(&self, span: &Span) -> bool {
        self.may_be_busy(span.account) && self.open().is_blocked(span, Ticket::LAST)
    }

    #[inline]
    pub(crate) fn forget_losses(&self, account: Account) {
        if self.may_be_busy(account) {
            self.open().forget_losses(self, account);
        }
    }

    /// The error for the first of the spans that is lost.
    pub fn check_not_lost(&self, spans: &[Span]) -> Result<()> {
        self.open().loss(spans, Ticket::FIRST)
    }

    /// A ticket later than all the work so far, to compare with. Nothing is enqueued under it.
    pub fn now(&self) -> Ticket {
        self.open().now()
    }

    /// Takes a place on all the spans in one step, or on none if `has_room` fails.
    pub(crate) fn enqueue(
        &self,
        spans: Arc<Vec<Span>>,
        has_room: impl Fn() -> Result<()>,
    ) -> Result<Ticket> {
        self.open().enqueue(self, spans, has_room)
    }

    /// Gives up a place. After a failure, the written spans are lost.
    pub(crate) fn retire(&self, ticket: Ticket, failure: Option<&str>) {
        let failure: Option<Arc<str>> = failure.map(Arc::from);
        let followers = self.open().retire(self, ticket, failure.as_ref());
        (self.bell)().ring();
        followers.into_iter().for_each(|follower| follower());
    }

    /// Calls `follower` when some work ahead of `ticket` retires, or now if there is none.
    pub(crate) fn follow(
        &self,
        spans: &[Span],
        ticket: Ticket,
        was_woken: bool,
        follower: Follower,
    ) {
        let mut book = self.open();
        if let Some(followers) = book.followers_ahead(spans, ticket, was_woken) {
            return followers.push(follower);
        }
        drop(book);
        follower();
    }

    /// Call it once for each GPU, before any memory is on it.
    pub fn add_gpu(&self, gpu: u32, timeline: &'static dyn Timeline) {
        self.open().gpus.insert(gpu, Kernels::new(timeline));
    }

    pub fn timeline(&self, gpu: u32) -> &'static dyn Timeline {
        self.open().gpus[&gpu].timeline
    }

    /// Records a kernel that ends before `fence`. A GPU's fences are recorded in order.
    pub fn record(&self, gpu: u32, fence: Fence, touches: &[Touch]) {
        self.open().gpus.get_mut(&gpu).expect("the GPU was added").record(fence, touches);
    }

    /// The fence that a use of these bytes of a GPU must follow.
    pub fn fence_before(&self, gpu: u32, touch: Touch) -> Fence {
        self.open().gpus[&gpu].fence_before(touch)
    }
}
