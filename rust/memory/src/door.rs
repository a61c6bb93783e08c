//! The one way in: all of a kernel's operands are claimed, or none.
//!
//! Whoever pushes the operands checks their dtypes first. Whoever can release OCaml's domain lock
//! waits for pending work afterwards.

pub use crate::admission::Reach;

use crate::admission::{Tables, claim_and_check};
use crate::array::Array;
use crate::buffer::Buffer;
use crate::descriptor::Descriptor;
use crate::ledger::{LEDGER, Span};
use crate::memory::Claim;
use crate::site::Location;
use nx_array_core::fallible::try_collect;
use nx_array_core::{Answer, Dtype, Error, Layout, MAX_OPERANDS, Result};
use std::mem::MaybeUninit;

/// Room for one operand.
pub type Slot = MaybeUninit<Descriptor>;

#[inline(always)]
pub fn slots<const N: usize>() -> [Slot; N] {
    [const { MaybeUninit::uninit() }; N]
}

/// Operands on their way in, or inside. Dropping it ends their claims.
pub struct Door<'s> {
    slots: &'s mut [Slot],
    described: usize,
}

impl<'s> Door<'s> {
    #[inline]
    pub fn new(slots: &'s mut [Slot]) -> Door<'s> {
        Door { slots, described: 0 }
    }

    /// # Safety
    /// Every slot is one that a forgotten door described.
    #[inline]
    pub unsafe fn resume(slots: &'s mut [Slot]) -> Door<'s> {
        Door { described: slots.len(), slots }
    }

    /// Describes one more operand. `root` is kept for the caller.
    ///
    /// # Safety
    /// The parts have passed [`Buffer::check`], and the memory stays reachable while the door is.
    #[inline(always)]
    pub unsafe fn push_parts(
        &mut self,
        parts: (Dtype, &Layout, &Buffer),
        written: bool,
        root: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe { Descriptor::describe(&mut self.slots[self.described], parts, written, root) };
        self.described += 1;
    }

    pub fn push(&mut self, array: &'s Array, written: bool) {
        // SAFETY: an `Array` has passed the check, and it outlives the door.
        unsafe { self.push_parts((array.dtype(), array.layout(), array.buffer()), written, 0) };
    }

    #[inline]
    pub fn operands(&self) -> &[Descriptor] {
        // SAFETY: that many are described.
        unsafe { std::slice::from_raw_parts(self.slots.as_ptr().cast(), self.described) }
    }

    #[inline]
    fn operands_mut(&mut self) -> &mut [Descriptor] {
        // SAFETY: that many are described.
        unsafe { std::slice::from_raw_parts_mut(self.slots.as_mut_ptr().cast(), self.described) }
    }

    /// Whether a visit to each operand takes too long to make with OCaml's domain lock held.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.described > MAX_OPERANDS
    }

    /// Claims and checks the operands. After a refusal none is claimed. The outer error is
    /// `OutOfMemory`, which only a crowded door can meet.
    #[inline(always)]
    pub fn admit(&mut self, reach: Reach) -> Result<Result<(), Answer>> {
        let answer = if self.is_crowded() {
            let mut tables = Tables::for_operands(self.operands())?;
            claim_and_check(self.operands_mut(), reach, Some(&mut tables))
        } else {
            claim_and_check(self.operands_mut(), reach, None)
        };
        if answer.is_err() {
            self.operands_mut().iter_mut().for_each(Descriptor::release);
        }
        Ok(answer)
    }

    #[cold]
    pub fn refusal(&self, answer: Answer) -> Error {
        Error::refused(answer, self.described, |k| self.operands()[k].witness())
    }

    pub fn spans(&self) -> Result<Vec<Span>> {
        self.each(Descriptor::span)
    }

    /// Claims on the admitted operands that outlive the door.
    pub fn claims(&self) -> Result<Vec<Claim>> {
        self.each(Descriptor::claim_again)
    }

    fn each<T>(&self, f: impl Fn(&Descriptor) -> T) -> Result<Vec<T>> {
        try_collect(self.operands().iter().map(f))
    }

    /// Ends the claim of the last operand, and returns the root that it was pushed with.
    #[inline]
    pub fn pop(&mut self) -> Option<usize> {
        let last = self.operands_mut().last_mut()?;
        last.release();
        let root = last.root();
        self.described -= 1;
        Some(root)
    }
}

impl Drop for Door<'_> {
    #[inline]
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}

/// Runs `access` on a lone operand's base under a claim, if a door would admit it to the host and
/// there is nothing to wait for. `None` says nothing more: ask a door for the reason.
#[inline(always)]
pub fn at_once<T>(
    (layout, buffer): (&Layout, &Buffer),
    written: bool,
    access: impl FnOnce(*mut u8) -> T,
) -> Option<T> {
    let (memory, may_write) = (buffer.memory(), || buffer.is_writable() && layout.is_distinct());
    if buffer.location() != Location::Host
        || (written && !may_write())
        || LEDGER.may_be_busy(memory.site().account)
    {
        return None;
    }
    memory.claim_raw().ok()?;
    let result = access(buffer.address() as *mut u8);
    // SAFETY: claimed just above.
    unsafe { memory.release_raw() };
    Some(result)
}
