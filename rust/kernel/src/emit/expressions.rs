//! Expressions that have a value. Emitting one may append the statements that it needs first.

use super::emitter::Emitter;
use super::scalars::{self, computed};
use super::text::{bare, identifier};
use crate::formula::is_exact;
use crate::ir::{BOOL, Binary, Expr, Op, Type};
use nx_array_core::{Dtype, Kind, Result};

/// The path from a composite to a member of one of its cases.
pub(super) fn member_path(ty: &Type, case: usize, k: usize) -> String {
    match ty {
        Type::Composite(composite) => {
            let (own, member) =
                (&composite.cases[case], identifier(&composite.cases[case].members[k].0, k));
            if composite.is_variant {
                format!("as.{}.{member}", identifier(&own.name, case))
            } else {
                member
            }
        }
        _ => ["re", "im"][k].into(),
    }
}

/// A bool is stored as an integer in arrays and composites.
pub(super) fn from_storage(ty: &Type, stored: String) -> String {
    if ty.dtype().is_some_and(|dtype| dtype.kind() == Kind::Boolean) {
        format!("({stored} != 0)")
    } else {
        stored
    }
}

impl Emitter<'_> {
    /// Puts a value in a variable, so that it is computed now, and once.
    pub(super) fn temporary(&mut self, expr: &Expr, value: &str) -> Result<String> {
        let (ty, name) = (self.type_name(&expr.ty, expr)?, self.fresh("t"));
        Ok(self.local(&ty, name, false, value))
    }

    /// A variable to assign to. It starts as zero, so no byte of it is ever undefined.
    pub(super) fn blank(&mut self, expr: &Expr) -> Result<String> {
        let (ty, name) = (self.type_name(&expr.ty, expr)?, self.fresh("t"));
        let zero = if expr.ty.members(0).is_some() { self.dialect.zero_initialiser() } else { "0" };
        Ok(self.local(&ty, name, true, zero))
    }

    /// A value that may be repeated, and that later statements cannot change.
    pub(super) fn settled(&mut self, expr: &Expr) -> Result<String> {
        let value = self.value(expr)?;
        let is_settled = match &expr.op {
            Op::Var(var) => !var.is_mutable,
            op => matches!(op, Op::Literal(_) | Op::Call(_) | Op::Atomic(_) | Op::Make(_)),
        };
        if is_settled { Ok(value) } else { self.temporary(expr, &value) }
    }

    /// Evaluates from left to right.
    pub(super) fn operands(&mut self, args: &[Expr]) -> Result<Vec<String>> {
        let last_effect = args.iter().rposition(|arg| arg.has_effects).unwrap_or(0);
        args.iter()
            .enumerate()
            .map(|(k, arg)| if k < last_effect { self.settled(arg) } else { self.value(arg) })
            .collect()
    }

    pub(super) fn value(&mut self, expr: &Expr) -> Result<String> {
        let expr = &self.leading_statements(expr)?;
        let (args, dialect) = (&expr.args, self.dialect);
        let ty = self.type_name(&expr.ty, expr)?;
        let dtype_of = |expr: &Expr| expr.ty.dtype().expect("a scalar");
        if let Some(&outcome) = self.copy.assumed.get(&expr.address()) {
            return Ok(scalars::literal(Dtype::Bool, outcome.into()));
        }
        Ok(match &expr.op {
            Op::Literal(bits) => scalars::literal(dtype_of(expr), *bits),
            Op::Var(var) => self.name(var),
            Op::Position(position, axis) => format!("nx->{}[{axis}]", position.text()),
            Op::Length => format!("({ty}){}", self.length(&args[0])),
            Op::Not => {
                format!("({}{})", if expr.ty == BOOL { '!' } else { '~' }, self.value(&args[0])?)
            }
            Op::Neg => {
                computed(dtype_of(expr), &self.operands(args)?, true, |dtype, x| {
                    match dtype.is_integer() {
                        true => scalars::binary(dialect, Binary::Sub, dtype, ("0", &x[0]), false),
                        false => format!("(-{})", x[0]),
                    }
                })
            }
            Op::Binary(op) => {
                computed(dtype_of(&args[0]), &self.operands(args)?, expr.ty != BOOL, |dtype, x| {
                    scalars::binary(
                        dialect,
                        *op,
                        dtype,
                        (&x[0], &x[1]),
                        args[1].as_literal().is_some_and(|b| b > 0),
                    )
                })
            }
            Op::Intrinsic(name) => {
                computed(dtype_of(expr), &self.operands(args)?, true, |dtype, x| {
                    let x = x.iter().map(|x| bare(x)).collect::<Vec<_>>().join(", ");
                    match (is_exact(name), scalars::type_name(dtype)) {
                        (true, ty) => format!("{}({x})", dialect.intrinsic(name, ty)),
                        (false, ty) => format!("nx_{name}_{ty}(nx, {x})"),
                    }
                })
            }
            Op::Cast => self.cast(expr, dtype_of(&args[0]), dtype_of(expr))?,
            Op::Bitcast => scalars::bitcast(&self.value(&args[0])?, dtype_of(expr)),
            Op::Element(_) => self.load(expr)?,
            Op::Field(k) => from_storage(
                &expr.ty,
                format!("{}.{}", self.value(&args[0])?, member_path(&args[0].ty, 0, *k)),
            ),
            Op::Make(case) => {
                let members = self.operands(args)?;
                self.make(expr, *case, &members)?
            }
            Op::If => self.conditional(expr)?,
            Op::Match(_) => {
                let result = self.blank(expr)?;
                self.dispatch(expr, Some(&result))?;
                result
            }
            Op::Call(_) => self.call(expr, |this, call| this.temporary(expr, call))?,
            Op::Atomic(op) => self.atomic(expr, *op)?,
            _ => unreachable!("{expr} has no value"),
        })
    }

    fn make(&mut self, expr: &Expr, case: usize, members: &[String]) -> Result<String> {
        let made = self.blank(expr)?;
        if expr.ty.is_variant() {
            self.line(format!("{made}.tag = {case};"));
        }
        for (k, member) in members.iter().enumerate() {
            self.line(format!("{made}.{} = {};", member_path(&expr.ty, case, k), bare(member)));
        }
        Ok(made)
    }

    fn cast(&mut self, expr: &Expr, from: Dtype, to: Dtype) -> Result<String> {
        let part = |dtype: Dtype| Type::Scalar(dtype).members(0).and_then(|parts| parts[0].dtype());
        let (parts, from): (Vec<String>, Dtype) = match part(from) {
            Some(part) => {
                let whole = self.settled(&expr.args[0])?;
                (vec![format!("{whole}.re"), format!("{whole}.im")], part)
            }
            None => (vec![self.value(&expr.args[0])?], from),
        };
        let mut cast: Vec<String> =
            parts.iter().map(|x| scalars::cast(x, from, part(to).unwrap_or(to))).collect();
        match to.kind() {
            Kind::Complex => self.make(expr, 0, &cast),
            Kind::Boolean if cast.len() == 2 => Ok(format!("({})", cast.join(" || "))),
            _ => Ok(cast.remove(0)),
        }
    }

    fn conditional(&mut self, expr: &Expr) -> Result<String> {
        let args = &expr.args;
        let condition = self.value(&args[0])?;
        let (mut then_lines, then) = self.apart(|this| this.value(&args[1]))?;
        let (mut else_lines, otherwise) = self.apart(|this| this.value(&args[2]))?;
        if then_lines.is_empty() && else_lines.is_empty() {
            return Ok(match (expr.ty == BOOL, args[1].as_literal(), args[2].as_literal()) {
                (true, _, Some(0)) => format!("({condition} && {then})"),
                (true, Some(1), _) => format!("({condition} || {otherwise})"),
                _ => format!("({condition} ? {then} : {otherwise})"),
            });
        }
        let result = self.blank(expr)?;
        then_lines.push(format!("{result} = {};", bare(&then)));
        else_lines.push(format!("{result} = {};", bare(&otherwise)));
        self.branch(&condition, then_lines, else_lines);
        Ok(result)
    }

    /// `emit` is given the text of the call, and appends the statement that makes it.
    pub(super) fn call<T>(
        &mut self,
        expr: &Expr,
        emit: impl FnOnce(&mut Self, &str) -> Result<T>,
    ) -> Result<T> {
        let Op::Call(function) = &expr.op else { unreachable!("a call") };
        let is_resumable = self.is_resumable(&function.body);
        let arguments = match is_resumable {
            // It is given them again each time that it resumes.
            true => expr.args.iter().map(|arg| self.settled(arg)).collect::<Result<_>>()?,
            false => self.operands(&expr.args)?,
        };
        let mut passed = vec!["nx".to_string()];
        passed.extend(arguments.iter().map(|x| bare(x).to_string()));
        // They are in the order in which they were made.
        let helpers = &self.program.helpers;
        let found = helpers.binary_search_by(|helper| helper.function.cmp(function));
        for var in &helpers[found.expect("a helper")].captures {
            passed.extend(self.passed(var));
        }
        let call = format!("{}({})", self.functions[function], passed.join(", "));
        if is_resumable { self.until_it_ends(|this| emit(this, &call)) } else { emit(self, &call) }
    }
}
