//! Finding the affine form of an index.

use super::lets::{Lets, is_opaque};
use super::polynomial::{self, Polynomial};
use crate::ir::{Binary, Expr, I32, Op, Position, Type, Var};
use nx_array_core::{Result, invalid};
use std::collections::BTreeMap;

/// How an expression varies, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Variation {
    Uniform,
    ByThread,
    ByIteration,
}

/// How a variable varies, or `None` if it is rejected.
type Classify<'a> = dyn Fn(&Var) -> Option<Variation> + 'a;

/// Why an index has no form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhyNoForm {
    NotAffine,
    DataDependent,
    UnknownVariable,
    WideIndex,
}

pub const WHY_NO_FORMS: [WhyNoForm; 4] = [
    WhyNoForm::NotAffine,
    WhyNoForm::DataDependent,
    WhyNoForm::UnknownVariable,
    WhyNoForm::WideIndex,
];

/// A fault, and the part of the index that has it.
pub type Obstacle = (WhyNoForm, Expr);

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    /// No coefficient is zero.
    terms: BTreeMap<Expr, Polynomial>,
    constant: Polynomial,
}

fn variation(expr: &Expr, classify: &Classify) -> Variation {
    match &expr.op {
        Op::Length => Variation::Uniform,
        Op::Var(var) => classify(var).expect("unknown variables were refused"),
        Op::Position(Position::Global | Position::Local | Position::Group, _) => {
            Variation::ByThread
        }
        _ => {
            expr.args.iter().map(|arg| variation(arg, classify)).max().unwrap_or(Variation::Uniform)
        }
    }
}

impl Form {
    /// The form of an index whose variables are listed as uniform or as atoms.
    pub fn over(index: &Expr, uniform: &[Expr], atoms: &[Expr]) -> Result<Result<Form, Obstacle>> {
        if let Some(other) = uniform.iter().chain(atoms).find(|expr| expr.as_var().is_none()) {
            return Err(invalid!("{other} is not a variable, so it cannot be classed"));
        }
        let classify = |var: &Var| {
            let is_among = |listed: &[Expr]| listed.iter().any(|expr| expr.as_var() == Some(var));
            let varying = is_among(atoms).then_some(Variation::ByIteration);
            varying.or(is_among(uniform).then_some(Variation::Uniform))
        };
        Ok(Form::of(&Lets::default().inline(index), &classify))
    }

    /// The form of an index whose immutable variables have been inlined.
    pub(crate) fn of(index: &Expr, classify: &Classify) -> Result<Form, Obstacle> {
        let is_wide = |expr: &Expr| expr.ty.dtype().is_some_and(|dtype| dtype.bits() >= 64);
        let is_unknown = |expr: &Expr| {
            expr.as_var().is_some_and(|var| var.ty.as_array().is_none() && classify(var).is_none())
        };
        let obstacle = (index.find(is_wide).map(|part| (WhyNoForm::WideIndex, part)))
            .or_else(|| index.find(is_opaque).map(|part| (WhyNoForm::DataDependent, part)))
            .or_else(|| index.find(is_unknown).map(|part| (WhyNoForm::UnknownVariable, part)));
        match obstacle {
            Some((fault, part)) => Err((fault, part.clone())),
            None => Form::of_pure(index, classify),
        }
    }

    fn of_pure(expr: &Expr, classify: &Classify) -> Result<Form, Obstacle> {
        let part = |k: usize| Form::of_pure(&expr.args[k], classify);
        let minus_one = Polynomial::constant(-1);
        let combined = match expr.op {
            Op::Literal(value) => Some(Form::uniform(Polynomial::constant(value))),
            Op::Neg => part(0)?.scaled(&minus_one),
            Op::Binary(Binary::Add) => part(0)?.plus(&part(1)?),
            Op::Binary(Binary::Sub) => part(0)?.minus(&part(1)?),
            Op::Binary(Binary::Mul) => part(0)?.times(&part(1)?),
            _ => None,
        };
        if let Some(form) = combined {
            return Ok(form);
        }
        match variation(expr, classify) {
            Variation::Uniform => Ok(Form::uniform(Polynomial::factor(expr.clone()))),
            Variation::ByIteration if expr.as_var().is_none() => {
                Err((WhyNoForm::NotAffine, expr.clone()))
            }
            _ => Ok(Form {
                terms: [(expr.clone(), Polynomial::constant(1))].into(),
                ..Form::default()
            }),
        }
    }

    fn uniform(constant: Polynomial) -> Form {
        Form { terms: BTreeMap::new(), constant }
    }

    /// `None` if a coefficient overflows.
    pub fn of_terms(
        terms: impl IntoIterator<Item = (Expr, Polynomial)>,
        constant: Polynomial,
    ) -> Option<Form> {
        let mut form = Form::uniform(constant);
        for (atom, coefficient) in terms {
            let sum = form.terms.remove(&atom).unwrap_or_default().plus(&coefficient)?;
            if !sum.is_zero() {
                form.terms.insert(atom, sum);
            }
        }
        Some(form)
    }

    fn plus(&self, other: &Form) -> Option<Form> {
        Form::of_terms(
            self.terms.clone().into_iter().chain(other.terms.clone()),
            self.constant.plus(&other.constant)?,
        )
    }

    fn minus(&self, other: &Form) -> Option<Form> {
        self.plus(&other.scaled(&Polynomial::constant(-1))?)
    }

    fn scaled(&self, by: &Polynomial) -> Option<Form> {
        let terms = self
            .terms
            .iter()
            .map(|(atom, coefficient)| Some((atom.clone(), coefficient.times(by)?)));
        Form::of_terms(terms.collect::<Option<Vec<_>>>()?, self.constant.times(by)?)
    }

    fn times(&self, other: &Form) -> Option<Form> {
        let (any, uniform) = if other.terms.is_empty() { (self, other) } else { (other, self) };
        uniform.terms.is_empty().then_some(())?;
        if uniform.constant.is_a_sum() && !any.terms.is_empty() {
            // Treat a sum such as `n + 1` as one factor. Multiplied out, `divided_by` could no
            // longer divide a coefficient by that stride.
            return any.scaled(&Polynomial::factor(uniform.constant.to_expr(&I32).ok()?));
        }
        any.scaled(&uniform.constant)
    }

    pub fn terms(&self) -> &BTreeMap<Expr, Polynomial> {
        &self.terms
    }

    pub fn constant(&self) -> &Polynomial {
        &self.constant
    }

    pub fn coefficient(&self, atom: &Expr) -> Polynomial {
        self.terms.get(atom).cloned().unwrap_or_default()
    }

    pub fn without(&self, atoms: &[Expr]) -> Form {
        let mut rest = self.clone();
        rest.terms.retain(|atom, _| !atoms.contains(atom));
        rest
    }

    /// As an expression of the integer type `ty`.
    pub fn to_expr(&self, ty: &Type) -> Result<Expr> {
        let terms =
            self.terms.iter().map(|(atom, c)| polynomial::times(atom.cast(ty)?, c.to_expr(ty)?));
        let constant = (!self.constant.is_zero()).then(|| self.constant.to_expr(ty));
        polynomial::total(terms.chain(constant), Expr::integer(ty, 0)?)
    }
}
