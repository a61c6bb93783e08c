//! Idle blocks of memory, kept by size for reuse. The host has one such cache, and so has each GPU.

use crate::sync::{Lock, forks};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

/// Fewer idle bytes than this are not worth a thread to free them.
const WORTH_WATCHING: usize = 1 << 20;

/// The size of the block that serves a request. There are sixteen sizes to each power of two, so
/// that blocks are reused, and at most 6% is wasted. `least` is a power of two.
#[inline]
pub fn size_class(len: usize, least: usize) -> Option<usize> {
    len.max(1).checked_next_multiple_of(((1 << len.max(1).ilog2()) / 16).max(least))
}

/// Which blocks are alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shelf {
    pub size: usize,
    /// Any number that stands for the thread that used the block, in whose core's cache it may be.
    pub user: usize,
}

pub struct Cache<B> {
    shelves: Lock<Shelves<B>>,
    /// Held while blocks are being freed, so that `free_all` returns only once they are back.
    freeing: Lock<()>,
}

struct Shelves<B> {
    /// Each block with its place in the order of arrival, the oldest first.
    blocks: BTreeMap<Shelf, VecDeque<(u64, B)>>,
    bytes: usize,
    arrivals: u64,
    /// `arrivals` at the last call of `free_stale`.
    stale_before: u64,
    /// The process that is calling `free_stale` now and then, by its count of forks.
    watched_by: Option<u64>,
}

impl<B> Shelves<B> {
    /// Takes blocks, the oldest first, while `wanted` says so of one's arrival and the idle bytes.
    fn take_oldest_while(&mut self, wanted: impl Fn(u64, usize) -> bool) -> Vec<B> {
        let mut taken = Vec::new();
        self.blocks.retain(|_, blocks| !blocks.is_empty());
        let fronts = self.blocks.iter().map(|(&shelf, blocks)| Reverse((blocks[0].0, shelf)));
        let mut fronts: BinaryHeap<_> = fronts.collect();
        while let Some(Reverse((arrival, shelf))) = fronts.pop()
            && wanted(arrival, self.bytes)
        {
            let blocks = self.blocks.entry(shelf).or_default();
            taken.extend(blocks.pop_front().map(|(_, block)| block));
            fronts.extend(blocks.front().map(|next| Reverse((next.0, shelf))));
            self.bytes -= shelf.size;
        }
        taken
    }
}

impl<B> Cache<B> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        let blocks = BTreeMap::new();
        let shelves = Shelves { blocks, bytes: 0, arrivals: 0, stale_before: 0, watched_by: None };
        Cache { shelves: Lock::new(shelves), freeing: Lock::new(()) }
    }

    /// The warmest block of that size: the last that the user gave back, or else another user's.
    pub fn take(&self, wanted: Shelf) -> Option<B> {
        let Shelves { blocks, bytes, .. } = &mut *self.shelves.lock();
        let any_user = Shelf { user: 0, ..wanted }..=Shelf { user: usize::MAX, ..wanted };
        let (_, block) = (blocks.get_mut(&wanted).and_then(VecDeque::pop_back))
            .or_else(|| blocks.range_mut(any_user).find_map(|(_, blocks)| blocks.pop_back()))?;
        *bytes -= wanted.size;
        Some(block)
    }

    /// `true` if the caller must now see that [`Cache::free_stale`] is called from time to time.
    #[must_use]
    pub fn put(&self, shelf: Shelf, block: B) -> bool {
        let shelves = &mut *self.shelves.lock();
        shelves.blocks.entry(shelf).or_default().push_back((shelves.arrivals, block));
        shelves.arrivals += 1;
        shelves.bytes += shelf.size;
        shelves.bytes >= WORTH_WATCHING && shelves.watched_by.replace(forks()) != Some(forks())
    }

    /// Takes the oldest blocks, until at most so many bytes are idle.
    pub fn take_beyond(&self, most: usize) -> Vec<B> {
        let mut shelves = self.shelves.lock();
        match shelves.bytes > most {
            true => shelves.take_oldest_while(|_, idle| idle > most),
            false => Vec::new(),
        }
    }

    pub fn free_all<T>(&self, free: impl FnOnce(Vec<B>) -> T) -> T {
        let _freeing = self.freeing.lock();
        free(self.take_beyond(0))
    }

    /// Frees the blocks that have been idle since the last call. `true` if it must be called again.
    pub fn free_stale(&self, free: impl FnOnce(Vec<B>)) -> bool {
        let _freeing = self.freeing.lock();
        free({
            let shelves = &mut *self.shelves.lock();
            let before = std::mem::replace(&mut shelves.stale_before, shelves.arrivals);
            shelves.take_oldest_while(|arrival, _| arrival < before)
        });
        let shelves = &mut *self.shelves.lock();
        shelves.watched_by.take_if(|_| shelves.bytes == 0).is_none()
    }
}
