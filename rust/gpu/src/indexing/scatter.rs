//! Updating the elements that indices pick, in order.
//!
//! The indices are sorted along the axis, stably. The updates of one element are then a *run*,
//! which one thread makes.

use super::gather::{TURNS, coordinate_of};
use crate::built_in::{Arguments, Array, At, Given};
use crate::gpu::Gpu;
use crate::order::{Sorted, dtype_for_positions};
use crate::rounding::parts;
use crate::scratch::Scratch;
use nx_array_core::axes::{Dim, merge_axes, ordered_axes};
use nx_array_core::{Dtype, Result, View};
use nx_array_kernel::body::{Body, add, both, choose, either, eq, lt, max, min, mul, ne, sub};
use nx_array_kernel::formula::Formula;
use nx_array_kernel::ir::Expr;
use nx_array_ops::Op;
use nx_array_ops::indexing::{INDICES, Lookup, TABLE, WALKED};
use nx_array_ops::order::Order;

/// An operand of the axes whose position is the coordinate along the axis.
const ALONG: usize = 3;
/// Likewise along the last axis, if all of that has the same indices.
const COLUMN: usize = 4;
/// A thread updates so many elements of such a row, and follows its run once for them all.
const COLUMNS: i64 = 4;
/// In a shorter row, too few neighbouring threads would touch neighbouring elements.
const SHORTEST_SHARED_ROW: i64 = 16;
/// The kernel's array that says where along the axis each sorted update came from.
const ORIGINS: usize = 3;
/// A thread loads so many of its run's values at once.
const TOGETHER: i64 = 4;

/// One row of sorted updates, and a thread's place in it.
struct Updates<'a> {
    given: &'a Given,
    positions: Vec<Expr>,
    /// If so, the row has one coordinate, and was not sorted.
    is_one_run: bool,
    /// How far on each of the thread's elements is, in columns.
    columns: Vec<Expr>,
}

impl Updates<'_> {
    fn len(&self) -> &Expr {
        &self.given.numbers[0]
    }

    /// Of the sorted coordinates or their origins. A place past either end stands for that end.
    fn sorted(&self, array: usize, place: &Expr) -> Result<Expr> {
        let last = sub(self.len(), &self.given.n(1));
        let position = add(&self.positions[INDICES], &max(&min(place, &last), &self.given.n(0)));
        self.given.arrays[array].at(&position)?.cast(&place.ty)
    }

    fn coordinate(&self, place: &Expr) -> Result<Expr> {
        self.sorted(INDICES, &if self.is_one_run { self.given.n(0) } else { place.clone() })
    }

    /// Each of the thread's elements in a row of `array`, which has `first` as the first of them.
    fn across(&self, array: usize, first: &Expr) -> Result<Vec<Expr>> {
        let step = &self.given.numbers[if array == WALKED { 3 } else { 4 }];
        let at = |column| self.given.arrays[array].at(&add(first, &mul(column, step)));
        self.columns.iter().map(at).collect()
    }

    fn values(&self, body: &mut Body, place: &Expr) -> Result<Vec<Expr>> {
        let origin = if self.is_one_run { place.clone() } else { self.sorted(ORIGINS, place)? };
        let skipped = mul(&origin, &self.given.numbers[1]);
        let first = body.bind("first", add(&self.positions[WALKED], &skipped));
        Ok(self.across(WALKED, &first)?.into_iter().map(|x| body.bind("x", x)).collect())
    }

    /// The last of a run stores its values, or else the first combines them all.
    fn update(&self, body: &mut Body, combine: Option<&Formula>) -> Result<()> {
        let (place, n) = (&self.positions[ALONG], |value| self.given.n(value));
        let own = body.bind("coordinate", self.coordinate(place)?);
        let first = add(&self.positions[TABLE], &mul(&own, &self.given.numbers[2]));
        let targets = self.across(TABLE, &body.bind("target", first))?;
        let store = |body: &mut Body, values: &[Expr]| {
            targets.iter().zip(values).for_each(|(target, x)| body.set(target, x));
            Ok(())
        };
        let Some(formula) = combine else {
            let next = add(place, &n(1));
            let is_last = either(&eq(&next, self.len()), &ne(&self.coordinate(&next)?, &own));
            return body.when(&is_last, |body| {
                let values = self.values(body, place)?;
                store(body, &values)
            });
        };
        let is_own = |place: &Expr| -> Result<Expr> {
            Ok(both(&lt(place, self.len()), &eq(&self.coordinate(place)?, &own)))
        };
        let join = |body: &mut Body, totals: &[Expr], values: Vec<Expr>| {
            totals.iter().zip(values).try_for_each(|(total, x)| {
                body.set(total, &formula.of(&[total.clone(), x])?);
                Ok(())
            })
        };
        let is_first = either(&eq(place, &n(0)), &ne(&self.coordinate(&sub(place, &n(1)))?, &own));
        body.when(&is_first, |body| {
            let totals = Vec::from_iter(targets.iter().map(|it| body.mutable("total", it.clone())));
            // Most runs are one update, which then needs no loop.
            let values = self.values(body, place)?;
            join(body, &totals, values)?;
            let next = body.mutable("next", add(place, &n(1)));
            body.repeat_while(&is_own(&next)?, |body| {
                let mut load = |k: i64| {
                    let is_own = body.bind("is_own", is_own(&add(&next, &n(k)))?);
                    let values = self.values(body, &choose(&is_own, &add(&next, &n(k)), &next))?;
                    Ok((is_own, values))
                };
                for (is_own, values) in (0..TOGETHER).map(&mut load).collect::<Result<Vec<_>>>()? {
                    body.when(&is_own, |body| join(body, &totals, values))?;
                }
                body.set(&next, &add(&next, &n(TOGETHER)));
                Ok(())
            })?;
            store(body, &totals)
        })
    }
}

