//! Checking a launch before it runs.
//!
//! An access is *proved* when bounds on its affine form lie inside its array. It is *refused* only
//! on a witness: a thread and an iteration that surely reach it, with an index that is outside.
//! Any other is checked as it runs.

use crate::access::{Access, Coordinate};
use crate::affine::WhyNoForm;
use crate::facts::Fact;
use crate::interval::Interval;
use crate::ir::{Expr, Position};
use crate::world::{Linear, World, saturated};
use std::collections::BTreeMap;

/// The most facts that one proof adds up, and the most multiples of one that it tries.
const MOST_COMBINED: usize = 4;

pub enum Verdict {
    Proved,
    /// This coordinate has no form, or has one with this range.
    Checked(usize, Option<(i64, i64)>),
    /// With the reason.
    Refused(String),
}

type Bounds<'a> = dyn Fn(&Expr) -> Interval + 'a;

impl<'f> Linear<'f> {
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

    fn plus(&self, multiple: i128, other: &Linear<'f>) -> Linear<'f> {
        let mut sum = self.clone();
        other
            .terms
            .iter()
            .for_each(|(atom, c)| *sum.terms.entry(atom).or_default() += multiple * c);
        sum.constant += multiple * other.constant;
        sum
    }

    /// A bound on `sign * self`. Adding a multiple of a surplus cannot lower its value, but may
    /// cancel some atoms: with `j + q < n`, `i * n + j + q` is at most `i * n + n - 1`.
    fn greatest(&self, sign: i128, surpluses: &[Linear<'f>], bounds: &Bounds) -> i64 {
        let mut best = Linear { terms: BTreeMap::new(), constant: 0 }.plus(sign, self);
        let is_small = |c: &i128| c.abs() < 1 << 32;
        for _ in 0..MOST_COMBINED {
            let mut sums = Vec::new();
            for surplus in surpluses.iter().filter(|it| it.terms.values().all(is_small)) {
                let cancelling = |(atom, c)| Some(-best.terms.get(atom)? / c).filter(|k| *k > 0);
                let multiples = surplus.terms.iter().filter_map(cancelling).filter(is_small);
                sums.extend(multiples.take(MOST_COMBINED).map(|k| best.plus(k, surplus)));
            }
            let high = |sum: &Linear| sum.range(bounds).high;
            match sums.into_iter().min_by_key(high) {
                Some(sum) if high(&sum) < high(&best) => best = sum,
                _ => break,
            }
        }
        best.range(bounds).high
    }
}

impl World<'_> {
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

    /// The range of an index under some facts, or enough of it to show that it is `wanted`.
    fn range(&self, index: &Linear, access: &Access, wanted: Interval) -> Interval {
        let plain = index.range(&|atom| self.bounds(atom));
        if plain.is_within(wanted) {
            return plain;
        }
        let surpluses: Vec<Linear> =
            access.context.facts.iter().filter_map(|fact| self.surplus(fact)).collect();
        let narrowed = |atom: &Expr| {
            let alone = Linear { terms: [(atom, 1)].into(), constant: 0 };
            surpluses
                .iter()
                .fold(self.bounds(atom), |bounds, surplus| alone.narrowed(bounds, surplus))
        };
        let atoms = surpluses.iter().chain([index]).flat_map(|it| it.terms.keys());
        let known: BTreeMap<&Expr, Interval> = atoms.map(|&atom| (atom, narrowed(atom))).collect();
        // The conditions contradict each other, so no thread reaches the access.
        if let Some(empty) = known.values().find(|bounds| bounds.is_empty()) {
            return *empty;
        }
        let bounds = |atom: &Expr| known[atom];
        let combined = Interval {
            low: index.greatest(-1, &surpluses, &bounds).saturating_neg(),
            high: index.greatest(1, &surpluses, &bounds),
        };
        surpluses.iter().fold(combined, |range, surplus| index.narrowed(range, surplus))
    }

    /// Tries the thread and the iterations that make the form greatest, or least. If the index
    /// there is outside the array, returns it and that thread.
    fn witness(&self, access: &Access, axis: usize, greatest: bool) -> Option<(i64, [i64; 3])> {
        let coordinate = Some(&access.coordinates[axis]).filter(|_| !access.context.is_guarded)?;
        let index = self.linear(coordinate.form.as_ref().ok()?)?;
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
        for enclosing in access.context.loops.iter().map(|&k| &self.analysis.loops[k]) {
            let (first, end) = (
                corner.bounds(&enclosing.first).as_point()?,
                corner.bounds(&enclosing.end).as_point()?,
            );
            (first < end).then_some(())?;
            let value =
                if goes_up(&(&enclosing.var).into()).unwrap_or(greatest) { end - 1 } else { first };
            corner.loops.insert(enclosing.var.clone(), Interval::point(value));
        }
        let reached = corner.bounds(&coordinate.index).as_point()?;
        (!(0..self.extent(access.array(), axis)).contains(&reached)).then_some((reached, thread))
    }

    fn coordinate_verdict(&self, access: &Access, axis: usize) -> Verdict {
        let form = access.coordinates[axis].form.as_ref().ok();
        let Some(index) = form.and_then(|form| self.linear(form)) else {
            return Verdict::Checked(axis, None);
        };
        // Past 2^31, the expression would wrap away from its form.
        let wanted = Interval::below(self.extent(access.array(), axis).min(1 << 31));
        let range = self.range(&index, access, wanted);
        if range.is_empty() || range.is_within(wanted) {
            return Verdict::Proved;
        }
        match [true, false].into_iter().find_map(|greatest| self.witness(access, axis, greatest)) {
            None => Verdict::Checked(axis, Some((range.low, range.high))),
            Some((index, [x, y, z])) => Verdict::Refused(format!(
                "{} would reach index {index} of {}, in thread ({x}, {y}, {z})",
                access.element,
                self.elements(access, axis)
            )),
        }
    }

    fn elements(&self, access: &Access, axis: usize) -> String {
        let (array, extent) = (access.array(), self.extent(access.array(), axis));
        match array.ty.rank() {
            Some(_) => format!("{extent} along axis {axis}"),
            None => format!("{extent} elements"),
        }
    }

    pub fn verdict(&self, access: &Access) -> Verdict {
        let axes = if self.geometry.grid.contains(&0) { 0 } else { access.coordinates.len() };
        let verdicts = (0..axes).map(|axis| self.coordinate_verdict(access, axis));
        verdicts.fold(Verdict::Proved, |worst, own| match (&worst, &own) {
            (Verdict::Proved, _) | (Verdict::Checked(..), Verdict::Refused(_)) => own,
            _ => worst,
        })
    }

    /// `None` if it is proved.
    pub fn why_unproved(&self, access: &Access) -> Option<String> {
        let (axis, range) = match self.verdict(access) {
            Verdict::Proved => return None,
            Verdict::Refused(why) => return Some(why),
            Verdict::Checked(axis, range) => (axis, range),
        };
        let Coordinate { form, .. } = &access.coordinates[axis];
        let index = &access.element.args[1 + axis];
        Some(match (form, range) {
            (_, Some((low, high))) => format!(
                "{index} is only known to be from {low} to {high}, and there are {}",
                self.elements(access, axis)
            ),
            (Err((WhyNoForm::WideIndex, part)), _) => format!("{part} has 64 bits"),
            (Err((WhyNoForm::UnknownVariable, part)), _) => match part.as_var() {
                Some(var) if var.is_mutable => format!("{part} is mutable"),
                _ if access.context.is_in_helper => format!("{part} is a helper's own variable"),
                _ => format!("{part} comes from a match, or from too long a computation"),
            },
            (Err((_, part)), _) => format!("{part} comes from memory, a helper or statements"),
            (Ok(_), None) => format!("a factor of {index} is not known as an i32"),
        })
    }
}
