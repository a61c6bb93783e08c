//! The first pass. A *squad* of threads sorts each run, so a group takes several short rows.

use super::in_group::{Item, Tile, most_slots, rank};
use super::passes::{CODES, Pass, Row};
use crate::built_in::{Arguments, Given};
use crate::gpu::Gpu;
use crate::hardware::GROUP;
use crate::rounding::{parts, power_of_two_from};
use nx_array_core::Result;
use nx_array_core::axes::volume;
use nx_array_kernel::body::{
    Body, add, and, both, choose, div, lt, min, mul, number, only_when, rem, shl, sub,
};
use nx_array_kernel::ir::{Expr, I32, I64};

/// The kernel's numbers that follow the pass's steps. The first three are as in `Runs`.
struct Numbers<'a> {
    len: &'a Expr,
    width: &'a Expr,
    pitch: &'a Expr,
    /// How many runs there are in a row, and in all.
    in_row: &'a Expr,
    all: &'a Expr,
}

impl<'a> Numbers<'a> {
    fn of(given: &'a Given) -> Numbers<'a> {
        let [len, width, pitch, in_row, all] = given.numbers.last_chunk().expect("its numbers");
        Numbers { len, width, pitch, in_row, all }
    }
}

/// The run that a slot is in.
#[derive(Clone)]
struct Run<'a> {
    row: Row<'a>,
    /// Its first column in the input, and in the output.
    first: Expr,
    new_first: Expr,
    len: Expr,
    exists: Expr,
}

/// The run that has so many before it. One past the last stands for the last.
fn run_at<'a>(given: &'a Given, body: &mut Body, wanted: &Expr) -> Run<'a> {
    let Numbers { len, width, pitch, in_row, all } = Numbers::of(given);
    let own = body.bind("run", min(wanted, &sub(all, &given.n(1))));
    let row = body.bind("row", div(&own, in_row));
    let own = body.bind("own", sub(&own, &mul(&row, in_row)));
    Run {
        row: Row::new(given, body, &row),
        first: mul(&own, width),
        new_first: mul(&own, pitch),
        len: body.bind("len", min(width, &sub(len, &mul(&own, width)))),
        exists: lt(wanted, all),
    }
}

/// Only neighbours change places, so it is stable.
fn sort_own(body: &mut Body, items: &mut [Item]) {
    for round in 0..items.len() {
        for pair in items[round % 2..].chunks_exact_mut(2) {
            let swaps = body.bind("swaps", lt(&pair[1].rank, &pair[0].rank));
            let mut pick = |yes: &Item, no: &Item| Item {
                rank: body.bind("rank", choose(&swaps, &yes.rank, &no.rank)),
                origin: body.bind("origin", choose(&swaps, &yes.origin, &no.origin)),
            };
            (pair[0], pair[1]) = (pick(&pair[1], &pair[0]), pick(&pair[0], &pair[1]));
        }
    }
}

/// From ranks in the tile, to the origins that sort each squad's.
fn sort_squads(tile: &Tile, body: &mut Body, squad: i64) -> Result<()> {
    let load = |origin: Expr| Ok(Item { rank: body.bind("rank", tile.ranks.at(&origin)?), origin });
    let mut items = tile.own().map(load).collect::<Result<Vec<Item>>>()?;
    sort_own(body, &mut items);
    let publish = |body: &mut Body, items: &[Item]| {
        for (slot, item) in tile.own().zip(items) {
            body.set(&tile.ranks.at(&slot)?, &item.rank);
            body.set(&tile.origins.at(&slot)?, &item.origin);
        }
        body.run(Expr::barrier());
        Ok(())
    };
    publish(body, &items)?;
    let slots = Expr::i32(tile.slots as i32);
    body.each(&Expr::i32(0), &Expr::i32(squad.ilog2() as i32), |body, round| {
        let member = and(&tile.local, &sub(&shl(&Expr::i32(2), round), &Expr::i32(1)));
        let start = body.bind("start", mul(&sub(&tile.local, &member), &slots));
        let (len, done) =
            (body.bind("len", shl(&slots, round)), body.bind("done", mul(&member, &slots)));
        let mut items = tile.merge(body, &start, [&len, &len], &done)?;
        for item in &mut items {
            item.origin = body.bind("origin", tile.origins.at(&item.origin)?);
        }
        body.run(Expr::barrier());
        publish(body, &items)
    })
}

