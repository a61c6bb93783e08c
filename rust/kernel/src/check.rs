//! Checking a launch before it runs.
//!
//! An access is *proved* when bounds on its affine form lie inside its array. It is *refused* only
//! on a witness: a thread and an iteration that surely reach it, with an index that is outside.
//! Any other is checked as it runs.

use crate::access::{Access, Analysis, Fact};
use crate::affine::Form;
use crate::geometry::Geometry;
use crate::interval::{Interval, interval};
use crate::ir::{Expr, Op, Position, Space, Var};
use crate::stack;
use nx_array_core::{Result, invalid};
use std::collections::BTreeMap;

/// The numbers of one launch.
#[derive(Clone)]
struct World<'a> {
    geometry: &'a Geometry,
    /// Each `i32` parameter's value, and each array parameter's length.
    parameters: &'a BTreeMap<Var, i64>,
    /// One thread's global position, or `None` for all of them.
    thread: Option<[i64; 3]>,
    loops: BTreeMap<Var, Interval>,
}

/// A form with numbers for its coefficients.
struct Linear<'a> {
    terms: BTreeMap<&'a Expr, i128>,
    constant: i128,
}

impl World<'_> {
    fn known(&self, expr: &Expr) -> Option<Interval> {
        let parameter =
            |expr: &Expr| self.parameters.get(expr.as_var()?).copied().map(Interval::point);
        match &expr.op {
            Op::Var(var) => self.loops.get(var).copied().or_else(|| parameter(expr)),
            Op::Length => parameter(&expr.args[0]),
            &Op::Position(position, axis) => {
                let (grid, group) = (self.geometry.grid[axis], self.geometry.group[axis]);
                let own = |all: i64, of: &dyn Fn(i64) -> i64| {
                    self.thread
                        .map_or(Interval::below(all), |thread| Interval::point(of(thread[axis])))
                };
                Some(match position {
                    Position::Global => own(grid, &|id| id),
                    Position::Local => own(group.min(grid), &|id| id % group),
                    Position::Group => own(self.geometry.groups()[axis], &|id| id / group),
                    Position::GroupSize => Interval::point(group),
                    Position::GridSize => Interval::point(grid),
                    Position::GroupCount => Interval::point(self.geometry.groups()[axis]),
                })
            }
            _ => None,
        }
    }

    fn bounds(&self, expr: &Expr) -> Interval {
        interval(expr, &|part| self.known(part))
    }

    fn length(&self, array: &Expr) -> i64 {
        match array.ty.as_array().expect("an array").space {
            Space::Device { .. } => self.parameters[array.as_var().expect("a variable")],
            Space::Threadgroup { len } | Space::Private { len } => len as i64,
        }
    }

    fn linear<'f>(&self, form: &'f Form) -> Option<Linear<'f>> {
        let value = |factor: &Expr| self.bounds(factor).as_point();
        let terms = form.terms().iter().map(|(atom, c)| Some((atom, c.evaluate(&value)?.into())));
        Some(Linear {
            terms: terms.collect::<Option<_>>()?,
            constant: form.constant().evaluate(&value)?.into(),
        })
    }

    /// `greater - lesser - gap`, which the fact says is not negative. `None` if a side may wrap.
    fn surplus<'f>(&self, fact: &'f Fact) -> Option<Linear<'f>> {
        let (lesser, mut surplus) = (self.linear(&fact.lesser)?, self.linear(&fact.greater)?);
        let fits = |side: &Linear| side.range(&|atom| self.bounds(atom)).is_within(Interval::ANY);
        (fits(&lesser) && fits(&surplus)).then_some(())?;
        lesser.terms.into_iter().for_each(|(atom, c)| *surplus.terms.entry(atom).or_default() -= c);
        surplus.terms.retain(|_, c| *c != 0);
        surplus.constant -= lesser.constant + i128::from(fact.gap);
        Some(surplus)
    }

    fn proves(&self, access: &Access) -> bool {
        let Some(index) = access.form.as_ref().and_then(|form| self.linear(form)) else {
            return false;
        };
        let surpluses: Vec<Linear> =
            access.facts.iter().filter_map(|fact| self.surplus(fact)).collect();
        let narrowed = |atom: &Expr| {
            let alone = Linear { terms: [(atom, 1)].into(), constant: 0 };
            surpluses
                .iter()
                .fold(self.bounds(atom), |bounds, surplus| alone.narrowed(bounds, surplus))
        };
        // The conditions contradict each other, so no thread reaches the access.
        if index.terms.keys().any(|atom| narrowed(atom).is_empty()) {
            return true;
        }
        let range = surpluses
            .iter()
            .fold(index.range(&narrowed), |range, surplus| index.narrowed(range, surplus));
        // Past 2^31, the expression would wrap away from its form.
        range.is_empty()
            || range.is_within(Interval::below(self.length(&access.element.args[0]).min(1 << 31)))
    }

    /// Tries the thread and the iterations that make the form greatest, or least. If the index
    /// there is outside the array, returns it and that thread.
    fn witness(
        &self,
        analysis: &Analysis,
        access: &Access,
        greatest: bool,
    ) -> Option<(i64, [i64; 3])> {
        let index = self.linear(access.form.as_ref()?)?;
        let goes_up = |atom: &Expr| index.terms.get(atom).map(|&c| (c > 0) == greatest);
        let thread = [0, 1, 2].map(|axis| {
            let (last, group) = (self.geometry.grid[axis] - 1, self.geometry.group[axis]);
            let wish = |position| goes_up(&Expr::position(position, axis));
            let overall = wish(Position::Global).unwrap_or(greatest);
            let first =
                if wish(Position::Group).unwrap_or(overall) { last / group * group } else { 0 };
            last.min(first + if wish(Position::Local).unwrap_or(overall) { group - 1 } else { 0 })
        });
        let mut corner = World { thread: Some(thread), loops: BTreeMap::new(), ..*self };
        for enclosing in access.unguarded_in.as_ref()?.iter().map(|&k| &analysis.loops[k]) {
            let (first, end) = (
                corner.bounds(&enclosing.first).as_point()?,
                corner.bounds(&enclosing.end).as_point()?,
            );
            (first < end).then_some(())?;
            let value =
                if goes_up(&(&enclosing.var).into()).unwrap_or(greatest) { end - 1 } else { first };
            corner.loops.insert(enclosing.var.clone(), Interval::point(value));
        }
        let reached = corner.bounds(&access.index).as_point()?;
        (!(0..self.length(&access.element.args[0])).contains(&reached)).then_some((reached, thread))
    }
}

