//! A memory, and the two ways to hold one.
//!
//! It promises that its bytes stay while a [`Claim`] or a [`Pin`] is held, and that no claim begins
//! once it is dead. It trusts its [`Backing`] to own the bytes that its [`Site`] names. It does not
//! order the claimants' reads and writes: a claim is a count, not a lock.

use super::state::{ClaimState, Last};
use crate::family::{Family, Mortal};
use crate::host::{DEFAULT_ALIGNMENT, HostBlock};
use crate::ledger::LEDGER;
use crate::process::NoFork;
use crate::reaper;
use crate::site::{Location, Site};
use nx_array_core::{Answer, Result};
use std::any::Any;
use std::borrow::Cow;
use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

/// Whatever owns bytes that the host allocator does not. Dropping it gives them back.
pub trait Backing: Any + Send + Sync {
    /// Whether dropping it may take too long to do with OCaml's domain lock held.
    fn is_slow_to_drop(&self) -> bool;
}

pub(super) enum Storage {
    Host {
        _block: HostBlock,
    },
    /// A few bytes, somewhere in this room. They need no allocation of their own.
    Within(UnsafeCell<MaybeUninit<[u64; DEFAULT_ALIGNMENT / 8]>>),
    Backed(Box<dyn Backing>),
    /// Some of the bytes of another memory, which may die first, and the family of this one.
    Part(Pin, Option<Arc<Family>>),
    /// The bytes of another memory, which stays claimed meanwhile.
    Loan(Claim),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Owner,
    /// Foreign code can reach the bytes without a claim.
    Foreign,
    /// Lent by an exclusive hold.
    Lent,
    /// Lent by `Work::view`, to the code that does the work.
    Working,
}

pub struct Memory {
    pub(super) state: ClaimState,
    site: Site,
    len: usize,
    pub(super) role: Role,
    /// Whether the losses recorded through this memory are forgotten with it.
    keeps_losses: bool,
    /// The count of minor collections when it was allocated, or 0 if that was not recorded. While
    /// the count is unchanged, the memory is young. `dispatch/src/pace.rs` keeps the count.
    pub birth: AtomicU32,
    storage: UnsafeCell<Option<Storage>>,
    death: OnceLock<Cow<'static, str>>,
    /// The name of the tidy that will free it, or 0.
    pub(crate) tidy: AtomicU64,
}

// SAFETY: `storage` is read only under a claim or a pin, and taken only by the last holder.
unsafe impl Sync for Memory {}

