//! The door over OCaml values: root, claim, check, wait. C kernels and built-in ones share it.

use crate::ffi::records::Arrays;
use crate::ffi::{ArrayRef, Failure, Outcome, Root, Runtime};
use crate::wait::wait_for;
use nx_array_core::door::{self, Tables};
use nx_array_core::ledger::Span;
use nx_array_core::{Answer, Descriptor, Error, MAX_OPERANDS};
use nx_array_loops::simd::prefetch;
use std::mem::MaybeUninit;

pub(crate) use nx_array_core::door::Reach;

pub(crate) type Slot = MaybeUninit<Descriptor>;

#[inline(always)]
pub(crate) fn slots<const N: usize>() -> [Slot; N] {
    [const { MaybeUninit::uninit() }; N]
}

/// Room for any number of descriptors. Its pages are touched and freed with the lock released.
pub(crate) struct Table(nx_array_core::Buffer, usize);

impl Table {
    pub(crate) fn new(rt: &mut Runtime, count: usize) -> Outcome<Table> {
        let len = count * size_of::<Slot>();
        let table = Table(crate::externals::buffer::allocate_on_host(rt, len)?, count);
        // SAFETY: the buffer has `len` bytes, and nobody else has it.
        rt.released_if(len > 1 << 16, || unsafe { touch(table.0.address() as *mut u8, len) });
        Ok(table)
    }

    pub(crate) fn slots(&mut self) -> &mut [Slot] {
        // SAFETY: the buffer is aligned, private, and holds that many.
        unsafe { std::slice::from_raw_parts_mut(self.0.address() as *mut Slot, self.1) }
    }
}

/// Faults in the pages of fresh memory.
///
/// # Safety
/// The bytes are writable, and their contents do not matter.
pub(crate) unsafe fn touch(start: *mut u8, len: usize) {
    for byte in (0..len).step_by(4096).chain(len.checked_sub(1)) {
        // SAFETY: the caller's promise.
        unsafe { start.add(byte).write_volatile(0) };
    }
}

/// Operands on their way in, or inside. Dropping it ends their claims and roots.
pub(crate) struct Door<'s> {
    slots: &'s mut [Slot],
    described: usize,
}

