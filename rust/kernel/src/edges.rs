//! Comparisons that guard the edge of an array, such as `j + q < n`.
//!
//! One holds on a single stretch of some loop, its *home*, for every round of the short loops
//! inside that. The host gives the stretch a copy of the loop with no test, since masked vector
//! accesses are slow, or missing, on many processors.
//!
//! Off that stretch, a tile crosses the edge. A short loop that does nothing where the comparison
//! fails is then *clipped* to the rounds where it holds, and again needs no test.

use crate::affine::{Form, is_opaque};
use crate::facts::{Fact, Loop, counter, is_linear_in};
use crate::ir::{Expr, I32, Op, Var};

/// A loop with no more rounds than this spans a tile, and is not worth cutting.
const SHORT: i64 = 64;

/// A side of the comparison is `slope * counter + rest + d`, modulo 2^32, for a `d` in `spread`.
pub(crate) struct Side {
    pub slope: Expr,
    pub rest: Expr,
    pub spread: (i64, i64),
}

pub(crate) struct Edge {
    /// The address of the comparison in its program.
    pub comparison: usize,
    /// What it gives if `lesser + gap <= greater`.
    pub outcome: bool,
    pub lesser: Side,
    pub greater: Side,
    pub gap: i64,
}

/// The least and the most that a short loop adds to a form.
fn spread(form: &Form, short: &Loop) -> Option<(i64, i64)> {
    let (first, last) = short.fixed_range().filter(|_| short.var.ty == I32)?;
    let step = i32::try_from(form.coefficient(&(&short.var).into()).as_constant()?).ok()?;
    let ends = [first, last].map(|i| i64::from(step) * i);
    let is_small = last - first < SHORT && ends.iter().all(|end| end.abs() < 1 << 32);
    (is_small && is_linear_in(form, Some(&short.var)))
        .then(|| (ends[0].min(ends[1]), ends[0].max(ends[1])))
}

fn mentions(form: &Form, wanted: impl Fn(&Expr) -> bool) -> bool {
    form.terms().keys().any(|atom| atom.find(&wanted).is_some())
}

/// The condition without which a loop's body does nothing at all, not even a load that may fault.
pub(crate) fn only_guard(body: &Expr) -> Option<&Expr> {
    let is_plain = |expr: &Expr| expr.find(is_opaque).is_none();
    let (links, last) = body.chain();
    links.iter().all(|link| is_plain(&link.args[0])).then_some(())?;
    match (&last.op, &last.args[..]) {
        (Op::For(_), [first, end, inner]) if is_plain(first) && is_plain(end) => only_guard(inner),
        (Op::If, [condition, _, otherwise]) if is_plain(condition) && is_plain(otherwise) => {
            Some(condition)
        }
        _ => None,
    }
}

impl Edge {
    fn along(
        (comparison, outcome): (&Expr, bool),
        fact: &Fact,
        home: Option<&Var>,
        short: &[&Loop],
    ) -> Option<Edge> {
        let side = |form: &Form| {
            is_linear_in(form, home).then_some(())?;
            let spreads = short.iter().filter_map(|own| spread(form, own));
            let mut moving: Vec<Expr> = short.iter().map(|own| (&own.var).into()).collect();
            moving.push(counter(home));
            Some(Side {
                slope: form.coefficient(&counter(home)).to_expr(&I32).ok()?,
                rest: form.without(&moving).to_expr(&I32).ok()?,
                spread: spreads.fold((0, 0), |all, own| (all.0 + own.0, all.1 + own.1)),
            })
        };
        let (lesser, greater) = (side(&fact.lesser)?, side(&fact.greater)?);
        Some(Edge { comparison: comparison.address(), outcome, lesser, greater, gap: fact.gap })
    }

    /// As it clips `own`, if that is short and is the last of the loops that the comparison
    /// depends on. `inside` are the loops that begin within `own`.
    pub(crate) fn clipping(
        comparison: (&Expr, bool),
        fact: &Fact,
        (own, inside): (&Loop, &[Loop]),
    ) -> Option<Edge> {
        let forms = [&fact.lesser, &fact.greater];
        let uses = |it: &Loop| {
            forms.iter().any(|form| mentions(form, |part| part.as_var() == Some(&it.var)))
        };
        let is_short = forms.iter().all(|form| spread(form, own).is_some());
        (is_short && uses(own) && !inside.iter().any(uses)).then_some(())?;
        Edge::along(comparison, fact, Some(&own.var), &[])
    }

    /// With the variable of its home, or `None` for the threads along x. `around` are the loops
    /// that the comparison is in, outermost first.
    pub(crate) fn new(
        comparison: (&Expr, bool),
        fact: &Fact,
        mut around: Vec<&Loop>,
    ) -> Option<(Option<Var>, Edge)> {
        let forms = [&fact.lesser, &fact.greater];
        let any = |wanted: &dyn Fn(&Expr) -> bool| forms.iter().any(|it| mentions(it, wanted));
        around.retain(|own| any(&|part| part.as_var() == Some(&own.var)));
        let is_short = |own: &&Loop| forms.iter().all(|form| spread(form, own).is_some());
        let short =
            around.split_off(around.iter().rposition(|it| !is_short(it)).map_or(0, |k| k + 1));
        let home = around.last().map(|own| &own.var);
        (home.is_some() || any(&|part| matches!(part.op, Op::Position(..)))).then_some(())?;
        Some((home.cloned(), Edge::along(comparison, fact, home, &short)?))
    }
}
