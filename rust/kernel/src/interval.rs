//! Bounds on the value of an `i32` expression. Where all is known, that is its exact value.

use crate::ir::{Binary, Expr, I32, Op};

/// Empty if `low > high`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Interval {
    pub low: i64,
    pub high: i64,
}

impl Interval {
    pub(crate) const ANY: Interval = Interval { low: i32::MIN as i64, high: i32::MAX as i64 };

    pub(crate) fn point(value: i64) -> Interval {
        Interval { low: value, high: value }
    }

    pub(crate) fn below(end: i64) -> Interval {
        Interval { low: 0, high: end - 1 }
    }

    pub(crate) fn as_point(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub(crate) fn is_within(self, outer: Interval) -> bool {
        outer.low <= self.low && self.high <= outer.high
    }

    /// The hull of a function that is monotonic in each argument.
    fn corners(a: Interval, b: Interval, f: impl Fn(i64, i64) -> i64) -> Interval {
        let values = [f(a.low, b.low), f(a.low, b.high), f(a.high, b.low), f(a.high, b.high)];
        Interval {
            low: values.into_iter().fold(i64::MAX, i64::min),
            high: values.into_iter().fold(i64::MIN, i64::max),
        }
    }
}

fn exact(op: Binary, a: i32, b: i32) -> i32 {
    match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div | Binary::Rem if b == 0 => 0,
        Binary::Div => a.wrapping_div(b),
        Binary::Rem => a.wrapping_rem(b),
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a.wrapping_shl(b as u32),
        Binary::Shr => a.wrapping_shr(b as u32),
        Binary::UnsignedShr => (a as u32).wrapping_shr(b as u32) as i32,
        _ => unreachable!("a comparison is not an i32"),
    }
}

fn combine(op: Binary, a: Interval, b: Interval) -> Interval {
    if let (Some(a), Some(b)) = (a.as_point(), b.as_point()) {
        return Interval::point(exact(op, a as i32, b as i32).into());
    }
    let is_a_shift = b.is_within(Interval::below(32));
    let unwrapped = match op {
        _ if a.is_empty() || b.is_empty() => Interval::ANY,
        Binary::Add => Interval::corners(a, b, |a, b| a + b),
        Binary::Sub => Interval::corners(a, b, |a, b| a - b),
        Binary::Mul => Interval::corners(a, b, |a, b| a * b),
        Binary::Min => Interval::corners(a, b, i64::min),
        Binary::Max => Interval::corners(a, b, i64::max),
        Binary::Div if b.low > 0 => Interval::corners(a, b, |a, b| a / b),
        Binary::Rem if b.low > 0 => {
            Interval { low: a.low.clamp(1 - b.high, 0), high: a.high.clamp(0, b.high - 1) }
        }
        Binary::And if b.low >= 0 => {
            Interval { low: 0, high: if a.low >= 0 { a.high.min(b.high) } else { b.high } }
        }
        Binary::Shl if is_a_shift => Interval::corners(a, b, |a, b| a << b),
        Binary::Shr if is_a_shift => Interval::corners(a, b, |a, b| a >> b),
        Binary::UnsignedShr if is_a_shift && a.low >= 0 => Interval::corners(a, b, |a, b| a >> b),
        _ => Interval::ANY,
    };
    if unwrapped.is_within(Interval::ANY) { unwrapped } else { Interval::ANY }
}

/// `known` gives the bounds of variables, positions and lengths.
pub(crate) fn interval(expr: &Expr, known: &dyn Fn(&Expr) -> Option<Interval>) -> Interval {
    if expr.ty != I32 {
        return Interval::ANY;
    }
    let arg = |k: usize| interval(&expr.args[k], known);
    known(expr).unwrap_or_else(|| match expr.op {
        Op::Literal(value) => Interval::point(value),
        Op::Neg => combine(Binary::Sub, Interval::point(0), arg(0)),
        Op::Not => combine(Binary::Sub, Interval::point(-1), arg(0)),
        Op::Binary(op) => combine(op, arg(0), arg(1)),
        Op::If => {
            let (a, b) = (arg(1), arg(2));
            Interval { low: a.low.min(b.low), high: a.high.max(b.high) }
        }
        _ => Interval::ANY,
    })
}
