//! The first few positions of many short rows' sorts.
//!
//! Each lane of a register has a row of its own. It keeps that row's best ranks so far in order,
//! and inserts the next with no branch.

use super::keys::{Key, map_keys};
use super::tiles::Tiles;
use crate::owned::Owned;
use nx_array_core::Result;
use nx_array_loops::Context;
use nx_array_loops::cut::Piece;
use nx_array_loops::simd::one_round_at_a_time;
use nx_array_ops::order::Order;

pub(super) const LANES: usize = 16;
const MOST_KEPT: usize = 16;
/// The most elements of a row, times the positions that are wanted. The time grows with that
/// product, and a sort's does not.
const MOST_STEPS: i64 = 4096;

/// Whether it is the fastest way to keep so many positions of each row.
pub(super) fn suits(rows: i64, len: i64, kept: i64) -> bool {
    kept <= MOST_KEPT as i64 && len * kept.max(2) <= MOST_STEPS && rows >= LANES as i64 / 4
}

/// `K` holds every position.
pub(super) fn of_tile<K: Key>(
    context: &Context,
    order: Order,
    tiles: &Tiles,
    tile: &Piece,
) -> Result<()> {
    let (kept, pitch) = (tiles.kept(), tile.len.next_multiple_of(LANES));
    let mut ranks = Owned::<K>::zeros(pitch * tiles.len)?;
    let mut positions = Owned::<K>::zeros(pitch * kept)?;
    tiles.load_crosswise(context, tile, &mut ranks)?;
    map_keys(context, &mut ranks, move |code| order.rank(code))?;
    let (columns, results) = (ranks.as_chunks::<LANES>().0, positions.as_chunks_mut::<LANES>().0);
    context.level.run_wide(
        #[inline(always)]
        move || {
            let groups = pitch / LANES;
            for group in 0..groups {
                let mut best =
                    [Slot { ranks: columns[group], positions: [K::of(0); LANES] }; MOST_KEPT];
                for position in 1..tiles.len {
                    let ranks = columns[position * groups + group];
                    let new = Slot { ranks, positions: [K::of(position as i64); LANES] };
                    insert(&mut best[..kept], position, new);
                }
                for (place, slot) in best[..kept].iter().enumerate() {
                    results[place * groups + group] = slot.positions;
                }
            }
        },
    );
    tiles.store_crosswise(context, tile, &positions)
}

/// An element of each of several rows.
#[derive(Clone, Copy)]
struct Slot<K> {
    ranks: [K; LANES],
    positions: [K; LANES],
}

/// In each lane, the element that a stable sort would put first, and the other. `late` comes later
/// in its row than `early` does.
#[inline(always)]
fn in_order<K: Key>(early: &Slot<K>, late: &Slot<K>) -> [Slot<K>; 2] {
    let (mut first, mut second) = (*early, *late);
    for i in 0..LANES {
        let (own, other, swaps) = (early.ranks[i], late.ranks[i], late.ranks[i] < early.ranks[i]);
        (first.ranks[i], second.ranks[i]) = (own.min(other), own.max(other));
        first.positions[i] = K::select(swaps, late.positions[i], early.positions[i]);
        second.positions[i] = K::select(swaps, early.positions[i], late.positions[i]);
    }
    [first, second]
}

/// So many elements came before the new one. It rises from the end, as in an insertion sort.
#[inline(always)]
fn insert<K: Key>(best: &mut [Slot<K>], before: usize, mut new: Slot<K>) {
    for place in (0..before.min(best.len())).rev() {
        one_round_at_a_time();
        let [first, second] = in_order(&best[place], &new);
        if let Some(slot) = best.get_mut(place + 1) {
            *slot = second;
        }
        new = first;
    }
    best[0] = new;
}
