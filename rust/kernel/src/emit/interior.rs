//! The part of a row of threads that takes the first branch of a kernel's last `if`.
//!
//! Guards such as `x > 0 && x < width - 1` hold on one stretch of each row. The C entry gives that
//! stretch a loop with no test, since masked vector stores are slow, or missing, on many CPUs.

use crate::affine::{Lets, is_opaque};
use crate::ir::{Binary, Expr, Op, Position};
use crate::program::Program;

/// Past this, an inlined condition is not worth emitting again.
const MAX_NODES: usize = 512;

/// One conjunct of the condition. Its expression is the same along a row.
#[derive(Clone)]
pub(super) enum Bound {
    Holds(Expr),
    /// `x >= expr + gap`
    From(Expr, i32),
    /// `x < expr + gap`
    Below(Expr, i32),
}

#[derive(Clone)]
pub(super) struct Interior {
    branch: Expr,
    pub bounds: Vec<Bound>,
}

fn gather(condition: &Expr, program: &Program, bounds: &mut Vec<Bound>) -> Option<()> {
    let varies = |part: &Expr| match &part.op {
        Op::Position(Position::Global | Position::Local | Position::Group, 0) => true,
        Op::Var(var) => !program.parameters.contains(var),
        op => is_opaque(part) || matches!(op, Op::Intrinsic(_)),
    };
    let is_steady = |expr: &Expr| expr.find(varies).is_none();
    let args = &condition.args;
    let bound = match condition.op {
        _ if is_steady(condition) => Bound::Holds(condition.clone()),
        Op::If if args[2].as_literal() == Some(0) => {
            return args[..2].iter().try_for_each(|part| gather(part, program, bounds));
        }
        Op::Binary(op) => {
            let side = args.iter().position(|arg| arg.op == Op::Position(Position::Global, 0))?;
            let other = Some(args[1 - side].clone()).filter(is_steady)?;
            match (op, side) {
                (Binary::Ge, 0) | (Binary::Le, 1) => Bound::From(other, 0),
                (Binary::Gt, 0) | (Binary::Lt, 1) => Bound::From(other, 1),
                (Binary::Lt, 0) | (Binary::Gt, 1) => Bound::Below(other, 0),
                (Binary::Le, 0) | (Binary::Ge, 1) => Bound::Below(other, 1),
                _ => return None,
            }
        }
        _ => return None,
    };
    bounds.push(bound);
    Some(())
}

impl Interior {
    pub(super) fn of(program: &Program) -> Option<Interior> {
        let (mut lets, mut last, mut bounds) = (Lets::default(), &program.body, Vec::new());
        while last.is_link() {
            if let Op::Let(var) = &last.op {
                lets.define(var, &last.args[0]);
            }
            last = &last.args[1];
        }
        (last.op == Op::If).then_some(())?;
        let condition = lets.inline(&last.args[0]);
        (condition.size <= MAX_NODES).then_some(())?;
        gather(&condition, program, &mut bounds)?;
        Some(Interior { branch: last.clone(), bounds })
    }

    pub(super) fn decides(&self, branch: &Expr) -> bool {
        std::ptr::eq(&*self.branch, &**branch)
    }
}
