//! Replacing immutable variables by their values, so that an index is one expression.

use crate::ir::{Expr, Op, Var};
use std::collections::BTreeMap;

/// A variable that stands for more nodes than this is not inlined.
const MAX_INLINED: usize = 512;

/// What the immutable variables in scope stand for.
#[derive(Default)]
pub(crate) struct Lets(BTreeMap<Var, Expr>);

impl Lets {
    pub(crate) fn define(&mut self, var: &Var, value: &Expr) {
        if !var.is_mutable && var.ty.dtype().is_some() {
            let value = self.inline(value);
            if value.size <= MAX_INLINED {
                self.0.insert(var.clone(), value);
            }
        }
    }

    pub(crate) fn inline(&mut self, whole: &Expr) -> Expr {
        let mut expr = whole;
        while let Op::Let(var) = &expr.op
            && !var.is_mutable
            && !expr.args[0].has_effects
        {
            self.define(var, &expr.args[0]);
            expr = &expr.args[1];
        }
        match &expr.op {
            Op::Var(var) => self.0.get(var).unwrap_or(expr).clone(),
            _ if expr.args.is_empty() || is_opaque(expr) => expr.clone(),
            op => {
                let args = expr.args.iter().map(|arg| self.inline(arg)).collect();
                Expr::node(op.clone(), expr.ty.clone(), args).unwrap_or_else(|_| expr.clone())
            }
        }
    }
}

/// Whether this node reads memory, or runs statements that might.
pub(crate) fn is_opaque(expr: &Expr) -> bool {
    !matches!(
        expr.op,
        Op::Literal(_)
            | Op::Var(_)
            | Op::Position(..)
            | Op::Length
            | Op::Neg
            | Op::Not
            | Op::Binary(_)
            | Op::Intrinsic(_)
            | Op::Cast
            | Op::Bitcast
            | Op::If
            | Op::Field(_)
            | Op::Make(_)
    )
}