fn saturated(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Linear<'_> {
    fn range(&self, bounds: &dyn Fn(&Expr) -> Interval) -> Interval {
        let (mut low, mut high) = (self.constant, self.constant);
        for (atom, c) in &self.terms {
            let Interval { low: least, high: most } = bounds(atom);
            let ends = (c * i128::from(least), c * i128::from(most));
            (low, high) = (low + ends.0.min(ends.1), high + ends.0.max(ends.1));
        }
        Interval { low: saturated(low), high: saturated(high) }
    }

    /// Narrows `range`, the bounds of `self`, using `surplus >= 0`. That works only if the terms of
    /// `surplus` are a multiple of those of `self`.
    fn narrowed(&self, range: Interval, surplus: &Linear) -> Interval {
        let Some((own, theirs)) = self.terms.values().zip(surplus.terms.values()).next() else {
            return range;
        };
        let ratio = theirs.checked_div(*own).unwrap_or(0);
        let scaled = self.terms.iter().map(|(atom, c)| (*atom, c.saturating_mul(ratio)));
        if ratio == 0 || !scaled.eq(surplus.terms.iter().map(|(atom, c)| (*atom, *c))) {
            return range;
        }
        let room = surplus.constant.div_euclid(ratio.abs());
        match ratio > 0 {
            true => Interval { low: range.low.max(saturated(self.constant - room)), ..range },
            false => Interval { high: range.high.min(saturated(self.constant + room)), ..range },
        }
    }
}

/// For each access, whether it is proved inside its array. `parameters` has the value of each
/// `i32` parameter, and the length of each array.
pub fn check(
    analysis: &Analysis,
    geometry: &Geometry,
    parameters: &BTreeMap<Var, i64>,
) -> Result<Vec<bool>> {
    stack::for_trees(|| judge(analysis, geometry, parameters))
}

fn judge(
    analysis: &Analysis,
    geometry: &Geometry,
    parameters: &BTreeMap<Var, i64>,
) -> Result<Vec<bool>> {
    if geometry.grid.contains(&0) {
        return Ok(vec![true; analysis.accesses.len()]);
    }
    let mut world = World { geometry, parameters, thread: None, loops: BTreeMap::new() };
    for known in &analysis.loops {
        let range = Interval {
            low: world.bounds(&known.first).low,
            high: world.bounds(&known.end).high - 1,
        };
        world.loops.insert(known.var.clone(), range);
    }
    let verdict = |access: &Access| {
        if world.proves(access) {
            return Ok(true);
        }
        match [true, false]
            .into_iter()
            .find_map(|greatest| world.witness(analysis, access, greatest))
        {
            None => Ok(false),
            Some((index, [x, y, z])) => Err(invalid!(
                "{} would reach index {index} of {} elements, in thread ({x}, {y}, {z})",
                access.element,
                world.length(&access.element.args[0])
            )),
        }
    };
    analysis.accesses.iter().map(verdict).collect()
}
