//! Comparisons that guard the edge of an array, such as `j + q < n`.
//!
//! One holds on a single stretch of some loop, its *home*, for every round of the short loops
//! inside that. The host gives the stretch a copy of the loop with no test, since masked vector
//! accesses are slow, or missing, on many processors.

use crate::affine::Form;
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

impl Edge {
    /// With the variable of its home, or `None` for the threads along x. `around` are the loops
    /// that the comparison is in, outermost first.
    pub(crate) fn new(
        (comparison, outcome): (&Expr, bool),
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
        let (lesser, greater) = (side(forms[0])?, side(forms[1])?);
        let edge =
            Edge { comparison: comparison.address(), outcome, lesser, greater, gap: fact.gap };
        Some((home.cloned(), edge))
    }
}
