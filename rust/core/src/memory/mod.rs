//! A memory: one allocation, mapped range or opened range, and the claims on it.
//!
//! It promises that its bytes stay while a [`Claim`] or a [`Pin`] is held, and that no claim begins
//! once it is dead. It trusts its [`Backing`] to own the bytes that its [`Site`] names. It does not
//! order the claimants' reads and writes: a claim is a count, not a lock.
//!
//! Everything that dies apart from its bytes is a memory of its own that holds on to another: a
//! loaded tensor, an arena's array, a donation's result, and what an exclusive hold or a work lends.

pub mod headroom;
mod holders;
mod site;
mod state;

pub use holders::{Claim, Exclusive, Pin};
pub use site::{Device, Site};

use crate::family::Family;
use crate::host::HostBlock;
use crate::process::NoFork;
use crate::{Answer, Result, reaper};
use state::{ClaimState, Last};
use std::any::Any;
use std::borrow::Cow;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Whatever owns bytes that the host allocator does not. Dropping it gives them back.
pub trait Backing: Any + Send + Sync {
    /// Whether dropping it may take too long to do with OCaml's domain lock held.
    fn is_slow_to_drop(&self) -> bool;

    /// Bytes that dropping it gives back, and that the collector has not been told of otherwise.
    fn weight(&self) -> usize {
        0
    }
}

enum Storage {
    Host(HostBlock),
    Backed(Box<dyn Backing>),
    Part(Pin),
    Loan(Claim),
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Owner,
    /// Foreign code can reach the bytes without a claim.
    Foreign,
    /// Lent by an exclusive hold.
    Lent,
    /// Lent by a work to whoever does it.
    Working,
}

pub struct Memory {
    state: ClaimState,
    site: Site,
    len: usize,
    role: Role,
    /// Whether the losses recorded through this memory are forgotten with it.
    keeps_losses: bool,
    unreported: AtomicUsize,
    storage: UnsafeCell<Option<Storage>>,
    death: OnceLock<Cow<'static, str>>,
    family: Option<Arc<Family>>,
}

// SAFETY: `storage` is read only under a claim or a pin, and taken only by the last holder.
unsafe impl Sync for Memory {}

impl Memory {
    #[inline]
    fn new(site: Site, len: usize, role: Role, storage: Storage) -> Memory {
        let (is_root, weight) = match &storage {
            Storage::Host(_) => (true, len),
            Storage::Backed(backing) => (true, backing.weight()),
            Storage::Part(_) | Storage::Loan(_) => (false, 0),
        };
        Memory {
            unreported: AtomicUsize::new(weight),
            state: ClaimState::new(),
            keeps_losses: role == Role::Working || (is_root && !site.is_in_file()),
            site,
            len,
            role,
            storage: UnsafeCell::new(Some(storage)),
            death: OnceLock::new(),
            family: None,
        }
    }

    #[inline]
    pub fn of_block(block: HostBlock) -> Arc<Memory> {
        let (site, len) = (Site::own(Device::Host, block.as_ptr() as usize), block.size());
        Arc::new(Memory::new(site, len, Role::Owner, Storage::Host(block)))
    }

    /// # Safety
    /// `len` bytes at `site` stay valid until `backing` drops, on whichever thread that is.
    pub unsafe fn backed(site: Site, len: usize, backing: Box<dyn Backing>) -> Arc<Memory> {
        let role = if site.is_foreign() { Role::Foreign } else { Role::Owner };
        Arc::new(Memory::new(site, len, role, Storage::Backed(backing)))
    }

    #[inline]
    pub fn site(&self) -> &Site {
        &self.site
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }

    /// Bytes to tell the collector of: the memory's own the first time, and then none.
    #[inline]
    pub fn report(&self) -> usize {
        // The first call comes before the memory is shared, so there is no need to swap.
        let weight = self.unreported.load(Relaxed);
        self.unreported.store(0, Relaxed);
        weight
    }

    /// Why it died.
    pub fn death(&self) -> Option<&str> {
        // The killer records the reason just after the fact.
        self.state.is_dead().then(|| &**self.death.wait())
    }

    pub fn claims(&self) -> u64 {
        self.state.claims()
    }

    pub fn claim(self: &Arc<Self>) -> Result<Claim, Answer> {
        self.state.claim().map(|()| Claim(self.clone()))
    }

    /// A claim for foreign code to keep, which would outlive an exclusive hold.
    pub fn export(self: &Arc<Self>) -> Result<Claim, Answer> {
        let claim = self.claim()?;
        let is_lent = claim.and_lenders().any(|claim| claim.0.role == Role::Lent);
        if is_lent { Err(Answer::HeldExclusive) } else { Ok(claim) }
    }

    /// A claim for a caller that keeps the memory reachable by other means.
    #[inline]
    pub fn claim_raw(&self) -> Result<(), Answer> {
        self.state.claim()
    }

    /// # Safety
    /// Once for each successful [`Memory::claim_raw`], after the last use of the bytes.
    #[inline]
    pub unsafe fn release_raw(&self) {
        self.settle(self.state.release());
    }

