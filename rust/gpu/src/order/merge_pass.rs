//! A later pass. Each group makes one tile of the merge of two runs, and a kernel before it finds
//! where in them each tile ends.

use super::in_group::{Tile, most_slots, rank, split};
use super::passes::{CODES, POSITIONS, Pass, Row, Runs};
use crate::built_in::{Arguments, Array, Given};
use crate::gpu::Gpu;
use crate::hardware::GROUP;
use crate::rounding::parts;
use crate::scratch::Scratch;
use nx_array_core::axes::volume;
use nx_array_core::{Dtype, Result};
use nx_array_kernel::body::{Body, add, choose, div, eq, lt, max, min, mul, only_when, sub};
use nx_array_kernel::ir::{Expr, I32};

/// The array of how many from the earlier run are in each tile, and in its pair's tiles before it.
const SPLITS: usize = 4;

/// The kernels' numbers that follow the pass's steps.
struct Numbers<'a> {
    /// The length of a row of the input.
    total: &'a Expr,
    /// From one run to the next, in the input and in the output.
    pitch: &'a Expr,
    new_pitch: &'a Expr,
    /// How many tiles there are in a pair of runs, in a row, and in all.
    in_pair: &'a Expr,
    in_row: &'a Expr,
    all: &'a Expr,
}

impl<'a> Numbers<'a> {
    fn of(given: &'a Given) -> Numbers<'a> {
        let [total, pitch, new_pitch, in_pair, in_row, all] =
            given.numbers.last_chunk().expect("its numbers");
        Numbers { total, pitch, new_pitch, in_pair, in_row, all }
    }
}

/// One tile of the output.
struct Part<'a> {
    row: Row<'a>,
    /// The first columns of the two runs, and their lengths.
    starts: [Expr; 2],
    lens: [Expr; 2],
    new_start: Expr,
    /// How many of the merge come before the tile, and up to its end.
    first: Expr,
    end: Expr,
}

fn part<'a>(pass: &Pass, given: &'a Given, body: &mut Body, number: &Expr) -> Part<'a> {
    let Numbers { total, pitch, new_pitch, in_pair, in_row, .. } = Numbers::of(given);
    let (size, mut bind) = (given.n(GROUP * most_slots(pass.order)), |it| body.bind("n", it));
    let row = bind(div(number, in_row));
    let own = bind(sub(number, &mul(&row, in_row)));
    let pair = bind(div(&own, in_pair));
    let start = bind(mul(&add(&pair, &pair), pitch));
    let early_len = bind(min(pitch, &sub(total, &start)));
    let middle = bind(add(&start, &early_len));
    let late_len = bind(min(pitch, &sub(total, &middle)));
    let first = bind(mul(&sub(&own, &mul(&pair, in_pair)), &size));
    let end = bind(min(&add(&first, &size), &min(&add(&early_len, &late_len), new_pitch)));
    let (starts, lens, new_start) = ([start, middle], [early_len, late_len], mul(&pair, new_pitch));
    Part { row: Row::new(given, body, &row), starts, lens, new_start, first, end }
}

fn find_splits(pass: &Pass, given: &Given, body: &mut Body) -> Result<()> {
    let own = given.start(body, 1);
    body.when(&lt(&own, Numbers::of(given).all), |body| {
        let Part { row, starts, lens, end, .. } = part(pass, given, body, &own);
        let taken = split(body, &end, lens.each_ref(), |body, run, k| {
            Ok(rank(body, pass.order, &row.at(CODES, &add(&starts[run], k))?))
        })?;
        body.set(&given.arrays[SPLITS].at(&own)?, &taken);
        Ok(())
    })
}

fn merge(pass: &Pass, given: &Given, body: &mut Body) -> Result<()> {
    let (tile, ty) = (Tile::new(body, pass.order, most_slots(pass.order)), &given.count.ty);
    let (own, zero) = (given.group(), given.n(0));
    let Part { row, starts, new_start, first, end, .. } = part(pass, given, body, &own);
    let split_of = |tile: &Expr| given.arrays[SPLITS].at(tile)?.cast(ty);
    let taken =
        body.bind("taken", choose(&eq(&first, &zero), &zero, &split_of(&sub(&own, &given.n(1)))?));
    let len = body.bind("len", sub(&end, &first).cast(&I32)?);
    // The splits are out of order if the input changed under the first pass.
    let early_len = max(&zero, &min(&sub(&split_of(&own)?, &taken), &len.cast(ty)?));
    let early_len = body.bind("early_len", early_len.cast(&I32)?);
    let early = body.bind("early", add(&starts[0], &taken));
    let late = body.bind("late", sub(&add(&starts[1], &sub(&first, &taken)), &early_len.cast(ty)?));
    let column = |body: &mut Body, slot: &Expr| -> Result<Expr> {
        let slot = body.bind("slot", min(slot, &sub(&len, &Expr::i32(1))));
        Ok(body
            .bind("column", add(&choose(&lt(&slot, &early_len), &early, &late), &slot.cast(ty)?)))
    };
    for slot in tile.striped() {
        let code = row.at(CODES, &column(body, &slot)?)?;
        let own = rank(body, pass.order, &code);
        body.set(&tile.ranks.at(&slot)?, &own);
    }
    body.run(Expr::barrier());
    let done = body.bind("done", min(&tile.own().next().expect("a slot"), &len));
    let items = tile.merge(body, &Expr::i32(0), [&early_len, &sub(&len, &early_len)], &done)?;
    for (slot, item) in tile.own().zip(&items) {
        body.set(&tile.origins.at(&slot)?, &item.origin);
    }
    body.run(Expr::barrier());
    let mut load = |slot: Expr| {
        let from = column(body, &tile.origins.at(&slot)?.cast(&I32)?)?;
        let to = (&row, &add(&add(&new_start, &first), &slot.cast(ty)?));
        let stores = pass.stores(body, to, [&row.at(CODES, &from)?, &row.at(POSITIONS, &from)?])?;
        only_when(&lt(&slot, &len), &stores)
    };
    let stores = tile.striped().map(&mut load).collect::<Result<Vec<Expr>>>()?;
    stores.into_iter().for_each(|store| body.run(store));
    Ok(())
}

impl Gpu {
    pub(super) fn merge_runs(&'static self, pass: &Pass) -> Result<()> {
        let (new, old) = (pass.runs, Runs { width: pass.runs.width / 2, ..pass.runs });
        let tiles_in = |len: i64| parts(len, GROUP * most_slots(pass.order));
        let in_pair = tiles_in(new.pitch());
        let in_row = (new.count() - 1) * in_pair + tiles_in(new.last_len());
        let all = volume(&pass.rows) * in_row;
        let splits = Scratch::new(self, Dtype::Int64, &[all])?;
        let numbers = [old.total(), old.pitch(), new.pitch(), in_pair, in_row, all];
        let arguments = Arguments {
            name: "merge_runs",
            variant: &pass.variant(),
            arrays: &[&pass.arrays[..], &[Array::written(splits.view())]].concat(),
            dims: &pass.rows,
            firsts: &pass.firsts,
            numbers: &[&pass.steps[..], &numbers].concat(),
            is_long: false,
        };
        let splitting = Arguments { name: "find_splits", ..arguments };
        // SAFETY: a split is inside both runs, and so is each column that is worked out from two.
        unsafe {
            self.launch_groups(splitting, parts(all, GROUP), &|given, body| {
                find_splits(pass, given, body)
            })?;
            self.launch_groups(arguments, all, &|given, body| merge(pass, given, body))
        }
    }
}
