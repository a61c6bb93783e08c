//! The *door*, which every kernel's operands pass. It claims them and checks that they may be used
//! together, and admits all of them or none.
//!
//! Two steps are left to the caller: checking the dtypes beforehand, and waiting for pending work
//! afterwards, which means releasing OCaml's domain lock.

pub use crate::admission::Reach;

use crate::admission::{admit, admit_many_written};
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

/// A kernel's operands, before and after they are admitted. Dropping it ends their claims.
pub struct Door<'s> {
    slots: &'s mut [Slot],
    described: usize,
    /// At most this many of those are written.
    written: usize,
}

impl<'s> Door<'s> {
    #[inline]
    pub fn new(slots: &'s mut [Slot]) -> Door<'s> {
        Door { slots, described: 0, written: 0 }
    }

    /// # Safety
    /// Every slot was filled by a door that was then given to `mem::forget`.
    #[inline]
    pub unsafe fn resume(slots: &'s mut [Slot]) -> Door<'s> {
        Door { described: slots.len(), written: slots.len(), slots }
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
        self.written += usize::from(written);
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

    /// Whether there are so many operands that a loop over them should release OCaml's domain lock.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.described > MAX_OPERANDS
    }

    /// Claims and checks the operands. After a refusal none is claimed. The outer error is
    /// `OutOfMemory`, which only a crowded door can meet.
    #[inline(always)]
    pub fn admit(&mut self, reach: Reach) -> Result<Result<(), Answer>> {
        let written = self.written;
        let answer = match written > MAX_OPERANDS {
            true => admit_many_written(self.operands_mut(), reach)?,
            false => admit(self.operands_mut(), written, reach),
        };
        if answer.is_err() {
            self.operands_mut().iter_mut().for_each(Descriptor::release);
        }
        Ok(answer)
    }

    /// [`Door::admit`], with a refusal as an error.
    pub fn admit_or_refuse(&mut self, reach: Reach) -> Result<()> {
        self.admit(reach)?.map_err(|answer| self.refusal(answer))
    }

    #[cold]
    pub fn refusal(&self, answer: Answer) -> Error {
        Error::refused(answer, self.described, |k| self.operands()[k].report())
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

/// The fast path for one operand on the host: runs `access` on its base, under a claim. `None` if a
/// door might refuse it or have to wait; the caller then uses a door to find out which.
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
