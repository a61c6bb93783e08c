//! What each built-in operation computes. The contract suite holds this to `core::number`.

use super::{Body, Sure, add, both, cast, choose, div, eq, le, lt, max, min, mul, number, sub};
use nx_array_core::{Dtype, Kind, Result};
use nx_array_cpu::elementwise::Op;
use nx_array_kernel::ir::{Expr, Type};

/// The type, among those with arithmetic, that holds every value of `dtype`. Storing keeps the low
/// bits of an integer, and rounds a float once.
pub(crate) fn computed_as(dtype: Dtype) -> Dtype {
    match dtype {
        Dtype::Float64 | Dtype::Int64 | Dtype::Uint64 | Dtype::Complex64 | Dtype::Complex128 => {
            dtype
        }
        Dtype::Uint32 => Dtype::Int64,
        _ if dtype.kind() == Kind::Float => Dtype::Float32,
        _ => Dtype::Int32,
    }
}

fn intrinsic(name: &str, x: &Expr) -> Expr {
    Expr::intrinsic(name, vec![x.clone()]).sure()
}

/// `op` of values of one computed type.
pub(crate) fn apply(op: Op, x: &[Expr]) -> Result<Expr> {
    let (a, b) = (&x[0], &x[x.len() - 1]);
    if a.ty.members(0).is_some() {
        return complex(op, a, b);
    }
    Ok(match op {
        Op::Add => add(a, b),
        Op::Sub => sub(a, b),
        Op::Mul => mul(a, b),
        Op::Div => div(a, b),
        Op::Minimum => min(a, b),
        Op::Maximum => max(a, b),
        Op::Neg => a.negated()?,
        Op::Abs if a.ty.is_float() => intrinsic("fabs", a),
        Op::Abs => choose(&lt(a, &number(a, 0)), &a.negated()?, a),
        Op::Sqrt => intrinsic("sqrt", a),
        Op::Round => intrinsic("rint", a),
        Op::Equal => eq(a, b),
        Op::Less => lt(a, b),
        Op::Where => unreachable!("it only chooses, in `of_stored`"),
    })
}

/// `op` of values as they are stored.
pub(crate) fn of_stored(op: Op, stored: &[Expr]) -> Result<Expr> {
    if op == Op::Where {
        return stored[0].select(&stored[1], &stored[2]);
    }
    let (dtype, mut body) = (stored[0].ty.dtype().expect("an element"), Body::default());
    let values: Vec<Expr> =
        stored.iter().map(|x| body.bind("x", cast(x, computed_as(dtype)))).collect();
    body.giving(apply(op.meaning(dtype), &values)?)
}

fn complex(op: Op, a: &Expr, b: &Expr) -> Result<Expr> {
    let ([ar, ai], [br, bi]) = ([a.field(0)?, a.field(1)?], [b.field(0)?, b.field(1)?]);
    let make = |re: Expr, im: Expr| Expr::make(&a.ty, 0, vec![re, im]);
    let (zero, mut body) = (number(&ar, 0), Body::default());
    match op {
        Op::Add => make(add(&ar, &br), add(&ai, &bi)),
        Op::Sub => make(sub(&ar, &br), sub(&ai, &bi)),
        Op::Mul => make(sub(&mul(&ar, &br), &mul(&ai, &bi)), add(&mul(&ar, &bi), &mul(&ai, &br))),
        Op::Neg => make(ar.negated()?, ai.negated()?),
        Op::Equal => Ok(both(&eq(&ar, &br), &eq(&ai, &bi))),
        Op::Div => {
            let by_real =
                body.bind("by_real", le(&intrinsic("fabs", &bi), &intrinsic("fabs", &br)));
            let (large, small) = (
                body.bind("large", choose(&by_real, &br, &bi)),
                body.bind("small", choose(&by_real, &bi, &br)),
            );
            let ratio = body.bind("ratio", div(&small, &large));
            let scale = body.bind("scale", add(&large, &mul(&small, &ratio)));
            let re = choose(&by_real, &add(&ar, &mul(&ai, &ratio)), &add(&mul(&ar, &ratio), &ai));
            let im = choose(&by_real, &sub(&ai, &mul(&ar, &ratio)), &sub(&mul(&ai, &ratio), &ar));
            let (by_zero, quotient) = (
                make(div(&ar, &zero), div(&ai, &zero))?,
                make(div(&re, &scale), div(&im, &scale))?,
            );
            body.giving(choose(&both(&eq(&br, &zero), &eq(&bi, &zero)), &by_zero, &quotient))
        }
        Op::Abs => {
            let (x, y) =
                (body.bind("x", intrinsic("fabs", &ar)), body.bind("y", intrinsic("fabs", &ai)));
            let (large, small) = (choose(&lt(&x, &y), &y, &x), choose(&lt(&x, &y), &x, &y));
            let ratio = body.bind("ratio", choose(&eq(&small, &zero), &zero, &div(&small, &large)));
            let finite =
                mul(&large, &intrinsic("sqrt", &add(&number(&x, 1), &mul(&ratio, &ratio))));
            let infinity = Expr::float(&x.ty, f64::INFINITY)?;
            let re = choose(
                &eq(&x, &infinity),
                &infinity,
                &choose(&eq(&y, &infinity), &infinity, &finite),
            );
            body.giving(make(re, zero)?)
        }
        _ => unreachable!("the door's caller has refused it"),
    }
}

/// What adding changes nothing of, not even the sign of a zero.
pub(crate) fn nothing(ty: &Type) -> Result<Expr> {
    match ty.members(0) {
        Some(parts) => Expr::make(ty, 0, parts.iter().map(nothing).collect::<Result<_>>()?),
        None => Expr::integer(ty, 0).or_else(|_| Expr::float(ty, -0.0)),
    }
}