/// If the last axis is long and has the same indices all along, this leaves a part of it in `dims`,
/// and returns the whole. A thread's other columns are then at multiples of the part's length.
fn share_row(dims: &mut [Dim]) -> Option<Dim> {
    let row = dims.last_mut().filter(|it| it.steps[INDICES] == 0 && it.steps[ALONG] == 0)?;
    let whole = Some(*row).filter(|it| it.extent >= SHORTEST_SHARED_ROW)?;
    (row.extent, row.steps[COLUMN]) = (parts(row.extent, COLUMNS), 1);
    Some(whole)
}

impl Gpu {
    /// `axis` is the lookup's, which is in the style of elements.
    pub fn scatter(&'static self, lookup: Lookup, axis: usize, combine: Option<Op>) -> Result<()> {
        let Lookup { views: [walked, indices, table], mut dims, mut firsts, extent, step } =
            if combine.is_none() { lookup.as_bits() } else { lookup };
        let (shape, along) = (indices.shape().to_vec(), dims[axis]);
        let is_one_run = shape[axis] == 1;
        // The narrower the coordinates, the faster they sort.
        let dtype = [Dtype::Uint8, Dtype::Uint16].into_iter().find(|it| extent <= 1 << it.bits());
        let dtype = dtype.unwrap_or(dtype_for_positions(extent));
        let coordinates = Scratch::along(self, dtype, &shape, axis)?;
        let origins = Scratch::along(self, dtype_for_positions(along.extent), &shape, axis)?;
        let (coordinates, origins) = (coordinates.view(), origins.view());
        self.coordinates(coordinates, indices, extent)?;
        if !is_one_run {
            let sorted = Sorted { codes: Some(coordinates), positions: Some(origins) };
            self.sort_into(Order::new(dtype, false)?, axis, sorted, coordinates)?;
        }

        for (k, dim) in dims.iter_mut().enumerate() {
            dim.steps[INDICES] = coordinates.broadcast_stride(k, shape.len());
        }
        (dims[axis], firsts[INDICES]) = (Dim::new(along.extent, [0, 0, 0, 1]), 0);
        dims.retain(|dim| dim.extent > 1);
        dims.sort_by_key(|dim| -(dim.steps[TABLE] + dim.steps[ALONG] * step).abs());
        merge_axes(&mut dims, 4);
        let shared = share_row(&mut dims);
        let (row, columns) = shared.map_or((Dim::new(1, []), 1), |row| (row, COLUMNS));
        let formula: Option<Formula> =
            combine.map(|op| op.at(table.dtype())).transpose()?.map(|it| it.1);
        let arguments = Arguments {
            name: "scatter",
            variant: &[combine.map_or(-1, |op| op as i64), is_one_run.into(), columns],
            arrays: &[
                Array::read(walked),
                Array::read(coordinates),
                Array::written(table),
                Array::read(origins),
            ],
            dims: &dims,
            firsts: &[firsts[WALKED], firsts[INDICES], firsts[TABLE], 0, 0],
            numbers: &[
                along.extent,
                along.steps[WALKED],
                step,
                row.steps[WALKED],
                row.steps[TABLE],
                row.extent,
                parts(row.extent, columns),
            ],
            is_long: false,
        };
        // SAFETY: the coordinates and the origins are private, and in range. So is each column.
        unsafe {
            self.each_index(arguments, 1, &|given, body, At { positions, .. }| {
                let [len, part] = given.numbers.last_chunk().expect("two");
                // A column past the end repeats the thread's first, and stores the same again.
                let column = |k: i64| {
                    let further = mul(part, &given.n(k));
                    let exists = lt(&add(&positions[COLUMN], &further), len);
                    body.bind("column", choose(&exists, &further, &given.n(0)))
                };
                let columns = [given.n(0)].into_iter().chain((1..columns).map(column)).collect();
                let updates = Updates { given, positions, is_one_run, columns };
                Body::nested(|body| updates.update(body, formula.as_ref()))
            })
        }
    }

    /// Writes the coordinate that each index stands for. The indices broadcast.
    fn coordinates(&'static self, dst: View, indices: View, extent: i64) -> Result<()> {
        let mut firsts = [0; 2];
        let arguments = Arguments {
            name: "coordinates",
            arrays: &[Array::written(dst), Array::read(indices)],
            dims: &ordered_axes(&[dst, indices], &mut firsts),
            firsts: &firsts,
            numbers: &[extent],
            ..Default::default()
        };
        // SAFETY: the axes are the views' own.
        unsafe {
            self.each_index(arguments, TURNS, &|given, body, at| {
                let index = given.arrays[1].at(&at.positions[1])?;
                let own = coordinate_of(body, &index, &given.numbers[0])?;
                given.arrays[0].at(&at.positions[0])?.assign(&own)
            })
        }
    }
}
