//! Waiting for the work on some spans: first for tickets, and then for fences.
//!
//! The order matters, since work that holds a ticket may launch kernels before it ends.

use super::fences::Fence;
use super::shared::Ledger;
use super::span::{Span, Ticket};
use nx_array_core::Result;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Whether a wait includes a GPU's kernels.
#[derive(Clone, Copy, PartialEq)]
pub enum GpuWait {
    /// For a caller that only launches more kernels, which the GPU orders by itself, or copies
    /// through a GPU's channel, which waits for the kernels on each piece.
    Skip,
    Await,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Over,
    /// Waiting for a ticket. If its owner has dropped the work, only a collection will end it.
    BehindWork,
    /// Behind a kernel, which will end by itself.
    BehindGpu,
}

pub struct Wait<'a> {
    ledger: &'a Ledger,
    spans: &'a [Span],
    gpu_wait: GpuWait,
    /// Only work ahead of this counts. `None` until the first look at the ledger.
    place: Option<Ticket>,
    /// Only losses since this count.
    since: Ticket,
    /// How many spans are known to be clear. No new work can come ahead of `place`, so they stay
    /// clear.
    clear: usize,
    /// Once no ticket is left, the fence that each GPU has yet to pass.
    awaited: Option<BTreeMap<u32, Fence>>,
}

impl Ledger {
    /// A wait for the work that is pending when it is first advanced. This takes no lock.
    pub fn wait<'a>(&'a self, spans: &'a [Span], gpu_wait: GpuWait) -> Wait<'a> {
        let since = Ticket::FIRST;
        Wait { ledger: self, spans, gpu_wait, place: None, since, clear: 0, awaited: None }
    }
}

impl Wait<'_> {
    /// Waits only for the work that is ahead of `ticket`.
    pub(crate) fn ahead_of(self, ticket: Ticket) -> Self {
        Wait { place: Some(ticket), ..self }
    }

    /// Waits only for the work that is ahead of `ticket`, and ignores losses from before it.
    pub fn starting_at(self, ticket: Ticket) -> Self {
        Wait { since: ticket, ..self.ahead_of(ticket) }
    }

    /// Whether no ticket is left, and no span was lost.
    pub(crate) fn is_past_tickets(&self) -> bool {
        self.awaited.is_some()
    }

    /// Waits about `patience` at most. An error is a span's loss, or a GPU's failure.
    pub fn advance(&mut self, patience: Duration) -> Result<Progress> {
        if !self.is_past_tickets() && !self.outlast_tickets(patience)? {
            return Ok(Progress::BehindWork);
        }
        while let Some(next) = self.awaited.as_mut().and_then(BTreeMap::first_entry) {
            if !self.ledger.timeline(*next.key()).has_passed(*next.get(), patience)? {
                return Ok(Progress::BehindGpu);
            }
            next.remove();
        }
        Ok(Progress::Over)
    }

    fn outlast_tickets(&mut self, patience: Duration) -> Result<bool> {
        let (bell, start) = ((self.ledger.bell)(), Instant::now());
        loop {
            let rings = bell.rings();
            if self.look()? {
                return Ok(true);
            }
            match patience.saturating_sub(start.elapsed()) {
                Duration::ZERO => return Ok(false),
                left => bell.sleep(rings, left),
            }
        }
    }

    /// Whether no ticket is left. If so, it notes the fences.
    fn look(&mut self) -> Result<bool> {
        let book = self.ledger.open();
        let place = *self.place.get_or_insert_with(|| book.now());
        let unknown = self.spans[self.clear..].iter();
        self.clear += unknown.take_while(|span| !book.is_blocked(span, place)).count();
        if self.clear < self.spans.len() {
            return Ok(false);
        }
        book.loss(self.spans, self.since)?;
        let mut awaited = BTreeMap::<u32, Fence>::new();
        for span in self.spans {
            if let Some(gpu) = span.gpu.filter(|_| self.gpu_wait == GpuWait::Await) {
                let latest = awaited.entry(gpu).or_default();
                *latest = book.gpus[&gpu].fence_before(span.into()).max(*latest);
            }
        }
        self.awaited = Some(awaited);
        Ok(true)
    }
}
