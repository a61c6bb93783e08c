//! Ranges of a memory, and arrays over them.

use crate::error::Witness;
use crate::host::HostBlock;
use crate::ledger::Span;
use crate::memory::{Exclusive, Site};
use crate::{Answer, Claim, Device, Dtype, Error, Layout, LayoutBuf, Memory, Result, Shape, View};
use crate::{invalid, require};
use std::sync::Arc;

/// A range of bytes of one memory.
#[derive(Clone)]
pub struct Buffer {
    memory: Arc<Memory>,
    first: usize,
    len: usize,
    writable: bool,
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
        Buffer { len: memory.size(), memory, first: 0, writable }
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
        self.writable
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.memory.site().device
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
        Buffer { writable: false, ..self.clone() }
    }

    /// The same range of another memory over the same bytes.
    pub(crate) fn through(&self, memory: Arc<Memory>, writable: bool) -> Buffer {
        assert_eq!(memory.size(), self.memory.size());
        Buffer { memory, writable: writable && self.writable, ..*self }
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
        let Site { queue, start, .. } = self.site();
        Span { queue, start, end: start + self.len as u64, written }
    }

    pub fn refusal(&self, answer: Answer) -> Error {
        Error::refused(answer, 1, |_| Witness {
            description: format!("a buffer of {} bytes", self.len),
            death: self.memory.death().map(String::from),
        })
    }

    pub fn claim(&self) -> Result<Claim> {
        self.memory.claim().map_err(|answer| self.refusal(answer))
    }

    /// Runs `take` if this buffer may have its memory to itself. Only death is an error.
    fn alone<T>(&self, take: impl FnOnce() -> Option<T>) -> Result<Option<T>> {
        let may = self.writable && self.len == self.memory.size();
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
        Ok(self.alone(|| self.memory.donate(why))?.map(|heir| self.through(heir, true)))
    }

    /// The gate for arrays: the layout stays inside, and the elements are aligned.
    pub fn check(&self, dtype: Dtype, layout: &Layout) -> Result<()> {
        let needed = dtype.bytes(layout.span().1);
        require!(
            needed <= self.len,
            "{dtype} with {layout} needs {needed} bytes, but the buffer has {}",
            self.len
        );
        let is_addressed = layout.numel() > 0 && !matches!(self.device(), Device::File(_));
        require!(
            !is_addressed || self.address().is_multiple_of(dtype.alignment()),
            "the buffer is not aligned to the {} bytes that {dtype} needs: copy it first",
            dtype.alignment()
        );
        Ok(())
    }
}

/// What a refusal says of an array.
pub fn witness(dtype: Dtype, shape: &[i64], memory: &Memory) -> Witness {
    let place = match memory.site().device {
        Device::Host => String::new(),
        Device::Cuda(index) => format!(" on cuda:{index}"),
        Device::File(_) => " in a file".into(),
    };
    let description = format!("{dtype} {}{place}", Shape(shape));
    Witness { description, death: memory.death().map(String::from) }
}

/// An array that Rust owns.
#[derive(Clone)]
pub struct Array {
    dtype: Dtype,
    layout: Box<LayoutBuf>,
    buffer: Buffer,
}

impl Array {
    pub fn new(dtype: Dtype, layout: LayoutBuf, buffer: Buffer) -> Result<Array> {
        buffer.check(dtype, &layout)?;
        Ok(Array { dtype, layout: Box::new(layout), buffer })
    }

    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    pub fn with_layout(&self, layout: LayoutBuf) -> Result<Array> {
        Array::new(self.dtype, layout, self.buffer.clone())
    }

    /// The elements, for as long as `claim` on this array's memory lasts.
    pub fn view<'a>(&'a self, claim: &'a Claim) -> View<'a> {
        assert!(Arc::ptr_eq(claim.memory(), self.buffer.memory()));
        let base = self.buffer.address() as *mut u8;
        // SAFETY: the array has passed the gate, and the claim keeps its bytes.
        unsafe { View::of_layout(base, self.dtype, &self.layout, self.buffer.writable) }
            .in_memory(claim.memory())
    }

    /// The same bits as another dtype. Narrowing appends an axis; widening consumes the last one.
    pub fn bitcast(&self, to: Dtype) -> Result<Array> {
        let (from, layout) = (self.dtype, self.layout());
        let ratio = (from.bits().max(to.bits()) / from.bits().min(to.bits())) as i64;
        if from.bits() >= to.bits() {
            let axes = layout.axes().map(|(extent, stride)| (extent, stride * ratio));
            let parts = (ratio > 1).then_some((ratio, 1));
            let narrowed = LayoutBuf::of_axes(layout.offset() * ratio, axes.chain(parts))?;
            return Array::new(to, narrowed, self.buffer.clone());
        }
        require!(
            layout.shape().last() == Some(&ratio),
            "{from} to {to} needs a last axis of extent {ratio}, but the shape is {}",
            Shape(layout.shape())
        );
        let outer = layout.axes().take(layout.rank() - 1);
        let skipped_bits = layout.offset() % ratio * from.bits() as i64;
        let is_whole = layout.numel() == 0
            || (layout.strides().last() == Some(&1)
                && skipped_bits % 8 == 0
                && outer.clone().all(|(_, stride)| stride % ratio == 0));
        if !is_whole {
            return Err(invalid!("{from} with {layout} does not lie in whole {to}: copy it first"));
        }
        let axes = outer.map(|(extent, stride)| (extent, stride / ratio));
        let buffer =
            self.buffer.view(skipped_bits / 8, self.buffer.len as i64 - skipped_bits / 8)?;
        Array::new(to, LayoutBuf::of_axes(layout.offset() / ratio, axes)?, buffer)
    }
}