    /// # Safety
    /// The caller holds a claim, and the memory is inside an `Arc`.
    pub unsafe fn claim_again(memory: *const Memory) -> Claim {
        // SAFETY: the caller's claim shows that the `Arc` is alive.
        let memory = unsafe {
            Arc::increment_strong_count(memory);
            Arc::from_raw(memory)
        };
        memory.state.claim_again();
        Claim(memory)
    }

    #[inline]
    fn take_if(&self, last: Last) -> Option<Storage> {
        // SAFETY: only one caller is ever last, and no claim or pin can follow it.
        if last.0 { unsafe { &mut *self.storage.get() }.take() } else { None }
    }

    #[inline]
    fn settle(&self, last: Last) {
        if let Some(storage) = self.take_if(last) {
            self.give_back(storage);
        }
    }

    /// A loop, since loans form chains as long as the user likes, and dropping one would recurse.
    fn give_back(&self, storage: Storage) {
        let mut loan = self.dispose(storage);
        while let Some(claim) = loan {
            let (lender, last) = claim.release();
            loan = lender.take_if(last).and_then(|storage| lender.dispose(storage));
            if let Some(mut lender) = Arc::into_inner(lender)
                && let Some(storage) = lender.storage.get_mut().take()
            {
                loan = lender.dispose(storage);
            }
        }
    }

    /// Gives back anything but a loan, which it returns.
    #[inline]
    fn dispose(&self, storage: Storage) -> Option<Claim> {
        if self.keeps_losses {
            self.site.queue.forget_losses();
        }
        match storage {
            Storage::Loan(claim) => return Some(claim),
            Storage::Host(block) if block.is_slow_to_drop() => reaper::defer(Box::new(block)),
            Storage::Backed(backing) if backing.is_slow_to_drop() => reaper::defer(backing),
            _ => {}
        }
        None
    }

    /// # Safety
    /// The caller holds a claim or a pin for as long as it uses the result.
    unsafe fn storage(&self) -> &Storage {
        // SAFETY: nobody can be last meanwhile.
        unsafe { &*self.storage.get() }.as_ref().expect("a held memory has its bytes")
    }

    /// What owns the bytes, if it is a `B`.
    ///
    /// # Safety
    /// The caller holds a claim or a pin for as long as it uses the result.
    pub unsafe fn backing<B: Backing>(&self) -> Option<&B> {
        let mut memory = self;
        loop {
            // SAFETY: each memory holds the next one.
            match unsafe { memory.storage() } {
                Storage::Host(_) => return None,
                Storage::Backed(backing) => return (&**backing as &dyn Any).downcast_ref(),
                Storage::Part(Pin(whole)) | Storage::Loan(Claim(whole)) => memory = whole,
            }
        }
    }

    /// Records the reason if `end_life` succeeds.
    fn die<T>(
        &self,
        why: impl Into<Cow<'static, str>>,
        end_life: impl FnOnce(&ClaimState) -> Result<T, Answer>,
    ) -> Option<T> {
        // A child forked between the two steps would wait for the reason for ever.
        let _no_fork = NoFork::begin();
        let ended = end_life(&self.state).ok()?;
        self.death.get_or_init(|| why.into());
        Some(ended)
    }

    /// Ends a memory whose scope is over.
    pub fn kill(&self, why: &'static str) {
        if let Some(last) = self.die(why, ClaimState::kill) {
            self.settle(last);
        }
    }

    /// Kills the memory and, through a loan, the lender. Only an exclusive hold refuses.
    pub fn free(self: &Arc<Self>) -> Result<(), Answer> {
        let claim = match self.claim() {
            Err(Answer::DeadBuffer) => return Ok(()),
            claim => claim?,
        };
        if let Some(last) = self.die("freed", ClaimState::free) {
            self.settle(last);
        }
        (claim.and_lenders().zip(claim.and_lenders().skip(1)))
            .take_while(|(borrower, _)| matches!(borrower.0.role, Role::Lent | Role::Working))
            .for_each(|(_, lender)| lender.0.kill("freed"));
        Ok(())
    }

    /// Whether work is pending on these bytes, maybe through another memory.
    fn has_pending_work(&self) -> bool {
        self.site.queue.is_pending(self.site.start, self.site.start + self.len as u64)
    }

    pub fn exclusive(self: &Arc<Self>) -> Option<Exclusive> {
        if !matches!(self.role, Role::Owner | Role::Lent) || self.has_pending_work() {
            return None;
        }
        self.state.begin_exclusive().ok()?;
        let loan = Storage::Loan(Claim(self.clone()));
        let lent = Arc::new(Memory::new(self.site, self.len, Role::Lent, loan));
        Some(Exclusive { held: self.clone(), lent })
    }

    /// Kills an unclaimed memory, and returns a live one over its bytes.
    pub fn donate(self: &Arc<Self>, why: String) -> Option<Arc<Memory>> {
        if self.role != Role::Owner || self.has_pending_work() {
            return None;
        }
        self.die(why, ClaimState::donate)?;
        Some(Pin(self.clone()).part(0, self.len, self.family.as_ref()))
    }
}

impl Drop for Memory {
    #[inline]
    fn drop(&mut self) {
        if let Some(storage) = self.storage.get_mut().take() {
            self.give_back(storage);
        }
    }
}