fn program(pass: &Pass, (squad, slots): (i64, i64), given: &Given, body: &mut Body) -> Result<()> {
    let (tile, ty) = (Tile::new(body, pass.order, slots), &given.count.ty);
    let (capacity, pitch) = (Expr::i32((squad * slots) as i32), Numbers::of(given).pitch);
    let first_run = mul(&given.group(), &given.n(GROUP / squad));
    let only = (squad == GROUP).then(|| run_at(given, body, &first_run));
    let run_of = |body: &mut Body, slot: &Expr| -> Result<Run> {
        let own = add(&first_run, &div(slot, &capacity).cast(ty)?);
        Ok(only.clone().unwrap_or_else(|| run_at(given, body, &own)))
    };
    let place =
        |slot: &Expr| if squad == GROUP { slot.clone() } else { rem(slot, &capacity) }.cast(ty);
    let column = |run: &Run, slot: &Expr| -> Result<Expr> {
        Ok(add(&run.first, &min(&place(slot)?, &sub(&run.len, &given.n(1)))))
    };
    for slot in tile.striped() {
        let run = run_of(body, &slot)?;
        let own = rank(body, pass.order, &run.row.at(CODES, &column(&run, &slot)?)?);
        // The sort is stable, so what fills a run stays after its elements.
        let filling = number(&own, if own.ty == I64 { i64::MAX } else { i32::MAX.into() });
        body.set(&tile.ranks.at(&slot)?, &choose(&lt(&place(&slot)?, &run.len), &own, &filling));
    }
    body.run(Expr::barrier());
    sort_squads(&tile, body, squad)?;
    let mut load = |slot: Expr| {
        let (run, place) = (run_of(body, &slot)?, place(&slot)?);
        let from = body.bind("from", column(&run, &tile.origins.at(&slot)?.cast(&I32)?)?);
        let to = (&run.row, &add(&run.new_first, &place));
        let stores = pass.stores(body, to, [&run.row.at(CODES, &from)?, &from])?;
        only_when(&both(&run.exists, &lt(&place, &min(&run.len, pitch))), &stores)
    };
    let stores = tile.striped().map(&mut load).collect::<Result<Vec<Expr>>>()?;
    // The output may be the input.
    body.run(Expr::barrier());
    stores.into_iter().for_each(|store| body.run(store));
    Ok(())
}

impl Gpu {
    pub(super) fn sort_tiles(&'static self, pass: &Pass) -> Result<()> {
        let (runs, most) = (pass.runs, most_slots(pass.order));
        let longest = runs.len.min(runs.width);
        let squad = power_of_two_from(parts(longest, most));
        let (slots, all) = (parts(longest, squad) | 1, volume(&pass.rows) * runs.count());
        let arguments = Arguments {
            name: "sort_tiles",
            variant: &[pass.variant(), [squad, slots]].concat(),
            arrays: &pass.arrays,
            dims: &pass.rows,
            firsts: &pass.firsts,
            numbers: &[&pass.steps[..], &[runs.len, runs.width, runs.pitch(), runs.count(), all]]
                .concat(),
            is_long: false,
        };
        let groups = parts(all, GROUP / squad);
        // SAFETY: each column that it reads is forced into its run, and it writes only a run's own.
        unsafe {
            self.launch_groups(arguments, groups, &|given, body| {
                program(pass, (squad, slots), given, body)
            })
        }
    }
}
