//! The walk that transposes some inputs in shared memory, with one square tile for each group.

use super::generator::Generator;
use crate::hardware::GROUP;
use crate::parameters::walk;
use nx_array_core::{Dtype, Result};
use nx_array_kernel::body::{
    Body, Sure, add, both, div, le, lt, max, min, mul, number, position, rem, sub,
};
use nx_array_kernel::ir::{Binary, Expr, Position, Type};

#[derive(Clone, Copy)]
pub(crate) struct Tile {
    pub side: i64,
    /// 0, or the number of output elements in a sector of memory. If not 0, each row of the tile
    /// shifts left to start on a sector, since writing part of one costs a read. The tile then
    /// stages this many extra columns.
    pub margin: i64,
    /// One bit for each input that goes through shared memory.
    pub staged: u32,
}

/// Elements in a row of a tile: one bank more than its side, so that a column has no conflict.
pub(crate) fn tile_pitch(side: i64, dtype: Dtype) -> i64 {
    side + (4 / dtype.width() as i64).max(1)
}

impl Generator<'_> {
    /// Its words: each operand's first position, and the axes.
    pub(super) fn tiles(
        &mut self,
        body: &mut Body,
        rank: usize,
        ty: &Type,
        Tile { side, margin, staged }: Tile,
    ) -> Result<()> {
        let firsts = self.parameters.values("first", ty, self.dtypes.len());
        let axes = self.parameters.axes(ty, rank, self.dtypes.len());
        let (batch, rows, cols) = (&axes[..rank - 2], &axes[rank - 2], &axes[rank - 1]);
        let n = |value: i64| number(&cols.extent, value);
        let tiles_along = |extent: &Expr| div(&add(extent, &n(side - 1)), &n(side));
        let group = position(Position::Group, ty);
        let across = body.bind("across", tiles_along(&add(&cols.extent, &n(margin))));
        let band = body.bind("band", div(&group, &across));
        let first_col = body.bind("first_col", mul(&rem(&group, &across), &n(side)));
        let first_row =
            body.bind("first_row", mul(&rem(&band, &tiles_along(&rows.extent)), &n(side)));
        let plane = body.bind("plane", div(&band, &tiles_along(&rows.extent)));
        let corners = walk(body, &plane, batch, &firsts);
        let at = |k: usize, row: &Expr, col: &Expr| {
            add(&corners[k], &add(&mul(row, &rows.steps[k]), &mul(col, &cols.steps[k])))
        };
        let fast = body.bind("fast", rem(&position(Position::Local, ty), &n(side)));
        let slow = body.bind("slow", div(&position(Position::Local, ty), &n(side)));
        let (turns, slow_at) =
            (n(side * side / GROUP), |turn: &Expr| add(&slow, &mul(turn, &n(GROUP / side))));
        let clamped = |first: &Expr, within: &Expr, extent: &Expr| {
            min(&add(first, within), &sub(extent, &n(1)))
        };

        let pitch = |k: usize| tile_pitch(side, self.dtypes[k]);
        let tile = |k: usize| {
            (staged >> k & 1 == 1).then(|| {
                body.shared("tile", Type::Scalar(self.dtypes[k]), (side + margin) * pitch(k))
            })
        };
        let tiles: Vec<Option<Expr>> = (0..self.dtypes.len()).map(tile).collect();
        let first_staged = body.bind("first_staged", sub(&first_col, &n(margin)));
        let row = body.bind("row", clamped(&first_row, &fast, &rows.extent));
        for (k, tile) in tiles.iter().enumerate() {
            let Some(tile) = tile else { continue };
            let cols_in_tile: Vec<Expr> =
                (0..(side + margin) * side / GROUP).map(|turn| slow_at(&n(turn))).collect();
            let load = |col: &Expr| {
                self.load(
                    body,
                    k,
                    &at(k, &row, &max(&clamped(&first_staged, col, &cols.extent), &n(0))),
                )
            };
            let values: Vec<Expr> = cols_in_tile.iter().map(load).collect();
            for (col, value) in cols_in_tile.iter().zip(&values) {
                body.set(&tile.at(&add(&mul(col, &n(pitch(k))), &fast))?, value);
            }
        }
        body.run(Expr::barrier());
        body.each(&n(0), &turns, |body, turn| {
            let within = body.bind("within", slow_at(turn));
            let row = body.bind("row", add(&first_row, &within));
            let shift = at(0, &row, &n(0)).binary(Binary::And, &n((margin - 1).max(0)))?;
            let in_tile = body.bind("in_tile", sub(&add(&fast, &n(margin)), &shift));
            let col = body.bind("col", add(&first_staged, &in_tile));
            let is_a_col = both(&le(&n(0), &col), &lt(&col, &cols.extent));
            body.when(&both(&lt(&row, &rows.extent), &is_a_col), |body| {
                let value = |k: usize| match &tiles[k] {
                    Some(tile) => {
                        body.bind("x", tile.at(&add(&mul(&in_tile, &n(pitch(k))), &within)).sure())
                    }
                    None => self.load(body, k, &at(k, &row, &col)),
                };
                let values: Vec<Expr> = (1..tiles.len()).map(value).collect();
                self.store(body, &at(0, &row, &col), &values)
            })
        })
    }
}
