//! Choosing how a kernel walks its operands.

use super::bundle::MOST_PACKED_BITS;
use super::program::{Vectors, Walk};
use super::tiles::{Tile, tile_pitch};
use crate::hardware::{GROUP, SECTOR_BYTES, SHARED_BYTES, VECTOR_BYTES};
use crate::parameters::{axis_words, needs_wide_positions};
use crate::rounding::parts;
use nx_array_core::axes::{Dim, ordered_axes};
use nx_array_core::{MAX_OPERANDS, View};

/// With a shorter axis, most of a tile's threads would idle.
const SHORTEST_TILED: i64 = 12;

fn bits(operand: &View) -> i64 {
    operand.dtype().bits() as i64
}

/// The element at that position starts a byte.
fn address(operand: &View, position: i64) -> u64 {
    operand.base() as u64 + (position * bits(operand) / 8) as u64
}

/// The longest vectors that every row starts on, if along a row each operand is a run or one
/// element. A packed operand must be a run, and have whole bytes in each vector.
fn vectors_for(operands: &[View], dims: &[Dim], firsts: &[i64]) -> Option<Vectors> {
    let ((row, outer), sides) = (dims.split_last()?, || 0..operands.len());
    let is_plain = |k: usize| match operands[k].dtype().is_packed() {
        true => row.steps[k] == 1 && firsts[k] * bits(&operands[k]) % 8 == 0,
        false => matches!(row.steps[k], 0 | 1),
    };
    sides().all(is_plain).then_some(())?;
    let (narrowest, widest) = (operands.iter().map(bits).min()?, operands.iter().map(bits).max()?);
    let packed = operands.iter().map(bits).filter(|&bits| bits < 8).max();
    let fitting = packed.map_or(8 * VECTOR_BYTES / narrowest, |bits| MOST_PACKED_BITS / bits);
    let least = (8 / narrowest).max(2);
    let most = fitting.min(16 * VECTOR_BYTES / widest).max(least);
    let fits = |&len: &i64| {
        let is_aligned = |k: usize| {
            let bytes = (len * bits(&operands[k]) / 8).min(VECTOR_BYTES);
            address(&operands[k], firsts[k]).is_multiple_of(bytes as u64)
                && outer.iter().all(|dim| dim.steps[k] % len == 0)
        };
        (outer.is_empty() || row.extent % len == 0)
            && sides().all(|k| row.steps[k] == 0 || is_aligned(k))
    };
    let len = (least.ilog2()..=most.ilog2()).rev().map(|k| 1 << k).find(fits)?;
    let constant = sides().map(|k| u32::from(row.steps[k] == 0) << k).sum::<u32>();
    (constant & 1 == 0).then_some(Vectors { len, constant })
}

/// If an input is finest along another axis than the output, chooses a tile to transpose it in, and
/// moves that axis to second last.
fn as_tiles(operands: &[View], dims: &mut [Dim]) -> Option<Tile> {
    let last = dims.len() - 1;
    let is_finer =
        |dim: &Dim, k: usize| (1..dims[last].steps[k].abs()).contains(&dim.steps[k].abs());
    let finest = |k: usize| {
        (0..last)
            .filter(|&axis| is_finer(&dims[axis], k))
            .min_by_key(|&axis| dims[axis].steps[k].abs())
    };
    let rows = (1..operands.len()).find_map(finest)?;
    let shortest = dims[rows].extent.min(dims[last].extent);
    let wanting = || (1..operands.len()).filter(|&k| is_finer(&dims[rows], k));
    let bytes = |tile: Tile, k: usize| {
        (tile.side + tile.margin)
            * tile_pitch(tile.side, operands[k].dtype())
            * operands[k].dtype().width() as i64
    };
    let sector = (SECTOR_BYTES / operands[0].dtype().width() as i64).max(4);
    // Long output rows that start at different places in a sector: see `Tile::margin`.
    let is_skewed =
        dims[last].steps[0] == 1 && dims[last].extent > 256 && dims[rows].steps[0] % sector != 0;
    let large = Tile { side: 64, margin: if is_skewed { sector } else { 0 }, staged: 0 };
    let fits = shortest > 32 && wanting().map(|k| bytes(large, k)).sum::<i64>() <= SHARED_BYTES;
    let (tile, mut room) =
        (if fits { large } else { Tile { side: 32, margin: 0, staged: 0 } }, SHARED_BYTES);
    let fitting = wanting().take_while(|&k| {
        room -= bytes(tile, k);
        room >= 0
    });
    let staged = fitting.fold(0, |staged, k| staged | 1 << k);
    // What fits the card's cache costs nothing to read twice, and a narrow tile idles.
    let is_worth_it =
        shortest >= SHORTEST_TILED && (shortest >= 32 || operands[0].numel() > 1 << 20);
    is_worth_it.then(|| {
        dims[rows..last].rotate_left(1);
        Tile { staged, ..tile }
    })
}

fn strided(
    words: &mut Vec<u64>,
    count: i64,
    (rank, is_wide): (usize, bool),
    vectors: Vectors,
) -> (Walk, i64) {
    words.push(count as u64);
    (Walk::Strided { rank, is_wide, vectors }, parts(count, GROUP * vectors.turns()))
}

/// Chooses the walk, appends its words, and returns it with the number of groups.
pub(super) fn plan(operands: &[View], words: &mut Vec<u64>) -> (Walk, i64) {
    let (count, numel, mut firsts) = (operands.len(), operands[0].numel(), [0; MAX_OPERANDS]);
    let mut dims = ordered_axes(operands, &mut firsts);
    let firsts = &mut firsts[..count];
    let (is_wide, rank) = (needs_wide_positions(dims.iter(), firsts, numel), dims.len());
    if let Some(vectors @ Vectors { len, .. }) = vectors_for(operands, &dims, firsts) {
        // Each array is passed twice: as elements, and as vectors of them.
        for _ in 0..2 {
            words.extend((0..count).flat_map(|k| [address(&operands[k], firsts[k]), 0]));
        }
        if rank == 1 {
            words.push(numel as u64);
            return (Walk::Run(vectors), parts(numel, GROUP * len));
        }
        for k in (0..count).filter(|&k| !vectors.is_constant(k)) {
            dims[..rank - 1].iter_mut().for_each(|dim| dim.steps[k] /= len);
        }
        dims[rank - 1].extent /= len;
        words.extend(std::iter::repeat_n(0, count).chain(axis_words(&dims, count)));
        return strided(words, numel / len, (rank, is_wide), vectors);
    }
    let tiled = as_tiles(operands, &mut dims);
    words.extend(operands.iter().flat_map(|operand| [operand.base() as u64, 0]));
    words.extend(firsts.iter().map(|&first| first as u64).chain(axis_words(&dims, count)));
    let Some(tile) = tiled else { return strided(words, numel, (rank, is_wide), Vectors::NONE) };
    let along = |extent: i64| parts(extent, tile.side);
    let planes: i64 = dims[..rank - 2].iter().map(|dim| dim.extent).product();
    let groups = planes * along(dims[rank - 2].extent) * along(dims[rank - 1].extent + tile.margin);
    (Walk::Tiles { rank, is_wide, tile }, groups)
}
