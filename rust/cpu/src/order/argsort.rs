//! Sorting positions by their elements.
//!
//! Each position goes in the low bits of an integer, below as much of its element's rank as fits.
//! Sorting those integers is then a stable sort, but for ranks that differ only in what did not
//! fit.

use super::keys::{Key, map_keys, sort_rows, with_key};
use super::tiles::{TILE, Tiles};
use super::{short_rows, top_k};
use crate::owned::Owned;
use crate::sharing::each_chunk;
use nx_array_core::{Dtype, Result, View};
use nx_array_loops::Context;
use nx_array_loops::cut::Piece;
use nx_array_ops::order::Order;

/// A shorter row is sorted whole, however few of its positions are wanted.
const SHORT: usize = 128;

/// Writes the first positions of each sorted row, as many as `dst` has along the axis. Neither
/// view is empty, and they are apart or the same.
pub fn argsort(context: &Context, order: Order, axis: usize, dst: View, src: View) -> Result<()> {
    assert!(dst.dtype() == Dtype::Int64 && src.dtype() == order.dtype);
    let len = src.shape()[axis];
    if short_rows::suits(src.numel() / len, len, dst.shape()[axis]) {
        let tiles = Tiles::new(axis, dst, src, short_rows::LANES);
        return tiles.each(context, &|context, tile| match order.dtype.bits() {
            ..=32 => short_rows::of_tile::<i32>(context, order, &tiles, tile),
            _ => short_rows::of_tile::<i64>(context, order, &tiles, tile),
        });
    }
    let tiles = Tiles::new(axis, dst, src, 1);
    let wants_few = tiles.len > SHORT
        && 3 * tiles.kept() < 2 * tiles.len
        && tiles.len > (16 * tiles.kept()).min(TILE);
    tiles.each(context, &|context, tile| {
        with_key!(order.dtype, tiles.len, K => match wants_few {
            true => top_k::of_tile::<K>(context, order, &tiles, tile),
            false => of_tile::<K>(context, order, &tiles, tile),
        })
    })
}

fn bits_of(greatest: u64) -> u32 {
    u64::BITS - greatest.leading_zeros()
}

fn of_tile<K: Key>(context: &Context, order: Order, tiles: &Tiles, tile: &Piece) -> Result<()> {
    let mut ranks = Owned::<K>::zeros(tile.len * tiles.len)?;
    tiles.load(context, tile, 0..tiles.len, &mut ranks)?;
    map_keys(context, &mut ranks, move |code| order.rank(code))?;
    let ranks = &ranks[..];
    let (least, greatest) = context.level.run_wide(
        #[inline(always)]
        move || ranks.iter().fold((ranks[0], ranks[0]), |(a, b), &x| (a.min(x), b.max(x))),
    );
    let (least, position_bits) = (least.into(), bits_of(tiles.len as u64 - 1));
    let rank_bits = bits_of(greatest.into().wrapping_sub(least) as u64);
    // With this many bits, few of a short row's floats are alike.
    let enough = rank_bits.min(if size_of::<K>() == 8 { 25 } else { 22 });
    let tagging = Tagging { least, position_bits, rank_bits };
    match position_bits + enough < i32::BITS {
        true => tiles.store(context, tile, &tagging.sort::<K, i32>(context, ranks, tiles.len)?),
        false => tiles.store(context, tile, &tagging.sort::<K, i64>(context, ranks, tiles.len)?),
    }
}

#[derive(Clone, Copy)]
struct Tagging {
    least: i64,
    position_bits: u32,
    /// Of the greatest rank, less the least.
    rank_bits: u32,
}

impl Tagging {
    /// The positions that sort each row of `len` ranks.
    fn sort<K: Key, P: Key>(self, context: &Context, ranks: &[K], len: usize) -> Result<Owned<P>> {
        let Tagging { least, position_bits, rank_bits } = self;
        let dropped = (rank_bits + position_bits).saturating_sub(P::WIDTH as u32 - 1);
        let mut tagged = Owned::<P>::zeros(ranks.len())?;
        each_chunk(context, &mut tagged, |first, tagged| {
            let ranks = &ranks[first..];
            context.level.run_wide(
                #[inline(always)]
                move || {
                    for (slot, &rank) in tagged.iter_mut().zip(ranks) {
                        let high = rank.into().wrapping_sub(least) as u64 >> dropped;
                        *slot = P::of((high << position_bits) as i64);
                    }
                    let (head, rest) = tagged.split_at_mut(tagged.len().min(len - first % len));
                    let rows = rest.chunks_mut(len).map(|row| (0, row));
                    for (first, row) in [(first % len, head)].into_iter().chain(rows) {
                        for (i, slot) in row.iter_mut().enumerate() {
                            *slot = slot.or(P::of((first + i) as i64));
                        }
                    }
                },
            );
        })?;
        sort_rows(context, &mut tagged, len)?;
        let mask = P::of((1 << position_bits) - 1);
        for (row, ranks) in tagged.chunks_mut(len).zip(ranks.chunks(len)).filter(|_| dropped > 0) {
            let whole = |tagged: &P| (ranks[tagged.and(mask).into() as usize], *tagged);
            let runs = row.chunk_by_mut(|a, b| a.xor(*b) <= mask);
            runs.filter(|run| run.len() > 1).for_each(|run| run.sort_unstable_by_key(whole));
        }
        map_keys(context, &mut tagged, move |tagged| tagged.and(mask))?;
        Ok(tagged)
    }
}
