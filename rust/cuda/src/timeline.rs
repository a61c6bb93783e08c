//! The GPU's pending work, by byte span.
//!
//! Each of the latest launches has an event, and a list of the bytes that it touches. The stream
//! runs them in order, so the oldest event also stands for every launch that has been forgotten.

use crate::Gpu;
use crate::driver::{EVENT_DISABLE_TIMING, Handle};
use nx_array_core::ledger::Span;
use nx_array_core::{Result, View};
use std::collections::VecDeque;

const REMEMBERED: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub start: u64,
    pub end: u64,
    pub written: bool,
}

impl Touch {
    pub(crate) fn of(view: &View) -> Touch {
        let reaches = || {
            view.shape().iter().zip(view.strides()).map(|(extent, stride)| (extent - 1) * stride)
        };
        let (first, last) =
            (reaches().filter(|r| *r < 0).sum::<i64>(), reaches().filter(|r| *r > 0).sum::<i64>());
        let (base, dtype, written) = (view.base() as u64, view.dtype(), view.is_writable());
        if view.numel() == 0 {
            return Touch { start: 0, end: 0, written };
        }
        let start = base + (view.offset() + first) as u64 * dtype.bits() as u64 / 8;
        Touch { start, end: base + dtype.bytes(view.offset() + last + 1) as u64, written }
    }

    fn conflicts_with(&self, other: &Touch) -> bool {
        (self.written || other.written) && self.start.max(other.start) < self.end.min(other.end)
    }
}

impl From<&Span> for Touch {
    fn from(span: &Span) -> Touch {
        Touch { start: span.start, end: span.end, written: span.written }
    }
}

/// Oldest first.
pub(crate) type Timeline = VecDeque<(Handle, Vec<Touch>)>;

impl Gpu {
    /// Runs `enqueue`, which puts work on the default stream, and records what that touches.
    pub(crate) fn in_order(
        &self,
        touches: impl IntoIterator<Item = Touch>,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut timeline = self.timeline.lock();
        if timeline.len() < REMEMBERED {
            let mut event = 0;
            // SAFETY: it writes one handle.
            self.call(|driver| unsafe {
                (driver.cuEventCreate)(&mut event, EVENT_DISABLE_TIMING)
            })?;
            timeline.push_front((event, Vec::new()));
        }
        timeline.rotate_left(1);
        let (event, recorded) = timeline.back_mut().expect("not empty");
        recorded.clear();
        recorded.extend(touches);
        let enqueued = enqueue();
        // SAFETY: the event is never destroyed.
        enqueued.and(self.call(|driver| unsafe { (driver.cuEventRecord)(*event, 0) }))
    }

    /// Calls `wait` on the event that a use of these bytes must follow, if there is one.
    pub(crate) fn after<T>(
        &self,
        touch: Touch,
        wait: impl FnOnce(Handle) -> Result<T>,
    ) -> Result<Option<T>> {
        let timeline = self.timeline.lock();
        let conflict = timeline
            .iter()
            .rfind(|(_, touches)| touches.iter().any(|other| touch.conflicts_with(other)));
        conflict
            .or(timeline.front().filter(|_| timeline.len() == REMEMBERED))
            .map(|(event, _)| wait(*event))
            .transpose()
    }

    pub fn is_pending(&self, span: &Span) -> Result<bool> {
        let has_ended = |event| {
            // SAFETY: the event is never destroyed.
            self.driver.has_ended(self.status(|driver| unsafe { (driver.cuEventQuery)(event) }))
        };
        Ok(self.after(span.into(), has_ended)? == Some(false))
    }
}
