//! The kernel for a few rows, which reads the right matrix once, and decodes it in registers.
//! `thin_plan` says who reads what. The order of each sum depends on the shapes and layouts alone.

use super::operands::{Operands, arguments, variant};
use super::thin_plan::{COLUMNS, DEPTH, Plan};
use crate::built_in::{Arguments, Array, Given};
use crate::gpu::Gpu;
use crate::hardware::GROUP;
use crate::parameters::take_digit;
use crate::rounding::parts;
use crate::scratch::Scratch;
use nx_array_core::axes::Dim;
use nx_array_core::{Dtype, Result};
use nx_array_kernel::body::{
    Body, add, both, cast, div, lt, min, mul, number, only_when, position, rem, sub,
};
use nx_array_kernel::ir::{Expr, Position, Type};
use nx_array_ops::product::{LEFT, OUT, Product, RIGHT, SCALES, ZERO_POINTS};

/// The threads that add up the shares of one output.
const ADDERS: i64 = 8;

fn zero() -> Expr {
    cast(&Expr::i32(0), Dtype::Float32)
}

/// Adds so many terms pairwise. In order, hundreds would nest deeper than an expression may.
fn total(terms: impl Iterator<Item = Result<Expr>>) -> Result<Expr> {
    let mut terms: Vec<Expr> = terms.collect::<Result<_>>()?;
    while terms.len() > 1 {
        let join = |pair: &[Expr]| pair.get(1).map_or(pair[0].clone(), |it| add(&pair[0], it));
        terms = terms.chunks(2).map(join).collect();
    }
    Ok(terms.remove(0))
}

/// Takes the digits of a number, the least significant first.
fn digits<const N: usize>(body: &mut Body, number: &Expr, bases: [&Expr; N]) -> ([Expr; N], Expr) {
    let mut rest = number.clone();
    (bases.map(|base| take_digit(body, "digit", &mut rest, base)), rest)
}

/// What one thread computes.
struct Thread<'a> {
    plan: &'a Plan,
    product: &'a Product<'a>,
    operands: Operands<'a>,
    /// Its rows of the left matrix. Any that would be past the end is clamped to the last row.
    rows: Vec<Expr>,
    /// Its first column, which may be past the last.
    column: Expr,
}

/// The values of a patch, by line and then along the run. An axis that an entry covers has one.
struct Patch(Vec<Vec<Expr>>, usize);

impl Patch {
    fn at(&self, mut at: [usize; 2]) -> &Expr {
        let Patch(lines, along) = self;
        at.rotate_left(1 - along);
        let line = &lines[at[0].min(lines.len() - 1)];
        &line[at[1].min(line.len() - 1)]
    }
}

impl Thread<'_> {
    /// The patch of the weights, of their scales or of their zero points, from term `k` on.
    fn patch(&self, body: &mut Body, side: usize, k: &Expr) -> Result<Option<Patch>> {
        let (&Plan { along, patch, covers, .. }, n) = (self.plan, |value| number(k, value));
        let size = |axis: usize| {
            if side >= SCALES && covers[side - SCALES][axis] { 1 } else { patch[axis] }
        };
        let last =
            sub(&self.operands.columns, &n(if along == COLUMNS { patch[COLUMNS] } else { 1 }));
        let line = |line: i64| {
            let mut at = [k.clone(), self.column.clone()];
            at[1 - along] = add(&at[1 - along], &n(line));
            self.operands.run(
                body,
                side,
                [&at[DEPTH], &min(&at[COLUMNS], &last)],
                (along, size(along)),
            )
        };
        let lines = self.product.matrices[side].map(|_| (0..size(1 - along)).map(line).collect());
        Ok(lines.transpose()?.map(|lines| Patch(lines, along)))
    }

    /// Adds the products with one patch to `sums`, which has each row's in turn.
    fn turn(&self, body: &mut Body, k: &Expr, sums: &[Expr]) -> Result<()> {
        let [depth, columns] = self.plan.patch.map(|n| n as usize);
        let weights = self.patch(body, RIGHT, k)?.expect("a matrix");
        let (scales, zero_points) =
            (self.patch(body, SCALES, k)?, self.patch(body, ZERO_POINTS, k)?);
        let load = |row| self.operands.run(body, LEFT, [row, k], (1, depth as i64));
        let left: Vec<_> = self.rows.iter().map(load).collect::<Result<_>>()?;
        // A scale that all of a patch's terms share multiplies their sum instead.
        let (early, late) =
            if self.plan.covers[0][DEPTH] { (None, scales) } else { (scales, None) };
        for column in 0..columns {
            let weight = |term: usize| {
                let mut weight = weights.at([term, column]).clone();
                for (entries, apply) in
                    [(&zero_points, sub as fn(&Expr, &Expr) -> Expr), (&early, mul)]
                {
                    if let Some(entries) = entries {
                        weight = body.bind("weight", apply(&weight, entries.at([term, column])));
                    }
                }
                weight
            };
            let weights: Vec<Expr> = (0..depth).map(weight).collect();
            for (left, sum) in left.iter().zip(sums[column..].iter().step_by(columns)) {
                let mut own = if late.is_some() { zero() } else { sum.clone() };
                for (x, weight) in left.iter().zip(&weights) {
                    own = body.bind("sum", self.operands.plus_product(&own, x, weight)?);
                }
                if let Some(scales) = &late {
                    own = self.operands.plus_product(sum, &own, scales.at([0, column]))?;
                }
                body.set(sum, &own);
            }
        }
        Ok(())
    }
}

