//! Updating the elements that indices pick, in order.
//!
//! The indices are sorted along the axis, stably. The updates of one element are then a *run*,
//! which one thread makes.

use super::gather::{TURNS, coordinate_of};
use crate::built_in::{Arguments, Array, At, Given};
use crate::gpu::Gpu;
use crate::order::{Sorted, dtype_for_positions};
use crate::scratch::Scratch;
use nx_array_core::axes::{Dim, merge_axes, ordered_axes};
use nx_array_core::{Dtype, Result, View};
use nx_array_kernel::body::{
    Body, add, both, choose, either, eq, lt, max, min, mul, ne, only_when, sub,
};
use nx_array_kernel::formula::Formula;
use nx_array_kernel::ir::Expr;
use nx_array_ops::Op;
use nx_array_ops::indexing::{INDICES, Lookup, TABLE, WALKED};
use nx_array_ops::order::Order;

/// An operand of the axes whose position is the coordinate along the axis.
const ALONG: usize = 3;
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

    fn value(&self, place: &Expr) -> Result<Expr> {
        let origin = if self.is_one_run { place.clone() } else { self.sorted(ORIGINS, place)? };
        let skipped = mul(&origin, &self.given.numbers[1]);
        self.given.arrays[WALKED].at(&add(&self.positions[WALKED], &skipped))
    }

    /// The last of a run stores its value, or else the first combines them all.
    fn statement(&self, body: &mut Body, combine: Option<&Formula>) -> Result<Expr> {
        let (place, n) = (&self.positions[ALONG], |value| self.given.n(value));
        let own = body.bind("coordinate", self.coordinate(place)?);
        let target = add(&self.positions[TABLE], &mul(&own, &self.given.numbers[2]));
        let target = self.given.arrays[TABLE].at(&target)?;
        let Some(formula) = combine else {
            let next = add(place, &n(1));
            let is_last = either(&eq(&next, self.len()), &ne(&self.coordinate(&next)?, &own));
            return only_when(&is_last, &target.assign(&self.value(place)?)?);
        };
        let is_own = |place: &Expr| -> Result<Expr> {
            Ok(both(&lt(place, self.len()), &eq(&self.coordinate(place)?, &own)))
        };
        let run = Body::nested(|body| {
            // Most runs are one update, which then needs no loop.
            let first = formula
                .of(&[body.bind("x", target.clone()), body.bind("x", self.value(place)?)])?;
            let (total, next) = (
                body.mutable("total", first.cast(&target.ty)?),
                body.mutable("next", add(place, &n(1))),
            );
            body.repeat_while(&is_own(&next)?, |body| {
                let mut load = |k: i64| {
                    let is_own = body.bind("is_own", is_own(&add(&next, &n(k)))?);
                    let value = self.value(&choose(&is_own, &add(&next, &n(k)), &next))?;
                    Ok((is_own, body.bind("x", value)))
                };
                for (is_own, x) in (0..TOGETHER).map(&mut load).collect::<Result<Vec<_>>>()? {
                    let update = total.assign(&formula.of(&[total.clone(), x])?)?;
                    body.run(only_when(&is_own, &update)?);
                }
                body.set(&next, &add(&next, &n(TOGETHER)));
                Ok(())
            })?;
            body.set(&target, &total);
            Ok(())
        })?;
        let is_first = either(&eq(place, &n(0)), &ne(&self.coordinate(&sub(place, &n(1)))?, &own));
        only_when(&is_first, &run)
    }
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
        let formula: Option<Formula> =
            combine.map(|op| op.at(table.dtype())).transpose()?.map(|it| it.1);
        let arguments = Arguments {
            name: "scatter",
            variant: &[combine.map_or(-1, |op| op as i64), is_one_run.into()],
            arrays: &[
                Array::read(walked),
                Array::read(coordinates),
                Array::written(table),
                Array::read(origins),
            ],
            dims: &dims,
            firsts: &[firsts[WALKED], firsts[INDICES], firsts[TABLE], 0],
            numbers: &[along.extent, along.steps[WALKED], step],
            is_long: false,
        };
        // SAFETY: the coordinates and the origins are private, and in range.
        unsafe {
            self.each_index(arguments, 1, &|given, body, At { positions, .. }| {
                Updates { given, positions, is_one_run }.statement(body, formula.as_ref())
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
