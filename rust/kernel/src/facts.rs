//! What conditions and loops say of the numbers inside them.

use crate::affine::Form;
use crate::ir::{Expr, Op, Position, Var};

/// `lesser + gap <= greater`, as `i32`s.
pub(crate) struct Fact {
    pub lesser: Form,
    pub greater: Form,
    pub gap: i64,
}

pub(crate) struct Loop {
    pub var: Var,
    pub first: Expr,
    pub end: Expr,
    /// The nodes of its body.
    pub size: usize,
    /// The loop that it is in, as an index into `Analysis::loops`.
    pub parent: Option<usize>,
}

impl Loop {
    /// Its first and last values, if its bounds are literals.
    pub(crate) fn fixed_range(&self) -> Option<(i64, i64)> {
        Some((self.first.as_literal()?, self.end.as_literal()?.checked_sub(1)?))
    }
}

/// What a loop on the host counts: its variable or, for `None`, the threads along x.
pub(crate) fn counter(var: Option<&Var>) -> Expr {
    var.map_or_else(|| Expr::position(Position::Global, 0), Expr::from)
}

/// Whether a form is a multiple of that counter, plus something that stays the same as it counts.
pub(crate) fn is_linear_in(form: &Form, var: Option<&Var>) -> bool {
    let moves = |part: &Expr| match part.op {
        Op::Position(Position::Global | Position::Local | Position::Group, 0) => var.is_none(),
        _ => var.is_some() && part.as_var() == var,
    };
    let counter = counter(var);
    form.terms().keys().all(|atom| *atom == counter || atom.find(moves).is_none())
}
