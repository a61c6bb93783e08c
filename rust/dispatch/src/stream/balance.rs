//! Whether a pass is held up by its work or by its transfers.
//!
//! With few cores, a fetch and a write-back that run at once take the core of the work. That pays
//! only if the work would otherwise mostly wait for them.

use crate::background::Haste;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(super) struct Balance {
    last_arrival: Option<Instant>,
    /// Sums over the chunks so far, in which the later ones count most.
    worked: Duration,
    waited: Duration,
}

impl Balance {
    pub(super) fn haste(&self) -> Haste {
        if self.waited < 2 * self.worked { Haste::OnSpareCores } else { Haste::AtOnce }
    }

    /// The work on one chunk ended at `start`, and the next one arrived at `end`.
    pub(super) fn record_wait(&mut self, start: Instant, end: Instant) {
        if let Some(arrival) = self.last_arrival.replace(end) {
            self.worked = self.worked * 7 / 8 + (start - arrival);
            self.waited = self.waited * 7 / 8 + (end - start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_lasting_change_and_not_one_slow_chunk() {
        let (mut balance, mut now) = (Balance::default(), Instant::now());
        let mut is_at_once_after = |chunks: usize, work: u64, wait: u64| {
            for _ in 0..chunks {
                let start = now + Duration::from_millis(work);
                now = start + Duration::from_millis(wait);
                balance.record_wait(start, now);
            }
            balance.haste() == Haste::AtOnce
        };
        assert!(!is_at_once_after(20, 10, 1));
        assert!(!is_at_once_after(1, 10, 50));
        assert!(is_at_once_after(20, 10, 50));
        assert!(!is_at_once_after(20, 10, 1));
    }
}
