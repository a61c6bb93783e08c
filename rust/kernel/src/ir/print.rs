//! Expressions as messages and reports show them. Statements are elided.

use super::{BOOL, Binary, Expr, Op, Type};
use std::fmt::{Display, Formatter, Result};

fn listed(args: &[Expr]) -> String {
    args.iter().map(Expr::to_string).collect::<Vec<_>>().join(", ")
}

fn applied(f: &mut Formatter, name: &str, args: &[Expr]) -> Result {
    write!(f, "{name}({})", listed(args))
}

/// How tightly an infix operator binds.
fn precedence(op: &Op) -> u8 {
    match op {
        Op::Binary(Binary::Mul | Binary::Div | Binary::Rem) => 2,
        Op::Binary(Binary::Add | Binary::Sub) => 1,
        Op::Binary(Binary::Min | Binary::Max) => 3,
        Op::Binary(_) | Op::If => 0,
        _ => 3,
    }
}

fn operand(expr: &Expr, least: u8) -> String {
    if precedence(&expr.op) < least { format!("({expr})") } else { expr.to_string() }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let args = &self.args;
        match &self.op {
            _ if self.size > 200 => f.write_str("..."),
            Op::Literal(_) if self.ty == Type::Unit => f.write_str("()"),
            Op::Literal(value) if self.ty == BOOL => write!(f, "{}", *value != 0),
            Op::Literal(bits) if self.ty.is_float() => {
                write!(f, "{:?}", f64::from_bits(*bits as u64))
            }
            Op::Literal(value) => write!(f, "{value}"),
            Op::Var(var) => f.write_str(&var.name),
            Op::Position(position, axis) => {
                write!(f, "{}.{}", position.text(), ["x", "y", "z"][*axis])
            }
            Op::Length => applied(f, "length", args),
            Op::Neg => write!(f, "-{}", operand(&args[0], 3)),
            Op::Not => applied(f, "not", args),
            Op::Binary(op @ (Binary::Min | Binary::Max)) => applied(f, op.text(), args),
            Op::Binary(op) => {
                let own = precedence(&self.op);
                write!(
                    f,
                    "{} {} {}",
                    operand(&args[0], own.max(1)),
                    op.text(),
                    operand(&args[1], own + 1)
                )
            }
            Op::Intrinsic(name) => applied(f, name, args),
            Op::Cast | Op::Make(_) => applied(f, &self.ty.to_string(), args),
            Op::Bitcast => applied(f, "bitcast", args),
            Op::Element(_) => write!(f, "{}[{}]", args[0], listed(&args[1..])),
            Op::Reduce(reduction) => applied(f, reduction.name(), args),
            Op::Field(k) => match &args[0].ty {
                Type::Composite(record) => {
                    write!(f, "{}.{}", args[0], record.cases[0].members[*k].0)
                }
                _ => write!(f, "{}.{}", args[0], ["re", "im"][*k]),
            },
            Op::If => write!(f, "if {} then {} else {}", args[0], args[1], args[2]),
            Op::Call(function) => applied(f, &function.name, args),
            Op::Atomic(op) => applied(f, &format!("atomic_{}", op.text()), args),
            Op::Assign => write!(f, "{} <- {}", args[0], args[1]),
            _ => f.write_str("..."),
        }
    }
}
