//! The definitions of `nx_array_ops` as pieces of kernels.

use crate::body::Body;
use crate::ir::Expr;
use crate::traced::{Symbolic, Traceable, Traced, Tuple, trace};
use nx_array_core::element::Complex;
use nx_array_core::{Dtype, Result};
use nx_array_ops::elementwise::Definition;
use nx_array_ops::family::Instance;
use nx_array_ops::number::{Float, Number};
use nx_array_ops::{Op, maths};

/// One function of a definition, at one type. Each of its arguments, and its result, is a list: a
/// state has an expression for each field.
#[derive(Clone, Copy)]
pub struct Step(pub fn(&[&[Expr]]) -> Vec<Expr>);

impl Step {
    /// Appends the statements that it needs. The arguments are converted to the types that it
    /// takes.
    pub fn apply(self, body: &mut Body, arguments: &[&[Expr]]) -> Vec<Expr> {
        trace(body, || self.0(arguments))
    }

    /// [`Step::apply`], for a result that is one value.
    pub fn value(self, body: &mut Body, arguments: &[&[Expr]]) -> Expr {
        self.apply(body, arguments).remove(0)
    }

    /// Its value for one list, after the statements that it needs.
    pub(crate) fn alone(self, inputs: &[Expr]) -> Result<Expr> {
        let mut body = Body::default();
        let result = self.value(&mut body, &[inputs]);
        body.giving(result)
    }
}

pub fn listed(value: impl Symbolic) -> Vec<Expr> {
    vec![value.to_expr()]
}

/// An elementwise operation. Each step takes the inputs.
pub struct Formula {
    pub usual: Step,
    /// Whether they are rare ones, and the result if so.
    pub rare: Option<[Step; 2]>,
}

impl<D, T: Traceable> Instance<D, T> for Formula
where
    D: Definition<T::Symbol, Inputs: Tuple, Output: Symbolic>,
{
    fn make() -> Formula {
        let usual = Step(|x| listed(D::apply(Tuple::of_exprs(x[0]))));
        if const { !D::HAS_RARE_CASE } {
            Formula { usual, rare: None }
        } else {
            let is_rare = Step(|x| listed(D::is_rare(Tuple::of_exprs(x[0]))));
            Formula {
                usual,
                rare: Some([is_rare, Step(|x| listed(D::apply_rare(Tuple::of_exprs(x[0]))))]),
            }
        }
    }
}

/// The intrinsics that are exact, and so the same in every compiler.
const EXACT: [&str; 9] =
    ["sqrt", "floor", "ceil", "trunc", "rint", "fabs", "fmod", "copysign", "fma"];

pub(crate) fn is_exact(intrinsic: &str) -> bool {
    EXACT.contains(&intrinsic)
}

fn of_no_operation<F: Symbolic + Float>(name: &str) -> Option<Formula> {
    let usual = match name {
        "cbrt" => Step(|x| listed(maths::cbrt(F::of_expr(&x[0][0])))),
        "hypot" => Step(|x| {
            let (re, im): (F, F) = Tuple::of_exprs(x[0]);
            listed(Complex { re, im }.magnitude().re)
        }),
        _ => return None,
    };
    Some(Formula { usual, rare: None })
}

impl Formula {
    /// That of an intrinsic that is not exact, at `Float32` or `Float64`, with its count of inputs.
    pub(crate) fn of_intrinsic(name: &str, dtype: Dtype) -> Option<(Formula, usize)> {
        let op = Op::named(name).filter(|op| op.signature().is_maths);
        let formula = match op {
            Some(op) => op.instance(dtype),
            None if dtype == Dtype::Float32 => of_no_operation::<Traced<f32>>(name),
            None => of_no_operation::<Traced<f64>>(name),
        };
        let inputs = op.map_or(1 + usize::from(name == "hypot"), |op| op.signature().inputs.len());
        Some((formula?, inputs))
    }

    pub fn of(&self, inputs: &[Expr]) -> Result<Expr> {
        let usual = self.usual.alone(inputs)?;
        match self.rare {
            None => Ok(usual),
            Some([is_rare, rare]) => is_rare.alone(inputs)?.select(&rare.alone(inputs)?, &usual),
        }
    }
}
