//! The life of one memory, in one atomic word.
//!
//! *Claims* are held by whoever uses the bytes, and keep exclusive holders out. *Pins* only keep
//! the bytes. The dead take no new claim, so exactly one operation sees the word reach "dead, with
//! no claim and no pin"; it returns [`Last`], and its caller gives the bytes back.

use crate::sync::AtomicU64;
use nx_array_core::Answer;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

const CLAIM: u64 = 1;
const PIN: u64 = 1 << 31;
const EXCLUSIVE: u64 = 1 << 62;
const DEAD: u64 = 1 << 63;
const CLAIMS: u64 = PIN - 1;
/// The top bit of each count. Claims are refused once one is set, long before racing threads could
/// overflow into the next field.
const CROWDED: u64 = (PIN >> 1) | (EXCLUSIVE >> 1);

/// Whether the caller was the last holder of a dead memory.
#[must_use]
pub(crate) struct Last(pub(crate) bool);

pub(crate) struct ClaimState(AtomicU64);

#[inline]
fn open(word: u64) -> Result<(), Answer> {
    match word {
        _ if word & (DEAD | EXCLUSIVE | CROWDED) == 0 => Ok(()),
        _ if word & DEAD != 0 => Err(Answer::DeadBuffer),
        _ if word & EXCLUSIVE != 0 => Err(Answer::HeldExclusive),
        _ => Err(Answer::Declined),
    }
}

#[inline]
fn idle(word: u64) -> Result<(), Answer> {
    open(word)?;
    if word & CLAIMS == 0 { Ok(()) } else { Err(Answer::HeldExclusive) }
}

impl ClaimState {
    #[inline]
    pub(crate) fn new() -> ClaimState {
        ClaimState(AtomicU64::new(0))
    }

    /// Adds `change` if `allowed` says so of the current word, and returns the new one.
    #[inline]
    fn add_if(
        &self,
        allowed: impl Fn(u64) -> Result<(), Answer>,
        change: u64,
    ) -> Result<u64, Answer> {
        let mut word = self.0.load(Acquire);
        loop {
            allowed(word)?;
            match self.0.compare_exchange_weak(word, word + change, AcqRel, Acquire) {
                Ok(_) => return Ok(word + change),
                Err(current) => word = current,
            }
        }
    }

    #[inline]
    fn subtract(&self, change: u64) -> Last {
        Last(self.0.fetch_sub(change, AcqRel) - change == DEAD)
    }

    /// Adds a holder for a caller that already is one, whether or not the memory has died since.
    fn duplicate(&self, holder: u64) {
        let word = self.0.fetch_add(holder, Relaxed);
        assert!(word & CROWDED == 0, "a memory has 2^30 holders");
    }

    #[inline]
    pub(crate) fn claim(&self) -> Result<(), Answer> {
        self.add_if(open, CLAIM).map(drop)
    }

    /// The caller holds a claim.
    pub(crate) fn claim_again(&self) {
        self.duplicate(CLAIM);
    }

    #[inline]
    pub(crate) fn release(&self) -> Last {
        self.subtract(CLAIM)
    }

    /// The caller holds a claim or a pin.
    pub(crate) fn pin(&self) {
        self.duplicate(PIN);
    }

    pub(crate) fn pin_unless_dead(&self) -> Result<(), Answer> {
        self.add_if(|word| open(word & !EXCLUSIVE), PIN).map(drop)
    }

    pub(crate) fn unpin(&self) -> Last {
        self.subtract(PIN)
    }

    /// Takes the only claim, and keeps all others out until [`ClaimState::end_exclusive`].
    pub(crate) fn begin_exclusive(&self) -> Result<(), Answer> {
        self.add_if(idle, EXCLUSIVE + CLAIM).map(drop)
    }

    /// Clears the flag only. The claim that `begin_exclusive` took is released separately.
    pub(crate) fn end_exclusive(&self) -> Last {
        self.subtract(EXCLUSIVE)
    }

    /// Kills an unclaimed memory, and leaves the caller a pin, for the memory that takes over its
    /// bytes.
    pub(crate) fn donate(&self) -> Result<(), Answer> {
        self.add_if(idle, DEAD + PIN).map(drop)
    }

    /// Kills the memory, unless it is dead or held exclusively.
    pub(crate) fn free(&self) -> Result<Last, Answer> {
        self.add_if(|word| open(word & !CROWDED), DEAD).map(|word| Last(word == DEAD))
    }

    /// Kills the memory even if it is held exclusively.
    pub(crate) fn kill(&self) -> Result<Last, Answer> {
        self.add_if(|word| open(word & DEAD), DEAD).map(|word| Last(word == DEAD))
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.0.load(Acquire) & DEAD != 0
    }

    pub(crate) fn claims(&self) -> u64 {
        self.0.load(Acquire) & CLAIMS
    }
}
