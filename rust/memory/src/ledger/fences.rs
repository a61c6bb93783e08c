//! A GPU's pending kernels.
//!
//! The latest are listed with the bytes that they touch. A GPU runs them in order, so one fence
//! stands for all the earlier kernels, whatever those touched.

use super::span::Span;
use nx_array_core::axes::reach;
use nx_array_core::{Result, View};
use std::collections::VecDeque;
use std::time::Duration;

const REMEMBERED: usize = 256;

/// A point in a GPU's work. Later points are greater, and the default is before any work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence(pub u64);

/// What the ledger needs of a device.
pub trait Timeline: Sync {
    /// The device's name, for messages.
    fn name(&self) -> &str;

    /// Whether the device has passed the fence, after waiting at most `patience`. Once the device
    /// has failed, this is an error for every fence.
    fn has_passed(&self, fence: Fence, patience: Duration) -> Result<bool>;
}

/// A kernel's use of a GPU's addresses from `start` up to `end`.
#[derive(Clone, Copy)]
pub struct Touch {
    pub start: u64,
    pub end: u64,
    pub written: bool,
}

impl Touch {
    pub fn of(view: &View) -> Touch {
        let (base, dtype, written) = (view.base() as u64, view.dtype(), view.is_writable());
        if view.numel() == 0 {
            return Touch { start: 0, end: 0, written };
        }
        let axes = view.shape().iter().copied().zip(view.strides().iter().copied());
        let (below, above) = reach(axes);
        let bytes = dtype.byte_range(view.offset() - below..view.offset() + above + 1);
        Touch { start: base + bytes.start, end: base + bytes.end, written }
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

pub(super) struct Kernels {
    pub timeline: &'static dyn Timeline,
    /// Oldest first.
    latest: VecDeque<(Fence, Vec<Touch>)>,
    /// The fence of the newest kernel that has dropped off the list.
    forgotten: Fence,
}

impl Kernels {
    pub(super) fn new(timeline: &'static dyn Timeline) -> Kernels {
        Kernels { timeline, latest: VecDeque::new(), forgotten: Fence::default() }
    }

    /// `fence` is later than all that were recorded before.
    pub(super) fn record(&mut self, fence: Fence, touches: &[Touch]) {
        let mut listed = Vec::new();
        if self.latest.len() == REMEMBERED {
            (self.forgotten, listed) = self.latest.pop_front().expect("it is full");
            listed.clear();
        }
        listed.extend_from_slice(touches);
        self.latest.push_back((fence, listed));
    }

    /// The fence that a use of these bytes must follow.
    pub(super) fn fence_before(&self, touch: Touch) -> Fence {
        let conflicts = |touches: &[Touch]| touches.iter().any(|it| touch.conflicts_with(it));
        let last = self.latest.iter().rfind(|(_, touches)| conflicts(touches));
        last.map_or(self.forgotten, |(fence, _)| *fence)
    }
}
