//! A memory: one allocation, mapped range or opened range, and the claims on it.
//!
//! It promises that its bytes stay while a [`Claim`] or a [`Pin`] is held, and that no claim begins
//! once it is dead. It trusts its [`Backing`] to own the bytes that its [`Site`] names. It does not
//! order the claimants' reads and writes: a claim is a count, not a lock.
//!
//! Everything that dies apart from its bytes is a memory of its own that holds on to another: a
//! loaded tensor, an arena's array, a donation's result, and what an exclusive hold or a work lends.

mod site;
mod state;

pub use site::{Device, Site};

use crate::family::Family;
use crate::host::HostBlock;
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

/// A counted use of a memory.
pub struct Claim(Arc<Memory>);

/// Keeps a memory's bytes without counting as a use.
pub struct Pin(Arc<Memory>);

/// An exclusive hold. Dropping it kills the memory that it lent.
pub struct Exclusive {
    held: Arc<Memory>,
    lent: Arc<Memory>,
}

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
        if self.role == Role::Lent { Err(Answer::HeldExclusive) } else { Ok(claim) }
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
    fn settle(&self, last: Last) {
        if last.0 {
            // SAFETY: only one caller is ever last, and no claim or pin can follow it.
            self.give_back(unsafe { &mut *self.storage.get() }.take());
        }
    }

    fn give_back(&self, storage: Option<Storage>) {
        let Some(storage) = storage else { return };
        if self.keeps_losses {
            self.site.queue.forget_losses();
        }
        match storage {
            Storage::Host(block) if block.is_slow_to_drop() => reaper::defer(Box::new(block)),
            Storage::Backed(backing) if backing.is_slow_to_drop() => reaper::defer(backing),
            _ => {}
        }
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
        // SAFETY: each memory holds the next one.
        unsafe {
            match self.storage() {
                Storage::Host(_) => None,
                Storage::Backed(backing) => (&**backing as &dyn Any).downcast_ref(),
                Storage::Part(Pin(whole)) | Storage::Loan(Claim(whole)) => whole.backing(),
            }
        }
    }

    fn died(&self, why: Cow<'static, str>, last: Last) {
        self.death.get_or_init(|| why);
        self.settle(last);
    }

    /// Ends a memory whose scope is over.
    pub fn kill(&self, why: &'static str) {
        if let Ok(last) = self.state.kill() {
            self.died(why.into(), last);
        }
    }

    /// Kills the memory and, through a loan, the lender. Only an exclusive hold refuses.
    pub fn free(self: &Arc<Self>) -> Result<(), Answer> {
        let claim = match self.claim() {
            Err(Answer::DeadBuffer) => return Ok(()),
            claim => claim?,
        };
        if let Ok(last) = self.state.free() {
            self.died("freed".into(), last);
        }
        let mut memory = claim.memory();
        while matches!(memory.role, Role::Lent | Role::Working) {
            // SAFETY: `claim` holds this memory, and each loan holds its lender.
            let Storage::Loan(lender) = (unsafe { memory.storage() }) else { break };
            memory = lender.memory();
            memory.kill("freed");
        }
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
        self.state.donate().ok()?;
        self.died(why.into(), Last(false));
        Some(Pin(self.clone()).part(0, self.len, self.family.as_ref()))
    }
}

impl Drop for Memory {
    #[inline]
    fn drop(&mut self) {
        let storage = self.storage.get_mut().take();
        self.give_back(storage);
    }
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

    /// A memory over some of an exported one's bytes, for when foreign code hands them back.
    pub fn reimport(self, first: usize, len: usize) -> Arc<Memory> {
        assert!(first + len <= self.0.len);
        Arc::new(Memory::new(self.0.site.advanced(first), len, Role::Foreign, Storage::Loan(self)))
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
