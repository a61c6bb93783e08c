//! Integer combinations of products of uniform expressions.

use crate::ir::{Binary, Expr};
use nx_array_core::Result;
use std::collections::BTreeMap;

/// Past these, a product is not multiplied out.
const MAX_TERMS: usize = 32;
const MAX_DEGREE: usize = 16;

/// Maps each product, as its sorted factors, to its multiplier, which is never 0. Where arithmetic
/// would overflow, the operations give `None`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Polynomial(BTreeMap<Vec<Expr>, i64>);

/// `a * b`, without a factor of 1.
pub(super) fn times(a: Expr, b: Expr) -> Result<Expr> {
    match (a.as_literal(), b.as_literal()) {
        (Some(1), _) => Ok(b),
        (_, Some(1)) => Ok(a),
        _ => a.binary(Binary::Mul, &b),
    }
}

/// The sum of the terms, or `zero`.
pub(super) fn total(mut terms: impl Iterator<Item = Result<Expr>>, zero: Expr) -> Result<Expr> {
    let first = terms.next().unwrap_or(Ok(zero))?;
    terms.try_fold(first, |sum, term| sum.binary(Binary::Add, &term?))
}

impl Polynomial {
    pub fn constant(value: i64) -> Polynomial {
        Polynomial((value != 0).then_some((Vec::new(), value)).into_iter().collect())
    }

    pub(super) fn factor(uniform: Expr) -> Polynomial {
        Polynomial([(vec![uniform], 1)].into())
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.0.keys().all(Vec::is_empty).then(|| self.0.values().sum())
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_a_sum(&self) -> bool {
        self.0.len() > 1
    }

    fn add_term(&mut self, product: Vec<Expr>, multiplier: i64) -> Option<()> {
        let sum = self.0.remove(&product).unwrap_or(0).checked_add(multiplier)?;
        if sum != 0 {
            self.0.insert(product, sum);
        }
        Some(())
    }

    pub fn plus(&self, other: &Polynomial) -> Option<Polynomial> {
        let mut sum = self.clone();
        other
            .0
            .iter()
            .try_for_each(|(product, &multiplier)| sum.add_term(product.clone(), multiplier))?;
        Some(sum)
    }

    /// Also `None` if the product is too large to multiply out.
    pub fn times(&self, other: &Polynomial) -> Option<Polynomial> {
        let mut result = Polynomial::default();
        let terms = self.0.len() * other.0.len();
        (terms <= MAX_TERMS.max(self.0.len()).max(other.0.len())).then_some(())?;
        for (left, a) in &self.0 {
            for (right, b) in &other.0 {
                let mut product = [&left[..], right].concat();
                (product.len() <= MAX_DEGREE).then_some(())?;
                product.sort();
                result.add_term(product, a.checked_mul(*b)?)?;
            }
        }
        Some(result)
    }

    /// The exact quotient, if `divisor` is one monomial that divides every term.
    pub fn divided_by(&self, divisor: &Polynomial) -> Option<Polynomial> {
        let (factors, &by) = divisor.0.iter().next().filter(|_| !divisor.is_a_sum())?;
        let divide = |(product, &multiplier): (&Vec<Expr>, &i64)| {
            let mut left = product.clone();
            for factor in factors {
                left.remove(left.iter().position(|own| own == factor)?);
            }
            (multiplier.checked_rem(by)? == 0).then(|| (left, multiplier / by))
        };
        self.0.iter().map(divide).collect::<Option<_>>().map(Polynomial)
    }

    /// The exact value, given each factor's.
    pub fn evaluate(&self, value_of: &impl Fn(&Expr) -> Option<i64>) -> Option<i64> {
        self.0.iter().try_fold(0i64, |sum, (product, &multiplier)| {
            sum.checked_add(
                product
                    .iter()
                    .try_fold(multiplier, |all, factor| all.checked_mul(value_of(factor)?))?,
            )
        })
    }

    /// As an expression of the integer type `ty`, whose arithmetic wraps.
    pub fn to_expr(&self, ty: &crate::ir::Type) -> Result<Expr> {
        let literal = |value: i64| {
            Expr::integer(ty, value).or_else(|_| Expr::integer(ty, (value as i32).into()))
        };
        let term = |(product, &multiplier): (&Vec<Expr>, &i64)| {
            product
                .iter()
                .try_fold(literal(multiplier)?, |all, factor| times(all, factor.cast(ty)?))
        };
        // The constant sorts first, and reads better last.
        let (constant, products): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|(product, _)| product.is_empty());
        total(products.into_iter().chain(constant).map(term), literal(0)?)
    }
}
