//! Ranges of a memory.

use crate::host::HostBlock;
use crate::ledger::Span;
use crate::memory::{Claim, Exclusive, Memory};
use crate::site::{Location, Site};
use crate::tidy;
use nx_array_core::error::OperandReport;
use nx_array_core::{Answer, Dtype, Error, Layout, Result, require};
use std::sync::Arc;

/// A range of bytes of one memory.
#[derive(Clone)]
pub struct Buffer {
    memory: Arc<Memory>,
    first: usize,
    len: usize,
    access: Access,
}

/// A whole word. After a store of one byte, each move of a fresh buffer would stall.
#[derive(Clone, Copy, PartialEq)]
#[repr(usize)]
enum Access {
    ReadOnly,
    Writable,
}

impl Access {
    #[inline]
    fn of(writable: bool) -> Access {
        if writable { Access::Writable } else { Access::ReadOnly }
    }
}

impl From<HostBlock> for Buffer {
    #[inline]
    fn from(block: HostBlock) -> Buffer {
        Buffer::whole(Memory::of_block(block), true)
    }
}

impl Buffer {
    #[inline]
    pub fn whole(memory: Arc<Memory>, writable: bool) -> Buffer {
        Buffer { len: memory.size(), memory, first: 0, access: Access::of(writable) }
    }

    #[inline]
    pub fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    /// The offset of the first byte in the memory.
    #[inline]
    pub fn first(&self) -> usize {
        self.first
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.access == Access::Writable
    }

    #[inline]
    pub fn location(&self) -> Location {
        self.memory.site().location
    }

    /// The first byte, as the device addresses it.
    #[inline]
    pub fn address(&self) -> usize {
        self.memory.site().address + self.first
    }

    fn site(&self) -> Site {
        self.memory.site().advanced(self.first)
    }

    pub fn read_only(&self) -> Buffer {
        Buffer { access: Access::ReadOnly, ..self.clone() }
    }

    /// The same range of another memory over the same bytes.
    pub(crate) fn through(&self, memory: Arc<Memory>, writable: bool) -> Buffer {
        assert_eq!(memory.size(), self.memory.size());
        Buffer { memory, access: Access::of(writable && self.is_writable()), ..*self }
    }

    pub fn view(&self, first: i64, len: i64) -> Result<Buffer> {
        require!(
            first >= 0 && len >= 0 && first.saturating_add(len) <= self.len as i64,
            "{len} bytes from byte {first} are not inside a buffer of {} bytes",
            self.len
        );
        Ok(Buffer { first: self.first + first as usize, len: len as usize, ..self.clone() })
    }

    /// A dead buffer has no bytes, so it overlaps nothing.
    pub fn overlaps(&self, other: &Buffer) -> bool {
        let (a, b) = (self.site(), other.site());
        a.space == b.space
            && a.start.max(b.start) < (a.start + self.len as u64).min(b.start + other.len as u64)
            && self.memory.death().or(other.memory.death()).is_none()
    }

    pub fn span(&self, written: bool) -> Span {
        self.site().span(self.len, written)
    }

    pub fn refusal(&self, answer: Answer) -> Error {
        Error::refused(answer, 1, |_| OperandReport {
            description: format!("a buffer of {} bytes", self.len),
            death: self.memory.death().map(String::from),
        })
    }

    #[inline]
    pub fn claim(&self) -> Result<Claim> {
        self.memory.claim().map_err(|answer| self.refusal(answer))
    }

    /// A claim for foreign code to keep. See [`Memory::export`].
    pub fn export(&self) -> Result<Claim> {
        self.memory.export().map_err(|answer| self.refusal(answer))
    }

    /// Runs `take` if this buffer is writable and covers its whole memory. `None` if it does not,
    /// or if `take` fails; but a dead memory is an error.
    fn alone<T>(&self, take: impl FnOnce() -> Option<T>) -> Result<Option<T>> {
        let may = self.is_writable() && self.len == self.memory.size();
        match may.then(take).flatten() {
            None if self.memory.death().is_some() => Err(self.refusal(Answer::DeadBuffer)),
            taken => Ok(taken),
        }
    }

    /// An exclusive hold, and the buffer that it lends.
    pub fn exclusive(&self) -> Result<Option<(Exclusive, Buffer)>> {
        let hold = self.alone(|| self.memory.exclusive())?;
        Ok(hold.map(|hold| {
            let lent = self.through(hold.lent().clone(), true);
            (hold, lent)
        }))
    }

    pub fn donate(&self, why: String) -> Result<Option<Buffer>> {
        let heir = self.alone(|| self.memory.donate(why))?;
        Ok(heir.inspect(|heir| tidy::inherit(&self.memory, heir)).map(|it| self.through(it, true)))
    }

    /// The check that every array passes: the layout stays inside, and the elements are aligned.
    #[inline]
    pub fn check(&self, dtype: Dtype, layout: &Layout) -> Result<()> {
        let needed = dtype.bytes(layout.span().1);
        require!(
            needed <= self.len,
            "{dtype} with {layout} needs {needed} bytes, but the buffer has {}",
            self.len
        );
        let is_addressed = layout.numel() > 0 && !matches!(self.location(), Location::File(_));
        require!(
            !is_addressed || self.address().is_multiple_of(dtype.alignment()),
            "the buffer is not aligned to the {} bytes that {dtype} needs: copy it first",
            dtype.alignment()
        );
        Ok(())
    }
}