impl<'s> Door<'s> {
    #[inline]
    pub(crate) fn new(slots: &'s mut [Slot]) -> Door<'s> {
        Door { slots, described: 0 }
    }

    /// # Safety
    /// Every slot is one that a forgotten `Door` described.
    #[inline]
    pub(crate) unsafe fn resume(slots: &'s mut [Slot]) -> Door<'s> {
        Door { described: slots.len(), slots }
    }

    /// Roots an operand's buffer, and describes it.
    #[inline(always)]
    pub(crate) fn push(&mut self, rt: &Runtime, array: ArrayRef, written: bool) {
        let slot = &mut self.slots[self.described];
        // SAFETY: the array is current and has passed the gate, and the root keeps its memory.
        unsafe {
            let root = Root::new(rt, array.buffer_value.value()).into_word();
            Descriptor::describe(slot, (array.dtype, array.layout, array.buffer), written, root);
        }
        self.described += 1;
    }

    /// Call it between operands when there may be many.
    #[inline]
    pub(crate) fn pause_between_runs(&self, rt: &mut Runtime) {
        if self.described.is_multiple_of(MAX_OPERANDS) && self.described > 0 {
            pause(rt, self.described / MAX_OPERANDS);
        }
    }

    #[inline(always)]
    pub(crate) fn push_output(&mut self, rt: &Runtime, out: Option<ArrayRef>) {
        if let Some(out) = out {
            self.push(rt, out, true);
        }
    }

    /// The first `written` arrays are written.
    pub(crate) fn push_all(&mut self, rt: &mut Runtime, arrays: &Arrays, written: usize) {
        for k in 0..arrays.block(rt).len() {
            self.pause_between_runs(rt);
            Descriptor::prefetch(
                self.slots.as_ptr().wrapping_add(self.described + 8).cast(),
                prefetch,
            );
            self.push(rt, arrays.block(rt).get(k), k < written);
        }
    }

    #[inline]
    pub(crate) fn operands(&self) -> &[Descriptor] {
        // SAFETY: that many are described.
        unsafe { std::slice::from_raw_parts(self.slots.as_ptr().cast(), self.described) }
    }

    #[inline]
    fn operands_mut(&mut self) -> &mut [Descriptor] {
        // SAFETY: that many are described.
        unsafe { std::slice::from_raw_parts_mut(self.slots.as_mut_ptr().cast(), self.described) }
    }

    /// Claims and checks the operands, with the lock released if they are many.
    #[inline(always)]
    pub(crate) fn admit(&mut self, rt: &mut Runtime, reach: Reach) -> Outcome<Result<(), Answer>> {
        let operands = self.operands_mut();
        if operands.len() <= MAX_OPERANDS {
            return Ok(door::admit(operands, reach, None));
        }
        admit_many(rt, operands, reach)
    }

    #[cold]
    pub(crate) fn refusal(&self, answer: Answer) -> Failure {
        Error::refused(answer, self.described, |k| self.operands()[k].witness()).into()
    }

    /// Admits the operands, and does not wait.
    #[inline(always)]
    pub(crate) fn claim(&mut self, rt: &mut Runtime, reach: Reach) -> Outcome<()> {
        self.admit(rt, reach)?.map_err(|answer| self.refusal(answer))
    }

    /// Waits for the work that is pending on the operands.
    #[inline(always)]
    pub(crate) fn wait(&self, rt: &mut Runtime) -> Outcome<()> {
        let operands = self.operands();
        if operands.len() <= MAX_OPERANDS && !operands.iter().any(Descriptor::may_have_work) {
            return Ok(());
        }
        wait_for_operands(rt, operands)
    }

    #[inline]
    pub(crate) fn enter(&mut self, rt: &mut Runtime, reach: Reach) -> Outcome<()> {
        self.claim(rt, reach)?;
        self.wait(rt)
    }
}

#[cold]
fn admit_many(
    rt: &mut Runtime,
    operands: &mut [Descriptor],
    reach: Reach,
) -> Outcome<Result<(), Answer>> {
    rt.retrying(|rt| {
        rt.released(|| {
            let mut tables = Tables::for_operands(operands)?;
            Ok(door::admit(operands, reach, Some(&mut tables)))
        })
    })
}

#[cold]
fn wait_for_operands(rt: &mut Runtime, operands: &[Descriptor]) -> Outcome<()> {
    let spans: Option<Vec<Span>> = rt.released_if(operands.len() > MAX_OPERANDS, || {
        let may_wait = operands.iter().any(Descriptor::may_have_work);
        may_wait.then(|| operands.iter().map(Descriptor::span).collect())
    });
    spans.map_or(Ok(()), |spans| wait_for(rt, &spans))
}

/// Lets other domains collect after each run of operands, and this one's threads run now and then.
fn pause(rt: &mut Runtime, run: usize) {
    rt.let_collect();
    if run.is_multiple_of(64) {
        rt.released(|| ());
    }
}

impl Drop for Door<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.operands_mut() {
            few if few.len() <= MAX_OPERANDS => dismiss(few),
            many => dismiss_many(many),
        }
    }
}

/// Ends the claims and roots of a dropped door's operands.
#[inline]
fn dismiss(operands: &mut [Descriptor]) {
    for operand in operands {
        operand.release();
        // SAFETY: `push` made this root, and the descriptor is not used again.
        drop(unsafe { Root::from_word(operand.root()) });
    }
}

#[cold]
fn dismiss_many(operands: &mut [Descriptor]) {
    for (run, operands) in operands.chunks_mut(MAX_OPERANDS).enumerate() {
        if run > 0 {
            // SAFETY: a door is dropped with the lock held. One with this many operands was
            // filled across collections, so its user holds only rooted values.
            pause(&mut unsafe { Runtime::assume("") }, run);
        }
        dismiss(operands);
    }
}
