//! The numbers of one launch, and the ranges that they give to a kernel's indices.

use crate::access::Analysis;
use crate::affine::Form;
use crate::geometry::Geometry;
use crate::interval::{Interval, interval};
use crate::ir::{Expr, Op, Position, Space, Var};
use std::collections::BTreeMap;

/// Each `i32` parameter's value, each flat array's length, and each shaped one's extents.
pub type Numbers = BTreeMap<Var, Vec<i64>>;

pub struct World<'a> {
    pub(crate) analysis: &'a Analysis,
    pub(crate) geometry: &'a Geometry,
    pub(crate) parameters: &'a Numbers,
    /// One thread's global position, or `None` for all of them.
    pub(crate) thread: Option<[i64; 3]>,
    pub(crate) loops: BTreeMap<Var, Interval>,
}

/// A form with numbers for its coefficients.
#[derive(Clone)]
pub(crate) struct Linear<'a> {
    pub terms: BTreeMap<&'a Expr, i128>,
    pub constant: i128,
}

/// The value of an `i32` expression, if those of its variables decide it.
pub fn evaluate(expr: &Expr, value_of: &dyn Fn(&Var) -> Option<i64>) -> Option<i64> {
    interval(expr, &|part| value_of(part.as_var()?).map(Interval::point)).as_point()
}

impl<'a> World<'a> {
    pub fn new(analysis: &'a Analysis, geometry: &'a Geometry, parameters: &'a Numbers) -> Self {
        let mut world =
            World { analysis, geometry, parameters, thread: None, loops: BTreeMap::new() };
        for known in &analysis.loops {
            let (low, high) = (world.bounds(&known.first).low, world.bounds(&known.end).high - 1);
            world.loops.insert(known.var.clone(), Interval { low, high });
        }
        world
    }

    /// About how many nodes one thread runs inside its `for` loops. One whose bounds are not known
    /// counts as very long.
    pub fn nodes_in_loops(&self) -> usize {
        let mut rounds: Vec<usize> = Vec::new();
        for own in &self.analysis.loops {
            let Interval { low, high } = self.loops[&own.var];
            let outer = own.parent.map_or(1, |k| rounds[k]);
            rounds.push(outer.saturating_mul((high + 1 - low).max(0) as usize));
        }
        let nodes =
            rounds.iter().zip(&self.analysis.loops).map(|(n, it)| n.saturating_mul(it.size));
        nodes.fold(0, usize::saturating_add)
    }

    fn known(&self, expr: &Expr) -> Option<Interval> {
        let parameter = |expr: &Expr| {
            self.parameters.get(expr.as_var()?)?.first().copied().map(Interval::point)
        };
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

    pub(crate) fn bounds(&self, expr: &Expr) -> Interval {
        interval(expr, &|part| self.known(part))
    }

    pub(crate) fn extent(&self, array: &Var, axis: usize) -> i64 {
        match array.ty.as_array().expect("an array").space {
            Space::Device { .. } => self.parameters[array][axis],
            Space::Threadgroup { len } | Space::Private { len } => len as i64,
        }
    }

    pub(crate) fn linear<'f>(&self, form: &'f Form) -> Option<Linear<'f>> {
        let value = |factor: &Expr| self.bounds(factor).as_point();
        let terms = form.terms().iter().map(|(atom, c)| Some((atom, c.evaluate(&value)?.into())));
        Some(Linear {
            terms: terms.collect::<Option<_>>()?,
            constant: form.constant().evaluate(&value)?.into(),
        })
    }
}

pub(crate) fn saturated(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Linear<'_> {
    pub(crate) fn range(&self, bounds: &dyn Fn(&Expr) -> Interval) -> Interval {
        let (mut low, mut high) = (self.constant, self.constant);
        for (atom, c) in &self.terms {
            let Interval { low: least, high: most } = bounds(atom);
            let ends = (c * i128::from(least), c * i128::from(most));
            (low, high) = (low + ends.0.min(ends.1), high + ends.0.max(ends.1));
        }
        Interval { low: saturated(low), high: saturated(high) }
    }
}
