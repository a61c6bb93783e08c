//! How the threads of a thin product share its right matrix.
//!
//! A thread takes a *patch* at a time: a *run* of neighbours in memory, from each of a few lines.
//! The threads of a group that have the same columns are a *team*, and take turns along the depth.

use super::operands::Loads;
use super::plain::SIDE;
use crate::hardware::{GROUP, VECTOR_BYTES, WARP};
use crate::rounding::{parts, power_of_two_from};
use nx_array_core::Dtype;
use nx_array_ops::product::{LEFT, Matrix, Product, RIGHT, SCALES, ZERO_POINTS};

pub(super) const MOST_ROWS: usize = 16;
/// About so many groups keep a large card busy.
const ENOUGH_GROUPS: i64 = 512;
/// A thread's sums go through threadgroup memory, which has room for so many.
const MOST_SUMS: i64 = 16;

pub(super) const DEPTH: usize = 0;
pub(super) const COLUMNS: usize = 1;

/// With few rows, or too few squares to occupy the card, the plain kernel would mostly idle.
pub(super) fn suits(product: &Product) -> bool {
    let squares = [product.rows, product.columns].map(|n| n.div_ceil(SIDE as usize));
    let is_small = product.count() * squares[0] * squares[1] < ENOUGH_GROUPS as usize / 4;
    product.typing.computed == Dtype::Float32
        && (product.rows.min(product.columns) <= MOST_ROWS || is_small)
}

pub(super) struct Plan {
    /// The axis of the runs.
    pub along: usize,
    /// Its depth and its columns. Only its lines may pass the last column.
    pub patch: [i64; 2],
    /// The rows that a thread takes together.
    pub rows: i64,
    pub team: i64,
    pub loads: Loads,
    /// For the scales and the zero points: whether one entry covers a patch, along each axis.
    pub covers: [[bool; 2]; 2],
    /// The groups along the rows, the columns and the depth. The last are *shares*, whose sums a
    /// second kernel adds.
    pub groups: [i64; 3],
    /// The patches along the depth in each share.
    pub share: i64,
}

/// The elements that one instruction can load, of runs of `len` along an axis of a matrix.
fn load_len(product: &Product, side: usize, (axis, len): (usize, i64)) -> i64 {
    let Some(Matrix { view, first, steps, blocks }) = product.matrices[side] else { return 1 };
    let bits = view.dtype().bits() as i64;
    let each = len.min(8 * VECTOR_BYTES / bits);
    let others = product.batch.iter().map(|it| it.steps[side]).chain([first, steps[1 - axis]]);
    let is_whole = match view.dtype() {
        Dtype::Bool | Dtype::Bit => false,
        _ => bits <= 32 && each * bits >= 32 && others.into_iter().all(|it| it % each == 0),
    };
    let is_aligned = is_whole && view.base().addr().is_multiple_of((each * bits / 8) as usize);
    if is_aligned && steps[axis] == 1 && blocks[axis] == 1 { each } else { 1 }
}

impl Plan {
    pub(super) fn new(product: &Product) -> Plan {
        let (right, extents) =
            (product.matrix(RIGHT), [product.depth, product.columns].map(|n| n as i64));
        let is_along_depth = extents[COLUMNS] == 1 || right.transposed().lies_in_rows();
        let along = if is_along_depth { DEPTH } else { COLUMNS };
        // Longer runs would spread a warp's loads of the left matrix over too many cache lines.
        let run = (8 * VECTOR_BYTES / right.view.dtype().bits() as i64).min(16);
        let run =
            if extents[along] % run == 0 { load_len(product, RIGHT, (along, run)) } else { 1 };
        let rows = power_of_two_from(product.rows as i64).min(4);
        let patch = match is_along_depth {
            true => [run, extents[COLUMNS].min(if rows == 1 { 8 } else { 4 })],
            false => [1 << extents[DEPTH].trailing_zeros().min(3), run],
        };
        let patch = [patch[DEPTH], 1 << patch[COLUMNS].ilog2()];
        let rows = rows.min(MOST_SUMS / patch[COLUMNS]);
        let patches = [DEPTH, COLUMNS].map(|axis| parts(extents[axis], patch[axis]));
        let filling = |threads: i64| power_of_two_from(threads).min(GROUP);
        let team = match is_along_depth {
            // Each thread should have a few patches to add before the team joins its sums.
            true => filling(patches[DEPTH] / 4).max(filling(patches[DEPTH]).min(WARP)),
            false => GROUP / filling(patches[COLUMNS]).min(WARP),
        };
        let down = parts(product.rows as i64, rows);
        let across = parts(patches[COLUMNS], GROUP / team);
        let wanted = (ENOUGH_GROUPS / (product.count() as i64 * down * across)).clamp(1, 128);
        // A second launch is worth it only for several turns.
        let turns = parts(patches[DEPTH], team);
        let share = team * if turns <= 8 { turns } else { parts(turns, wanted).max(2) };
        let covers = [SCALES, ZERO_POINTS].map(|side| {
            [DEPTH, COLUMNS].map(|axis| {
                let covers = |it: Matrix| it.steps[axis] == 0 || it.blocks[axis] % patch[axis] == 0;
                product.matrices[side].is_some_and(covers)
            })
        });
        let loads = std::array::from_fn(|side| match side {
            LEFT => load_len(product, LEFT, (1, patch[DEPTH])),
            RIGHT.. if side == RIGHT || !covers[side - SCALES][along] => {
                load_len(product, side, (along, run))
            }
            _ => 1,
        });
        let groups = [down, across, parts(patches[DEPTH], share)];
        Plan { along, patch, rows, team, loads, covers, groups, share }
    }

    /// Whatever the code depends on.
    pub(super) fn variant(&self) -> impl Iterator<Item = i64> {
        let covers = self.covers.as_flattened().iter().map(|&it| i64::from(it));
        let own = [self.along as i64, self.rows, self.team, i64::from(self.groups[2] > 1)];
        own.into_iter().chain(self.patch).chain(self.loads).chain(covers)
    }
}
