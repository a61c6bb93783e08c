//! Driving the major collector in short slices.
//!
//! A whole collection at once would stop every domain for as long as it takes to mark the heap.

use crate::caller::Caller;
use std::time::Duration;

/// As many cycles as it takes to finalise all that was unreachable.
const CYCLES: i64 = 3;
/// How much of the heap one slice covers, and about how long that takes.
const SLICE_BYTES: f64 = 1e6;
const SLICE_TIME: Duration = Duration::from_millis(1);

/// Makes the collector owe so many cycles, but no more than other domains can do in one slice: they
/// would stall until it was paid. If that is too little, garbage reaches its limit.
pub(crate) fn hasten(caller: &mut impl Caller, cycles: f64) {
    let heap = caller.heap();
    caller.hasten_major(cycles.min(SLICE_BYTES / (heap.bytes - heap.own_bytes).max(1) as f64));
}

/// The cycles that finalise all that is now unreachable.
pub(crate) struct FullCollection {
    /// The count of cycles at which it is over.
    last_cycle: i64,
    /// The cycle under way, and how much of one has been asked for since it began.
    asked: (i64, f64),
}

impl FullCollection {
    pub(crate) fn begin(caller: &mut impl Caller) -> FullCollection {
        let cycles = caller.heap().cycles;
        FullCollection { last_cycle: cycles + CYCLES, asked: (cycles, 0.0) }
    }

    /// Does one slice. `false` if none was left.
    pub(crate) fn advance(&mut self, caller: &mut impl Caller) -> bool {
        let heap = caller.heap();
        if heap.cycles >= self.last_cycle {
            return false;
        }
        let slice = (SLICE_BYTES / heap.bytes as f64).min(1.0);
        self.asked =
            (heap.cycles, slice + if self.asked.0 == heap.cycles { self.asked.1 } else { 0.0 });
        caller.hasten_major(slice);
        caller.collect_young();
        // Each domain collects its own part of the heap. Give the others the time for theirs and as
        // much again for their own work, and more if the cycle is overdue: they have fallen behind.
        let others = 1.0 - (heap.own_bytes as f64 / heap.bytes as f64).min(1.0);
        let rest = SLICE_TIME.mul_f64(others * self.asked.1.clamp(2.0, 16.0));
        caller.released(|| std::thread::sleep(rest));
        true
    }
}

/// Collects until `is_enough` says so, and then it is `true`, or until there is no more to find.
pub(crate) fn collect_gradually(caller: &mut impl Caller, is_enough: impl Fn() -> bool) -> bool {
    let mut collection = FullCollection::begin(caller);
    while !is_enough() && collection.advance(caller) {
        caller.reap();
    }
    is_enough()
}
