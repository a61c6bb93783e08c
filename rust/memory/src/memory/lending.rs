//! Memories over the bytes of others.
//!
//! Whatever can die while its bytes live on is a memory of its own that holds another: a loaded
//! tensor, an arena's array, a donation's result, and what an exclusive hold or a work lends.

use super::claims::{Claim, Memory, Pin, Role, Storage};
use super::state::ClaimState;
use crate::family::Family;
use crate::ledger::{Account, LEDGER};
use crate::site::Site;
use nx_array_core::{Answer, Result};
use std::sync::Arc;

/// An exclusive hold. Dropping it kills the memory that it lent.
pub struct Exclusive {
    held: Arc<Memory>,
    lent: Arc<Memory>,
}

impl Memory {
    /// A claim for foreign code to keep. It is refused if an exclusive hold lent this memory, since
    /// the claim could outlive the hold.
    pub fn export(self: &Arc<Self>) -> Result<Claim, Answer> {
        let claim = self.claim()?;
        let is_lent = claim.and_lenders().any(|claim| claim.0.role == Role::Lent);
        if is_lent { Err(Answer::HeldExclusive) } else { Ok(claim) }
    }

    /// Kills the memory. If a hold or a work lent it, this kills the lender too. It fails if the
    /// memory is held exclusively.
    pub fn free(self: &Arc<Self>) -> Result<(), Answer> {
        let claim = match self.claim() {
            Err(Answer::DeadBuffer) => return Ok(()),
            claim => claim?,
        };
        self.kill_unless_held("freed");
        (claim.and_lenders().zip(claim.and_lenders().skip(1)))
            .take_while(|(borrower, _)| matches!(borrower.0.role, Role::Lent | Role::Working))
            .for_each(|(_, lender)| lender.0.kill("freed"));
        Ok(())
    }

    /// Visits this memory, the one that lent it, and so on. A dead one comes alone.
    pub(crate) fn each_with_lenders(self: &Arc<Self>, mut visit: impl FnMut(&Arc<Memory>)) {
        visit(self);
        // An owner has no lender. A claim would not do, since the memory may be held exclusively.
        if self.role != Role::Owner && self.state.pin_unless_dead().is_ok() {
            let _pin = Pin(self.clone());
            // SAFETY: it is pinned.
            if let Storage::Loan(loan) = unsafe { self.storage() } {
                loan.and_lenders().for_each(|claim| visit(&claim.0));
            }
        }
    }

    /// Whether the host has work pending on these bytes, maybe through another memory.
    fn has_pending_work(&self) -> bool {
        LEDGER.has_ticket_on(&self.site().span(self.size(), true))
    }

    pub fn exclusive(self: &Arc<Self>) -> Option<Exclusive> {
        if !matches!(self.role, Role::Owner | Role::Lent) || self.has_pending_work() {
            return None;
        }
        self.state.begin_exclusive().ok()?;
        let loan = Storage::Loan(Claim(self.clone()));
        let lent = Arc::new(Memory::new(*self.site(), self.size(), Role::Lent, loan));
        Some(Exclusive { held: self.clone(), lent })
    }

    /// Kills an unclaimed memory, and returns a live one over its bytes.
    pub fn donate(self: &Arc<Self>, why: String) -> Option<Arc<Memory>> {
        if self.role != Role::Owner || self.has_pending_work() {
            return None;
        }
        self.die(why, ClaimState::donate)?;
        let pin = Pin(self.clone());
        // SAFETY: it is pinned.
        let family = match unsafe { self.storage() } {
            Storage::Part(_, family) => family.as_ref(),
            _ => None,
        };
        Some(pin.part(0, self.size(), family))
    }
}

impl Claim {
    /// This claim, then the one that its memory was lent under, and so on.
    fn and_lenders(&self) -> impl Iterator<Item = &Claim> {
        // SAFETY: each is a claim.
        std::iter::successors(Some(self), |claim| match unsafe { claim.0.storage() } {
            Storage::Loan(lender) => Some(lender),
            _ => None,
        })
    }

    /// A pin on the first lender of these bytes, or on this memory if it is no loan. A pin on a
    /// loan would keep the lender claimed for as long as it lasted.
    pub fn pin_bytes(&self) -> Pin {
        self.and_lenders().last().unwrap_or(self).pin()
    }

    /// A memory over some of an exported one's bytes, for when foreign code hands them back.
    pub fn reimport(self, first: usize, len: usize) -> Arc<Memory> {
        assert!(first + len <= self.0.size());
        // Borrow from the memory that was first exported, so that repeated round trips build no
        // chain of loans.
        let exporter = self.and_lenders().find(|claim| claim.0.role != Role::Foreign);
        let loan = exporter.or_else(|| self.and_lenders().last()).unwrap_or(&self).clone();
        Arc::new(Memory::new(
            self.0.site().advanced(first),
            len,
            Role::Foreign,
            Storage::Loan(loan),
        ))
    }

    /// The same bytes under another account, for whoever does a work.
    pub(crate) fn lend_to_work(self, account: Account) -> Arc<Memory> {
        let site = Site { account, ..*self.0.site() };
        Arc::new(Memory::new(site, self.0.size(), Role::Working, Storage::Loan(self)))
    }
}

impl Pin {
    /// A memory of its own over some of these bytes, which dies with `family`.
    pub fn part(&self, first: usize, len: usize, family: Option<&Arc<Family>>) -> Arc<Memory> {
        assert!(first.checked_add(len).is_some_and(|end| end <= self.0.size()));
        // Pinning the root keeps chains short, however often an array is donated.
        // SAFETY: `self` is a pin.
        let root = match unsafe { self.0.storage() } {
            Storage::Part(root, _) => root,
            _ => self,
        };
        let site = self.0.site().advanced(first);
        let storage = Storage::Part(root.clone(), family.cloned());
        let part = Arc::new(Memory::new(site, len, Role::Owner, storage));
        if let Some(family) = family {
            family.adopt(&part);
        }
        part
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