/// Adds up each of the sums over each team, through threadgroup memory. `store` gets the number of
/// a team, that of one of its sums, and the total.
fn join(
    body: &mut Body,
    (team, member, members): (&Expr, &Expr, i64),
    sums: &[Expr],
    store: impl Fn(&mut Body, [&Expr; 2], &Expr) -> Result<()>,
) -> Result<()> {
    let (n, count, teams) = (|value| number(team, value), sums.len() as i64, GROUP / members);
    // Odd, so that neighbouring threads reach different banks.
    let (pitch, local) = (members | 1, position(Position::Local, &team.ty));
    let shared = body.shared("sums", Type::Scalar(Dtype::Float32), teams * count * pitch);
    let place = |total: &Expr, member: &Expr| shared.at(&add(&mul(total, &n(pitch)), member));
    for (sum, k) in sums.iter().zip(0..) {
        body.set(&place(&add(&n(k * teams), team), member)?, sum);
    }
    body.run(Expr::barrier());
    // If there are more threads than totals, several first add a piece of each.
    let (totals, pieces) = (teams * count, (members / count).max(1));
    let mut terms = members;
    if pieces > 1 {
        let ([own], piece) = digits(body, &local, [&n(totals)]);
        let sum = total((0..count).map(|k| place(&own, &add(&piece, &n(k * pieces)))))?;
        body.set(&place(&own, &piece)?, &sum);
        body.run(Expr::barrier());
        terms = pieces;
    }
    body.each(&n(0), &n(parts(totals, GROUP)), |body, round| {
        let ([k], team) = digits(body, &add(&local, &mul(round, &n(GROUP))), [&n(count)]);
        body.when(&lt(&team, &n(teams)), |body| {
            let own = body.bind("total", add(&mul(&k, &n(teams)), &team));
            store(body, [&team, &k], &total((0..terms).map(|k| place(&own, &n(k))))?)
        })
    })
}

/// The last numbers are the plan's groups and its share. With several shares, the last array takes
/// their sums: for each output in C order, one from each.
fn kernel(product: &Product, plan: &Plan, given: &Given, body: &mut Body) -> Result<()> {
    let (n, [down, across, shares, share_len]) =
        (|value| given.n(value), given.numbers.last_chunk().expect("four"));
    let ([band, block, share], item) = digits(body, &given.group(), [down, across, shares]);
    let operands = Operands::new(product, plan.loads, given, body, &item);
    let (local, teams) = (position(Position::Local, &given.count.ty), GROUP / plan.team);
    // Neighbouring threads read neighbouring runs.
    let (team, member) = match plan.along {
        DEPTH => (div(&local, &n(plan.team)), rem(&local, &n(plan.team))),
        _ => (rem(&local, &n(teams)), div(&local, &n(teams))),
    };
    let (team, member) = (body.bind("team", team), body.bind("member", member));
    let column_of = |team: &Expr| mul(&add(&mul(&block, &n(teams)), team), &n(plan.patch[COLUMNS]));
    let row_of = |k: &Expr| add(&mul(&band, &n(plan.rows)), k);
    let last_row = sub(&operands.rows, &n(1));
    let rows = (0..plan.rows).map(|k| body.bind("row", min(&row_of(&n(k)), &last_row))).collect();
    let thread =
        Thread { plan, product, rows, column: body.bind("column", column_of(&team)), operands };
    let Operands { rows, depth, columns, .. } = &thread.operands;

    let sums: Vec<Expr> =
        (0..plan.rows * plan.patch[COLUMNS]).map(|_| body.mutable("sum", zero())).collect();
    let (first, step) = (mul(&share, share_len), n(plan.patch[DEPTH]));
    let end = body.bind("end", min(&mul(&add(&first, share_len), &step), depth));
    let k = body.mutable("k", mul(&add(&first, &member), &step));
    body.repeat_while(&lt(&k, &end), |body| {
        let own = body.bind("term", k.clone());
        thread.turn(body, &own, &sums)?;
        body.set(&k, &add(&own, &n(plan.team * plan.patch[DEPTH])));
        Ok(())
    })?;
    join(body, (&team, &member, plan.team), &sums, |body, [team, k], total| {
        let ([column], row) = digits(body, k, [&n(plan.patch[COLUMNS])]);
        let (row, column) = (row_of(&row), add(&column_of(team), &column));
        let place = match plan.groups[2] {
            1 => thread.operands.place(OUT, [&row, &column]),
            _ => {
                let output = add(&mul(&add(&mul(&item, rows), &row), columns), &column);
                given.arrays.last().expect("the shares").at(&add(&mul(&output, shares), &share))?
            }
        };
        let is_real = both(&lt(&row, rows), &lt(&column, columns));
        body.run(only_when(&is_real, &place.assign(total)?)?);
        Ok(())
    })
}

