//! One pass: its buffers, and the transfers that fill and empty them.

use super::barrier::Barrier;
use super::plan::{Plan, row_elements};
use crate::background::transfer_async;
use crate::transfer::transfer;
use nx_array_core::{Answer, Error, LayoutBuf, Result, View, moves};
use nx_array_memory::door::{Reach, slots};
use nx_array_memory::host::DEFAULT_ALIGNMENT;
use nx_array_memory::ledger::{GpuWait, LEDGER, Span};
use nx_array_memory::{Arena, Array, Buffer, Claim, Door, Family};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

const BUFFERS: i64 = 3;
/// How long a pass that was cut short waits for its transfers. They may be behind work that its
/// caller will end only afterwards; if so, they stay pending.
const GRACE: Duration = Duration::from_secs(2);

/// What a pass does with its source.
pub enum Kind {
    Iter,
    Update,
    MapInto(Array),
}

/// A pass that has been checked, and has no buffers yet.
pub(super) struct Request {
    /// The first is fetched. The last is written back, if there is a `written` span.
    arrays: Vec<Array>,
    spans: Vec<Span>,
    written: Option<Span>,
    plan: Plan,
    _claims: Vec<Claim>,
}

impl Request {
    pub(super) fn new(src: Array, kind: Kind, chunk_bytes: i64, team: i64) -> Result<Request> {
        let (arrays, is_written) = match kind {
            Kind::Iter => (vec![src], false),
            Kind::Update => (vec![src], true),
            Kind::MapInto(dst) => (vec![src, dst], true),
        };
        let plan = Plan::new(&arrays.iter().collect::<Vec<_>>(), chunk_bytes, team)?;
        let mut slots = slots::<2>();
        let mut door = Door::new(&mut slots);
        if is_written {
            door.push(&arrays[arrays.len() - 1], true);
        }
        door.push(&arrays[0], false);
        door.admit_or_refuse(Reach::AnyDevice)?;
        if arrays.len() == 2 && door.operands()[1].alias != 0 {
            let message = "the source is the destination. Use Stream.update.";
            return Err(Error::refusal(Answer::Overlapping, message));
        }
        let (spans, _claims) = (door.spans()?, door.claims()?);
        drop(door);
        Ok(Request { arrays, written: is_written.then(|| spans[0]), spans, plan, _claims })
    }

    /// What to wait for before the pass starts.
    pub(super) fn spans(&self) -> &[Span] {
        &self.spans
    }

    fn buffers(&self) -> usize {
        self.plan.chunks().min(BUFFERS) as usize
    }

    fn buffer_bytes(&self, array: &Array) -> usize {
        let elements = self.plan.chunk_rows * row_elements(array);
        array.dtype().bytes(elements).next_multiple_of(DEFAULT_ALIGNMENT)
    }

    pub(super) fn arena_bytes(&self) -> usize {
        self.arrays.iter().map(|array| self.buffers() * self.buffer_bytes(array)).sum()
    }

    /// `block` is a fresh allocation of [`Request::arena_bytes`].
    pub(super) fn start(self, block: Buffer) -> Result<Pass> {
        let (whole, arena) = (block.span(true), Arena::new(block)?);
        let ring = |array: &Array| {
            let take = |_| arena.take(self.buffer_bytes(array), DEFAULT_ALIGNMENT);
            (0..self.buffers()).map(take).collect::<Result<_, _>>().expect("the block holds them")
        };
        let (rings, barrier) =
            (self.arrays.iter().map(ring).collect(), Barrier::new(self.plan.members));
        Ok(Pass { request: self, rings, whole, barrier, _arena: arena })
    }
}

pub struct Pass {
    request: Request,
    /// The buffers of each array.
    rings: Vec<Vec<Buffer>>,
    /// Of all the buffers.
    whole: Span,
    pub(super) barrier: Barrier,
    _arena: Arena,
}

/// One member's rows of one chunk.
pub(super) struct Share {
    pub first: i64,
    pub src: Array,
    /// `src` again, unless the pass has two arrays.
    pub dst: Array,
    pub lease: Lease,
}

/// A share's arrays die when this is dropped.
pub(super) struct Lease(Arc<Family>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.end();
    }
}

/// An array like `array`, but with only as many rows as `rows`, and contiguous in `buffer`.
fn like(array: &Array, rows: &Range<i64>, buffer: Buffer) -> Result<Array> {
    let mut shape = array.layout().shape().to_vec();
    if let Some(count) = shape.first_mut() {
        *count = rows.end - rows.start;
    }
    Array::new(array.dtype(), LayoutBuf::contiguous(&shape)?, buffer)
}

