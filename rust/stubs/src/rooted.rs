//! The door, with a root for each operand that is an OCaml value.

use crate::ffi::{ArrayRef, Root, Runtime};
use nx_array_core::{MAX_OPERANDS, Result};
use nx_array_dispatch::Caller;
use nx_array_memory::door::Slot;
use nx_array_memory::{Door, headroom};
use std::ops::{Deref, DerefMut};

/// Faults in the pages of fresh memory.
///
/// # Safety
/// The bytes are writable, and their contents do not matter.
pub(crate) unsafe fn fault_in(start: *mut u8, len: usize) {
    for byte in (0..len).step_by(4096).chain(len.checked_sub(1)) {
        // SAFETY: the caller's promise.
        unsafe { start.add(byte).write_volatile(0) };
    }
}

/// Call it at each step of a long walk over operands. Now and then it joins a collection that
/// another domain is waiting for, and less often it lets this domain's other threads run.
#[inline]
pub(crate) fn pause(rt: &mut Runtime, count: usize) {
    if count > 0 && count.is_multiple_of(MAX_OPERANDS) {
        rt.let_collect();
        if count.is_multiple_of(64 * MAX_OPERANDS) {
            rt.released(|| ());
        }
    }
}

/// Dropping it ends the operands' claims and roots.
pub(crate) struct Rooted<'s>(Door<'s>);

impl<'s> Rooted<'s> {
    #[inline]
    pub(crate) fn new(slots: &'s mut [Slot]) -> Rooted<'s> {
        Rooted(Door::new(slots))
    }

    /// # Safety
    /// Every slot was filled by a `Rooted` that was then given to `mem::forget`.
    #[inline]
    pub(crate) unsafe fn resume(slots: &'s mut [Slot]) -> Rooted<'s> {
        // SAFETY: the caller's promise.
        Rooted(unsafe { Door::resume(slots) })
    }

    /// Roots an operand's buffer, and describes it.
    #[inline(always)]
    pub(crate) fn push(&mut self, rt: &Runtime, array: ArrayRef, written: bool) {
        // SAFETY: the array is current and has passed `Buffer::check`, and the root keeps its
        // memory.
        unsafe {
            let root = Root::new(rt, array.buffer_value.value()).into_word();
            self.0.push_parts((array.dtype, array.layout, array.buffer), written, root);
        }
    }

    #[inline(always)]
    pub(crate) fn push_output(&mut self, rt: &Runtime, out: Option<ArrayRef>) {
        if let Some(out) = out {
            self.push(rt, out, true);
        }
    }

    /// Call it before each push when there may be many. Roots come from the C allocator, in pools
    /// of some 2,000, and ocaml-interop crashes if it cannot get one.
    #[inline]
    pub(crate) fn make_room(&self, rt: &mut Runtime) -> Result<()> {
        let count = self.operands().len();
        pause(rt, count);
        if count % 1024 == 1023 { headroom::probe(headroom::LEAST) } else { Ok(()) }
    }

    /// Ends the last operand's claim and root. `false` if there is none.
    #[inline(always)]
    fn dismiss_last(&mut self) -> bool {
        let Some(root) = self.0.pop() else { return false };
        // SAFETY: only `push` gives an operand a word other than 0, and the operand has just gone.
        drop((root != 0).then(|| unsafe { Root::from_word(root) }));
        true
    }

    #[cold]
    fn dismiss_crowd(&mut self) {
        // SAFETY: a door is dropped with the lock held. One with this many operands was filled
        // across collections, so its user holds only rooted values.
        let mut rt = unsafe { Runtime::assume("") };
        while self.dismiss_last() {
            pause(&mut rt, self.operands().len());
        }
    }
}

impl Drop for Rooted<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_crowded() {
            self.dismiss_crowd();
        }
        while self.dismiss_last() {}
    }
}

impl<'s> Deref for Rooted<'s> {
    type Target = Door<'s>;

    #[inline]
    fn deref(&self) -> &Door<'s> {
        &self.0
    }
}

impl<'s> DerefMut for Rooted<'s> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Door<'s> {
        &mut self.0
    }
}

/// Declares `$door`, a [`Rooted`] with a slot for each argument. It pushes the output, which is an
/// `Option`, and then the inputs. A macro, because the slots must be in the caller's frame.
macro_rules! door {
    ($door:ident = $rt:ident, $out:expr $(, $input:expr)*) => {
        let mut slots =
            nx_array_memory::door::slots::<{ [stringify!($out) $(, stringify!($input))*].len() }>();
        let mut $door = $crate::rooted::Rooted::new(&mut slots);
        $door.push_output($rt, $out);
        $($door.push($rt, $input, false);)*
    };
}
pub(crate) use door;