/// Adds up the shares, with the same arguments.
fn add_shares(product: &Product, plan: &Plan, given: &Given, body: &mut Body) -> Result<()> {
    let (n, [shares, _]) = (|value| given.n(value), given.numbers.last_chunk().expect("two"));
    let ([member], team) = digits(body, &position(Position::Local, &given.count.ty), [&n(ADDERS)]);
    let output_of = |team: &Expr| add(&mul(&given.group(), &n(GROUP / ADDERS)), team);
    let own = body.bind("output", min(&output_of(&team), &sub(&given.count, &n(1))));
    let (sum, share) = (body.mutable("sum", zero()), body.mutable("share", member.clone()));
    body.repeat_while(&lt(&share, shares), |body| {
        let term = given.arrays.last().expect("the shares").at(&add(&mul(&own, shares), &share))?;
        body.set(&sum, &add(&sum, &term));
        body.set(&share, &add(&share, &n(ADDERS)));
        Ok(())
    })?;
    join(body, (&team, &member, ADDERS), &[sum], |body, [team, _], total| {
        body.when(&lt(&output_of(team), &given.count), |body| {
            let ([column, row], item) =
                digits(body, &output_of(team), [&given.numbers[2], &given.numbers[0]]);
            let place =
                Operands::new(product, plan.loads, given, body, &item).place(OUT, [&row, &column]);
            body.set(&place, total);
            Ok(())
        })
    })
}

impl Gpu {
    /// The computed dtype is `Float32`.
    pub(super) fn multiply_thinly(&'static self, product: Product) -> Result<()> {
        let (plan, count) = (Plan::new(&product), product.count() as i64);
        let outputs = count * (product.rows * product.columns) as i64;
        let room = |shares| Scratch::new(self, Dtype::Float32, &[outputs, shares]);
        let shares = Some(plan.groups[2]).filter(|&it| it > 1).map(room).transpose()?;
        let (mut arrays, mut numbers) = arguments(&product, plan.loads);
        arrays.extend(shares.as_ref().map(|it| Array::written(it.view())));
        numbers.extend(plan.groups.into_iter().chain([plan.share]));
        let (common, dims) = (variant(&product), [Dim::new(outputs, [])]);
        let variant: Vec<i64> = common.iter().copied().chain(plan.variant()).collect();
        let (arrays, numbers) = (&arrays[..], &numbers[..]);
        let arguments = Arguments {
            name: "thin_matmul",
            variant: &variant,
            arrays,
            numbers,
            dims: &dims,
            firsts: &[],
            is_long: super::is_long(&product),
        };
        // SAFETY: the patches along the depth, and the runs, are whole. Rows, lines and outputs are
        // clamped or tested against their extents. A wide load is a whole, aligned part of a run.
        unsafe {
            let groups = count * plan.groups.iter().product::<i64>();
            self.launch_groups(arguments, groups, &|given, body| {
                kernel(&product, &plan, given, body)
            })?;
            if shares.is_some() {
                let arguments = Arguments { name: "add_shares", variant: &common, ..arguments };
                let groups = parts(outputs, GROUP / ADDERS);
                self.launch_groups(arguments, groups, &|given, body| {
                    add_shares(&product, &plan, given, body)
                })?;
            }
        }
        Ok(())
    }
}
