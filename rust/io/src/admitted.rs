//! The door, for the two ends of a copy that Rust owns.

use nx_array_core::door::{Reach, admit};
use nx_array_core::{Answer, Array, Descriptor, Error, Result};
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// Operands that are claimed and checked, on any device. Nothing has been waited for.
pub(crate) struct Admitted<'a> {
    operands: Vec<Descriptor>,
    _arrays: PhantomData<&'a Array>,
}

impl<'a> Admitted<'a> {
    pub(crate) fn new(written: Option<&'a Array>, read: &'a Array) -> Result<Admitted<'a>> {
        let describe = |array: &Array, is_written| {
            let mut slot = MaybeUninit::uninit();
            let parts = (array.dtype(), array.layout(), array.buffer());
            // SAFETY: an `Array` has passed the gate, and is borrowed while the descriptor lasts.
            unsafe {
                Descriptor::describe(&mut slot, parts, is_written, 0);
                slot.assume_init()
            }
        };
        let operands = written.map(|array| describe(array, true)).into_iter();
        let operands = operands.chain([describe(read, false)]).collect();
        let mut admitted = Admitted { operands, _arrays: PhantomData };
        match admit(&mut admitted.operands, Reach::AnyDevice, None) {
            Ok(()) => Ok(admitted),
            Err(answer) => Err(admitted.refusal(answer)),
        }
    }

    /// The written one comes first.
    pub(crate) fn operands(&self) -> &[Descriptor] {
        &self.operands
    }

    pub(crate) fn refusal(&self, answer: Answer) -> Error {
        Error::refused(answer, self.operands.len(), |k| self.operands[k].witness())
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        self.operands.iter_mut().for_each(Descriptor::release);
    }
}