impl Memory {
    #[inline]
    pub(super) fn new(site: Site, len: usize, role: Role, storage: Storage) -> Memory {
        let is_root = !matches!(storage, Storage::Part(..) | Storage::Loan(_));
        Memory {
            birth: AtomicU32::new(0),
            state: ClaimState::new(),
            keeps_losses: role == Role::Working || (is_root && !site.is_in_file()),
            site,
            len,
            role,
            storage: UnsafeCell::new(Some(storage)),
            death: OnceLock::new(),
            tidy: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn of_block(block: HostBlock) -> Arc<Memory> {
        let (site, len) = (Site::own(Location::Host, block.as_ptr() as usize), block.size());
        Arc::new(Memory::new(site, len, Role::Owner, Storage::Host { _block: block }))
    }

    /// The most bytes that [`Memory::tiny`] takes: any one real element.
    pub const TINY: usize = 8;

    /// Zeroed bytes on the host, with the default alignment, inside the memory's own record.
    #[inline]
    pub fn tiny(len: usize) -> Arc<Memory> {
        assert!(len <= Memory::TINY);
        let room = Storage::Within(UnsafeCell::new(MaybeUninit::zeroed()));
        let site = Site::own(Location::Host, 0);
        let memory = Arc::new(Memory::new(site, len, Role::Owner, room));
        // SAFETY: nobody else has the record yet. Its room is aligned to `TINY` and as long as the
        // alignment, so `TINY` bytes of it follow an aligned address. The record never moves.
        unsafe {
            let Storage::Within(room) = memory.storage() else { unreachable!() };
            let address = (room.get() as usize).next_multiple_of(DEFAULT_ALIGNMENT);
            (*Arc::as_ptr(&memory).cast_mut()).site = Site::own(Location::Host, address);
        }
        memory
    }

    /// Bytes that the library itself allocated, mapped or opened. The site is not a foreign one.
    ///
    /// # Safety
    /// `len` bytes at `site` stay valid until `backing` drops, on whichever thread that is.
    pub unsafe fn backed(site: Site, len: usize, backing: Box<dyn Backing>) -> Arc<Memory> {
        debug_assert!(!site.account.is_foreign());
        Arc::new(Memory::new(site, len, Role::Owner, Storage::Backed(backing)))
    }

    /// [`Memory::backed`], for bytes that foreign code hands over. They may be those of one of the
    /// library's own memories, which then keeps their losses.
    ///
    /// # Safety
    /// As for [`Memory::backed`].
    pub unsafe fn imported(site: Site, len: usize, backing: Box<dyn Backing>) -> Arc<Memory> {
        let mut memory = Memory::new(site, len, Role::Foreign, Storage::Backed(backing));
        memory.keeps_losses = site.account.is_foreign();
        Arc::new(memory)
    }

    #[inline]
    pub fn site(&self) -> &Site {
        &self.site
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }

    /// Why it died.
    pub fn death(&self) -> Option<&str> {
        // `die` sets the reason just after the dead flag, so this may have to wait a moment.
        self.state.is_dead().then(|| &**self.death.wait())
    }

    pub fn claims(&self) -> u64 {
        self.state.claims()
    }

    #[inline]
    pub fn claim(self: &Arc<Self>) -> Result<Claim, Answer> {
        self.state.claim().map(|()| Claim(self.clone()))
    }

    /// A claim for a caller that keeps the memory reachable by other means.
    #[inline]
    pub(crate) fn claim_raw(&self) -> Result<(), Answer> {
        self.state.claim()
    }

    /// # Safety
    /// Once for each successful [`Memory::claim_raw`], after the last use of the bytes.
    #[inline]
    pub(crate) unsafe fn release_raw(&self) {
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
    pub(super) fn settle(&self, last: Last) {
        if let Some(storage) = self.take_if(last) {
            self.give_back(storage);
        }
    }

    /// Releases the storage, and that of each lender for which this was the last holder. It loops,
    /// since a user can chain any number of loans, and dropping them would recurse.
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

    /// Releases the storage, unless it is a loan: then it returns the claim on the lender.
    #[inline]
    fn dispose(&self, storage: Storage) -> Option<Claim> {
        if self.keeps_losses {
            LEDGER.forget_losses(self.site.account);
        }
        match storage {
            Storage::Loan(claim) => return Some(claim),
            Storage::Backed(backing) if backing.is_slow_to_drop() => reaper::defer(backing),
            _ => {}
        }
        None
    }

    /// # Safety
    /// The caller holds a claim or a pin for as long as it uses the result.
    pub(super) unsafe fn storage(&self) -> &Storage {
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
                Storage::Host { .. } | Storage::Within(_) => return None,
                Storage::Backed(backing) => return (&**backing as &dyn Any).downcast_ref(),
                Storage::Part(Pin(whole), _) | Storage::Loan(Claim(whole)) => memory = whole,
            }
        }
    }

    /// Records the reason if `end_life` succeeds.
    pub(super) fn die<T>(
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

    /// Makes the memory dead, even if it is held exclusively. Its bytes stay until the last claim
    /// or pin ends.
    pub fn kill(&self, why: &'static str) {
        if let Some(last) = self.die(why, ClaimState::kill) {
            self.settle(last);
        }
    }

    /// [`Memory::kill`], which spares a memory that is held exclusively.
    pub(crate) fn kill_unless_held(&self, why: &'static str) {
        if let Some(last) = self.die(why, ClaimState::free) {
            self.settle(last);
        }
    }
}

impl Mortal for Memory {
    fn die_with_family(&self, why: &'static str) {
        self.kill(why);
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

/// A counted use of a memory.
pub struct Claim(pub(super) Arc<Memory>);

/// Keeps a memory's bytes without counting as a use.
pub struct Pin(pub(super) Arc<Memory>);

impl Claim {
    #[inline]
    pub fn memory(&self) -> &Arc<Memory> {
        &self.0
    }

    pub fn pin(&self) -> Pin {
        self.0.state.pin();
        Pin(self.0.clone())
    }

    /// Ends the claim, and leaves it to the caller to give the bytes back.
    fn release(self) -> (Arc<Memory>, Last) {
        // SAFETY: moves the only field out of a value that is never dropped.
        let memory = unsafe { std::ptr::read(&ManuallyDrop::new(self).0) };
        let last = memory.state.release();
        (memory, last)
    }
}

impl Clone for Claim {
    fn clone(&self) -> Claim {
        self.0.state.claim_again();
        Claim(self.0.clone())
    }
}

impl Drop for Claim {
    #[inline]
    fn drop(&mut self) {
        self.0.settle(self.0.state.release());
    }
}

impl Pin {
    pub fn memory(&self) -> &Memory {
        &self.0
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
