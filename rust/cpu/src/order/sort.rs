//! Sorting the elements themselves.

use super::keys::{Key, map_keys, sort_rows, with_key};
use super::tiles::{INPUT, OUTPUT, TILE, Tiles};
use crate::fill;
use crate::indexing::Selection;
use crate::owned::Owned;
use nx_array_core::{Dtype, Result, View};
use nx_array_loops::Context;
use nx_array_loops::cut::Piece;
use nx_array_ops::order::Order;

/// `dst` has the shape and the dtype of `src`, which is not empty, and may be `src`.
pub fn sort(context: &Context, order: Order, axis: usize, dst: View, src: View) -> Result<()> {
    assert!(dst.shape() == src.shape() && [dst.dtype(), src.dtype()] == [order.dtype; 2]);
    let tiles = Tiles::new(axis, dst.as_bits(), src, 1);
    tiles.each(context, &|context, tile| match order.dtype {
        Dtype::Bit if tiles.len > TILE => by_counting_bits(context, order, &tiles, tile),
        dtype => with_key!(dtype, tiles.len, K => by_ranks::<K>(context, order, &tiles, tile)),
    })
}

fn by_ranks<K: Key>(context: &Context, order: Order, tiles: &Tiles, tile: &Piece) -> Result<()> {
    let (len, mut keys) = (tiles.len, Owned::<K>::zeros(tile.len * tiles.len)?);
    tiles.load(context, tile, 0..len, &mut keys)?;
    let is_lost = move |&code: &K| order.code(order.rank(code)) != code;
    let shared = order.shared::<K>().filter(|_| {
        let codes = &keys[..];
        context.level.run_wide(
            #[inline(always)]
            move || codes.iter().fold(false, |any, code| any | is_lost(code)),
        )
    });
    let mut codes = Owned::<K>::zeros(shared.map_or(0, |_| keys.len()))?;
    shared.inspect(|_| codes.copy_from_slice(&keys));
    map_keys(context, &mut keys, move |code| order.rank(code))?;
    sort_rows(context, &mut keys, len)?;
    map_keys(context, &mut keys, move |rank| order.code(rank))?;
    // Zeros and NaNs get their own codes back, in the order in which they came.
    for (sorted, codes) in keys.chunks_mut(len).zip(codes.chunks(len)) {
        for rank in shared.into_iter().flatten() {
            let first = sorted.partition_point(|&code| order.rank(code) < rank);
            if sorted.get(first).is_some_and(|&code| order.rank(code) == rank) {
                let own = codes.iter().filter(|&&code| order.rank(code) == rank);
                own.zip(&mut sorted[first..]).for_each(|(&code, slot)| *slot = code);
            }
        }
    }
    tiles.store(context, tile, &keys)
}

/// Keys would take eight times the room of the rows.
fn by_counting_bits(context: &Context, order: Order, tiles: &Tiles, tile: &Piece) -> Result<()> {
    let (len, leading) = (tiles.len as i64, u128::from(order.is_descending));
    tiles.with_view((INPUT, tile), 0..tiles.len, |src| {
        tiles.with_view((OUTPUT, tile), 0..tiles.len, |dst| {
            (0..tile.len as i64).try_for_each(|k| {
                let ones = with_row(src, 0, k, &|row| Selection::of(context, row))?.count();
                let edge = if order.is_descending { ones } else { len - ones };
                with_row(dst, 0, k, &|row| {
                    let last = row.shape().len() - 1;
                    row.with_part(last, 0..edge, |part| fill(context, part, leading))?;
                    row.with_part(last, edge..len, |part| fill(context, part, 1 - leading))
                })
            })
        })
    })
}

/// Calls `f` on row `k`, counting along the axes from `axis` to the last but one.
fn with_row<R>(rows: View, axis: usize, k: i64, f: &dyn Fn(View) -> R) -> R {
    let extent = rows.shape()[axis];
    match axis + 1 == rows.shape().len() {
        true => f(rows),
        false => rows.with_part(axis, k % extent..k % extent + 1, |it| {
            with_row(it, axis + 1, k / extent, f)
        }),
    }
}
