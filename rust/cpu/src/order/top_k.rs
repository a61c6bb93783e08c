//! The first few positions of a long row's sort, in one pass.

use super::keys::{Key, map_keys};
use super::tiles::{TILE, Tiles};
use crate::owned::Owned;
use crate::sharing::share;
use nx_array_core::Result;
use nx_array_core::fallible::try_collect;
use nx_array_loops::cut::Piece;
use nx_array_loops::{Context, Level};
use nx_array_ops::order::Order;

/// So many ranks are compared with the bar at once.
const GROUP: usize = 32;

/// Packed, since there may be half as many again as the positions that are wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed)]
struct Candidate<K: Copy> {
    rank: K,
    position: i64,
}

/// The best `k` of what has been offered, among some that are worse.
struct Best<K: Copy> {
    k: usize,
    candidates: Vec<Candidate<K>>,
    /// A rank that `k` earlier elements have or beat.
    bar: Option<K>,
}

impl<K: Key> Best<K> {
    fn new(k: usize) -> Result<Best<K>> {
        let mut candidates = Vec::new();
        candidates.try_reserve_exact(k + k / 2 + GROUP)?;
        Ok(Best { k, candidates, bar: None })
    }

    fn prune(&mut self) {
        if self.candidates.len() >= self.k {
            self.bar = Some(self.candidates.select_nth_unstable(self.k - 1).1.rank);
            self.candidates.truncate(self.k);
        }
    }

    fn push(&mut self, candidate: Candidate<K>) {
        if self.candidates.len() == self.candidates.capacity() {
            self.prune();
        }
        self.candidates.push(candidate);
    }

    /// The ranks start at position `first`, and come after all those that were offered before.
    fn offer(&mut self, level: Level, first: usize, ranks: &[K]) {
        level.run(
            #[inline(always)]
            move || {
                for (k, group) in ranks.chunks(GROUP).enumerate() {
                    let mut passed = u32::MAX >> (GROUP - group.len());
                    if let (Some(bar), Ok(group)) = (self.bar, <&[K; GROUP]>::try_from(group)) {
                        if !group.iter().fold(false, |any, &rank| any | (rank < bar)) {
                            continue;
                        }
                        passed =
                            (0..GROUP).fold(0, |bits, i| bits | u32::from(group[i] < bar) << i);
                    }
                    while passed != 0 {
                        let i = passed.trailing_zeros() as usize;
                        let position = (first + k * GROUP + i) as i64;
                        self.push(Candidate { rank: group[i], position });
                        passed &= passed - 1;
                    }
                }
            },
        );
    }
}

pub(super) fn of_tile<K: Key>(
    context: &Context,
    order: Order,
    tiles: &Tiles,
    tile: &Piece,
) -> Result<()> {
    let (len, k, alone) = (tiles.len, tiles.kept(), context.alone());
    // Threads take segments of the rows, if those are much longer than what each has to keep.
    let segments = context.tasks_for(tile.len * len * 8).min(len / (256 * k)).max(1);
    let (segment, block) = (len.div_ceil(segments), (TILE / tile.len).max(256).min(len));
    let mut bests = try_collect((0..segments * tile.len).map(|_| None))?;
    share(context, segments, bests.chunks_mut(tile.len).enumerate(), |(number, bests)| {
        let (end, mut ranks) =
            (len.min((number + 1) * segment), Owned::<K>::zeros(tile.len * block)?);
        for best in &mut *bests {
            *best = Some(Best::new(k)?);
        }
        for first in (number * segment..end).step_by(block) {
            let count = block.min(end - first);
            let ranks = &mut ranks[..tile.len * count];
            tiles.load(&alone, tile, first..first + count, ranks)?;
            map_keys(&alone, ranks, move |code| order.rank(code))?;
            for (best, row) in bests.iter_mut().flatten().zip(ranks.chunks(count)) {
                best.offer(context.level, first, row);
            }
        }
        Ok(())
    })?;
    for row in 0..tile.len {
        let mut all = bests[row..].iter_mut().step_by(tile.len).filter_map(Option::take);
        let mut best = all.next().expect("a segment");
        all.flat_map(|other| other.candidates).for_each(|candidate| best.push(candidate));
        best.prune();
        best.candidates.shrink_to_fit();
        best.candidates.sort_unstable();
        bests[row] = Some(best);
    }
    let mut positions = Owned::<i64>::zeros(tile.len * k)?;
    let sorted = bests.into_iter().flatten().flat_map(|best| best.candidates);
    positions.iter_mut().zip(sorted).for_each(|(slot, candidate)| *slot = candidate.position);
    tiles.store(context, tile, &positions)
}
