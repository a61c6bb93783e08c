//! Idle blocks of memory, kept by size for reuse. The host has one such cache, and so has each GPU.

use crate::process::Lock;
use std::collections::{BTreeMap, VecDeque};

/// The size of the block that serves a request. There are sixteen sizes to each power of two, so
/// that blocks are reused, and at most 6% is wasted. `least` is a power of two.
#[inline]
pub fn size_class(len: usize, least: usize) -> Option<usize> {
    len.max(1).checked_next_multiple_of(((1 << len.max(1).ilog2()) / 16).max(least))
}

pub struct Cache<B>(Lock<Shelves<B>>);

struct Shelves<B> {
    /// Each block with its place in the order of arrival, the oldest first.
    by_size: BTreeMap<usize, VecDeque<(u64, B)>>,
    bytes: usize,
    arrivals: u64,
    /// `arrivals` at the last call of `take_stale`.
    stale_before: u64,
}

impl<B> Shelves<B> {
    /// Takes blocks, the oldest first, while `wanted` says so of one's arrival and the idle bytes.
    fn take_oldest_while(&mut self, wanted: impl Fn(u64, usize) -> bool) -> Vec<B> {
        let mut taken = Vec::new();
        self.by_size.retain(|_, shelf| !shelf.is_empty());
        while let Some((arrival, size)) = self.oldest()
            && wanted(arrival, self.bytes)
        {
            taken.extend(self.by_size.get_mut(&size).and_then(VecDeque::pop_front).map(|it| it.1));
            self.bytes -= size;
        }
        taken
    }

    fn oldest(&self) -> Option<(u64, usize)> {
        self.by_size.iter().filter_map(|(&size, shelf)| Some((shelf.front()?.0, size))).min()
    }
}

impl<B> Cache<B> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        let by_size = BTreeMap::new();
        Cache(Lock::new(Shelves { by_size, bytes: 0, arrivals: 0, stale_before: 0 }))
    }

    /// The block of this size that came last, which is the likeliest to be in a processor's cache.
    pub fn take(&self, size: usize) -> Option<B> {
        let mut shelves = self.0.lock();
        let (_, block) = shelves.by_size.get_mut(&size)?.pop_back()?;
        shelves.bytes -= size;
        Some(block)
    }

    /// Returns how many bytes are now idle.
    pub fn put(&self, size: usize, block: B) -> usize {
        let shelves = &mut *self.0.lock();
        shelves.by_size.entry(size).or_default().push_back((shelves.arrivals, block));
        shelves.arrivals += 1;
        shelves.bytes += size;
        shelves.bytes
    }

    pub fn idle_bytes(&self) -> usize {
        self.0.lock().bytes
    }

    /// Takes the oldest blocks, until at most so many bytes are idle.
    pub fn take_beyond(&self, most: usize) -> Vec<B> {
        self.0.lock().take_oldest_while(|_, idle| idle > most)
    }

    /// Takes the blocks that have been idle since the last call.
    pub fn take_stale(&self) -> Vec<B> {
        let shelves = &mut *self.0.lock();
        let before = std::mem::replace(&mut shelves.stale_before, shelves.arrivals);
        shelves.take_oldest_while(|arrival, _| arrival < before)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_is_reused_and_the_oldest_given_up() {
        let cache = Cache::new();
        for (size, name) in [(10, 'a'), (20, 'b'), (10, 'c'), (10, 'd')] {
            cache.put(size, name);
        }
        assert_eq!((cache.take(10), cache.take(30)), (Some('d'), None));
        assert_eq!(cache.take_stale(), []);
        assert_eq!(cache.put(20, 'e'), 60);
        assert_eq!(cache.take_beyond(50), ['a']);
        assert_eq!(cache.take_stale(), ['b', 'c']);
        assert_eq!((cache.take_stale(), cache.idle_bytes()), (vec!['e'], 0));
    }

    #[test]
    fn a_size_wastes_little_and_is_its_own_class() {
        for len in (0..40).flat_map(|shift| [4096 << shift, (4097 << shift) + 1, 8191 << shift]) {
            let size = size_class(len, 256).unwrap();
            assert!((len..=len + len / 16).contains(&size));
            assert_eq!(size_class(size, 256), Some(size));
        }
        assert_eq!(size_class(usize::MAX, 256), None);
    }
}
