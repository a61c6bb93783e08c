//! The three ways to hold a memory.

use super::state::Last;
use super::{Memory, Role, Site, Storage};
use crate::family::Family;
use std::mem::ManuallyDrop;
use std::sync::Arc;

/// A counted use of a memory.
pub struct Claim(pub(super) Arc<Memory>);

/// Keeps a memory's bytes without counting as a use.
pub struct Pin(pub(super) Arc<Memory>);

/// An exclusive hold. Dropping it kills the memory that it lent.
pub struct Exclusive {
    pub(super) held: Arc<Memory>,
    pub(super) lent: Arc<Memory>,
}

impl Claim {
    #[inline]
    pub fn memory(&self) -> &Arc<Memory> {
        &self.0
    }

    pub fn pin(&self) -> Pin {
        self.0.state.pin();
        Pin(self.0.clone())
    }

    /// This claim, then the one that its memory was lent under, and so on.
    pub(super) fn and_lenders(&self) -> impl Iterator<Item = &Claim> {
        // SAFETY: each is a claim.
        std::iter::successors(Some(self), |claim| match unsafe { claim.0.storage() } {
            Storage::Loan(lender) => Some(lender),
            _ => None,
        })
    }

    /// A pin that may be kept for long: one on a loan would keep the lender claimed.
    pub fn pin_bytes(&self) -> Pin {
        self.and_lenders().last().unwrap_or(self).pin()
    }

    /// Ends the claim, and leaves it to the caller to give the bytes back.
    pub(super) fn release(self) -> (Arc<Memory>, Last) {
        // SAFETY: moves the only field out of a value that is never dropped.
        let memory = unsafe { std::ptr::read(&ManuallyDrop::new(self).0) };
        let last = memory.state.release();
        (memory, last)
    }

    /// A memory over some of an exported one's bytes, for when foreign code hands them back.
    pub fn reimport(self, first: usize, len: usize) -> Arc<Memory> {
        assert!(first + len <= self.0.len);
        // Borrowing from the first exporter keeps nothing of the round trips in between.
        let exporter = self.and_lenders().find(|claim| claim.0.role != Role::Foreign);
        let loan = exporter.or_else(|| self.and_lenders().last()).unwrap_or(&self).clone();
        Arc::new(Memory::new(self.0.site.advanced(first), len, Role::Foreign, Storage::Loan(loan)))
    }

    /// The same bytes behind another queue, for whoever does a work.
    pub(crate) fn lend_to_work(self, queue: crate::ledger::Queue) -> Arc<Memory> {
        let site = Site { queue, ..self.0.site };
        Arc::new(Memory::new(site, self.0.len, Role::Working, Storage::Loan(self)))
    }
}

impl Clone for Claim {
    fn clone(&self) -> Claim {
        self.0.state.claim_again();
        Claim(self.0.clone())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.settle(self.0.state.release());
    }
}

impl Pin {
    pub fn memory(&self) -> &Memory {
        &self.0
    }

    /// A memory of its own over some of these bytes, which dies with `family`.
    pub fn part(&self, first: usize, len: usize, family: Option<&Arc<Family>>) -> Arc<Memory> {
        assert!(first.checked_add(len).is_some_and(|end| end <= self.0.len));
        // Pinning the root keeps chains short, however often an array is donated.
        // SAFETY: `self` is a pin.
        let root = match unsafe { self.0.storage() } {
            Storage::Part(root) => root,
            _ => self,
        };
        let site = self.0.site.advanced(first);
        let mut part = Memory::new(site, len, Role::Owner, Storage::Part(root.clone()));
        part.family = family.cloned();
        let part = Arc::new(part);
        if let Some(family) = family {
            family.adopt(&part);
        }
        part
    }
}

impl Clone for Pin {
    fn clone(&self) -> Pin {
        self.0.state.pin();
        Pin(self.0.clone())
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.settle(self.0.state.unpin());
    }
}

impl Exclusive {
    pub fn lent(&self) -> &Arc<Memory> {
        &self.lent
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        self.lent.kill("its exclusive hold has ended");
        self.held.settle(self.held.state.end_exclusive());
    }
}