/// Zeroes the unused bits of a share's last byte, which would show an earlier chunk's.
fn without_stale_padding(share: Array) -> Result<Array> {
    let (dtype, numel) = (share.dtype(), share.layout().numel());
    let spare = (share.buffer().size() * 8 / dtype.bits()) as i64 - numel;
    if spare > 0 {
        let padding = share.with_layout(LayoutBuf::new(numel, &[spare], &[1])?)?;
        let zeros = LayoutBuf::contiguous(&[spare])?;
        padding.with_view(|dst| transfer(dst, View::of_bytes(&[0], dtype, &zeros)))?;
    }
    Ok(share)
}

impl Pass {
    pub(super) fn members(&self) -> i64 {
        self.request.plan.members
    }

    pub(super) fn chunks(&self) -> i64 {
        self.request.plan.chunks()
    }

    fn buffer(&self, side: usize, chunk: i64) -> &Buffer {
        &self.rings[side][(chunk % BUFFERS) as usize]
    }

    /// The two ends of a chunk's transfer: its rows in the array, and the same rows in its buffer.
    fn ends(&self, side: usize, chunk: i64) -> Result<(Array, Array)> {
        let (array, rows) = (&self.request.arrays[side], self.request.plan.chunk(chunk));
        let range = moves::Range { start: rows.start, count: rows.end - rows.start, step: 1 };
        let at_home = match array.layout().rank() {
            0 => array.clone(),
            _ => array.with_layout(array.layout().narrow(0, range)?)?,
        };
        Ok((at_home, like(array, &rows, self.buffer(side, chunk).clone())?))
    }

    /// Starts the transfers that are due once every chunk before `chunk` is done with. The result
    /// is what to wait for before working on `chunk`, or, after the last, before returning.
    pub(super) fn rotate(&self, chunk: i64) -> Result<Vec<Span>> {
        self.start_transfers(chunk).map_err(|error| match error {
            Error::Refused(refusal) if chunk > 0 && self.request.written.is_some() => {
                let (answer, message) = *refusal;
                Error::refusal(answer, message + " Earlier chunks may have been written back.")
            }
            other => other,
        })
    }

    fn start_transfers(&self, chunk: i64) -> Result<Vec<Span>> {
        let Request { arrays, written, .. } = &self.request;
        // The fetch goes first, since it is the one that the team will wait for next.
        let unfetched = if chunk == 0 { 0 } else { chunk + 1 };
        for due in unfetched..(chunk + 2).min(self.chunks()) {
            let (at_home, buffered) = self.ends(0, due)?;
            transfer_async(buffered, at_home)?;
        }
        if let Some(written) = written.filter(|_| chunk > 0) {
            LEDGER.check_not_lost(&[written])?;
            let (at_home, buffered) = self.ends(arrays.len() - 1, chunk - 1)?;
            transfer_async(at_home, buffered)?;
        }
        Ok(if chunk < self.chunks() {
            (0..arrays.len()).map(|side| self.buffer(side, chunk).span(true)).collect()
        } else {
            written.iter().map(|&span| Span { written: false, ..span }).collect()
        })
    }

    /// `None` if the member has no row of this chunk.
    pub(super) fn share(&self, chunk: i64, member: i64) -> Result<Option<Share>> {
        let Request { arrays, plan, .. } = &self.request;
        let rows = plan.share(chunk, member);
        if rows.is_empty() {
            return Ok(None);
        }
        let lease = Lease(Family::new("the call on its chunk has returned"));
        let lend = |side: usize| {
            let array = &arrays[side];
            let bytes = |rows: i64| array.dtype().bytes(rows * row_elements(array));
            let (first, len) =
                (bytes(rows.start - plan.chunk(chunk).start), bytes(rows.end - rows.start));
            let memory = self.buffer(side, chunk).claim()?.pin().part(first, len, Some(&lease.0));
            like(array, &rows, Buffer::whole(memory, true)).and_then(without_stale_padding)
        };
        let src = lend(0)?;
        let dst = if arrays.len() == 2 { lend(1)? } else { src.clone() };
        Ok(Some(Share { first: rows.start, src, dst, lease }))
    }

    /// Dismisses the team, and lets the transfers in flight end.
    pub(super) fn end(&self) {
        self.barrier.break_up();
        // A loss here is of a chunk that nobody will see.
        let _ = LEDGER.wait(&[self.whole], GpuWait::Skip).advance(GRACE);
    }
}
