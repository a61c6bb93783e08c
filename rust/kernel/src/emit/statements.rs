//! Expressions that are run for their effect.

use super::dialect::Dialect;
use super::emitter::Emitter;
use super::expressions::{from_storage, member_path};
use super::pieces::{Link, may_move};
use super::text::bare;
use crate::ir::{Expr, I32, Op, Space, Type, Var};
use nx_array_core::Result;

impl Emitter<'_> {
    pub(super) fn link(&mut self, (var, first): Link) -> Result<()> {
        match var {
            Some(var) if var.ty.is_storable() => {
                let value = self.value(first)?;
                self.declare(var, &value)
            }
            Some(var) if var.ty != Type::Unit => match var.ty.as_array().map(|array| array.space) {
                Some(Space::Private { .. }) => self.declare_private_array(var),
                // A threadgroup array is declared at the kernel's top, as Metal requires.
                _ => Ok(()),
            },
            _ => self.statement(first),
        }
    }

    /// Emits a chain of statements, and returns the expression that is left to emit.
    pub(super) fn leading_statements(&mut self, expr: &Expr) -> Result<Expr> {
        let (chain, last) = expr.chain();
        let mut links: Vec<Link> = chain.iter().map(|it| (it.bound(), &it.args[0])).collect();
        if !self.is_cut(expr) {
            return links.into_iter().try_for_each(|link| self.link(link)).map(|()| last.clone());
        }
        let is_moved = last.ty == Type::Unit && may_move(&(None, last));
        links.extend(is_moved.then_some((None, last)));
        let rest = if is_moved { Expr::unit() } else { last.clone() };
        self.in_pieces(&links, &rest).map(|()| rest)
    }

    fn declare(&mut self, var: &Var, value: &str) -> Result<()> {
        let (ty, name) =
            (self.type_name(&var.ty, &format_args!("variable {:?}", var.name))?, self.name(var));
        let named = self.local(&ty, name, var.is_mutable, value);
        self.variables.insert(var.clone(), named);
        Ok(())
    }

    fn declare_private_array(&mut self, var: &Var) -> Result<()> {
        let (declaration, name) = (self.sized_array(var)?, self.name(var));
        match self.in_frame(&declaration, &name) {
            None => self.line(format!("{declaration} = {};", self.dialect.zero_initialiser())),
            Some(field) => {
                self.line(format!("__builtin_memset({field}, 0, sizeof {field});"));
                self.variables.insert(var.clone(), field);
            }
        }
        Ok(())
    }

    fn count(&mut self, var: &Var, expr: &Expr) -> Result<()> {
        let (first, end) = (self.settled(&expr.args[0])?, self.settled(&expr.args[1])?);
        if self.dialect == Dialect::C
            && !self.has_frames()
            && self.helper.is_none()
            && var.ty == I32
        {
            return self.c_loop(Some(var), [&first, &end], &expr.args[2]);
        }
        let (ty, name) = (self.type_name(&var.ty, expr)?, self.name(var));
        let declaration = format!("{ty} {name}");
        let (start, i) = match self.in_frame(&declaration, &name) {
            None => (declaration, name),
            Some(field) => (field.clone(), field),
        };
        let head = format!("for ({start} = {first}; {i} < {end}; {i}++)");
        self.variables.insert(var.clone(), i);
        self.block(&head, |this| this.statement(&expr.args[2]))
    }

    pub(super) fn statement(&mut self, expr: &Expr) -> Result<()> {
        let expr = &self.leading_statements(expr)?;
        let args = &expr.args;
        match &expr.op {
            _ if expr.ty != Type::Unit => drop(self.value(expr)?),
            Op::Assign => self.assign(&args[0], &args[1])?,
            Op::If => {
                let condition = self.value(&args[0])?;
                let (then, ()) = self.apart(|this| this.statement(&args[1]))?;
                let (otherwise, ()) = self.apart(|this| this.statement(&args[2]))?;
                self.branch(&condition, then, otherwise);
            }
            Op::Match(_) => self.dispatch(expr, None)?,
            Op::While => self.repeat(&args[0], &args[1])?,
            Op::For(var) => self.count(var, expr)?,
            Op::Return => self.give_back(&args[0])?,
            Op::Prefetch if self.dialect == Dialect::C => {
                let (array, index) = (self.value(&args[0])?, self.value(&args[1])?);
                self.line(format!("__builtin_prefetch({array} + {index});"));
            }
            Op::Barrier => self.barrier(),
            Op::Call(_) => self.call(expr, |this, call| {
                this.line(format!("{call};"));
                Ok(())
            })?,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn give_back(&mut self, result: &Expr) -> Result<()> {
        if result.ty == Type::Unit {
            self.statement(result)?;
            let label = self.copy.label.as_ref();
            self.line(label.map_or("return;".into(), |label| format!("goto {label};")));
        } else {
            let value = self.value(result)?;
            self.line(format!("return {};", bare(&value)));
        }
        Ok(())
    }

    pub(super) fn branch(&mut self, condition: &str, then: Vec<String>, otherwise: Vec<String>) {
        self.open(&format!("if ({})", bare(condition)), then);
        if !otherwise.is_empty() {
            self.open("} else", otherwise);
        }
        self.line("}");
    }

    fn repeat(&mut self, condition: &Expr, body: &Expr) -> Result<()> {
        let (mut lines, mut goes_on) = self.apart(|this| this.value(condition))?;
        // A load that faulted gave zero, on which the loop might never end.
        if self.has_checks() {
            goes_on = format!("({goes_on} && !nx->has_faulted)");
        }
        // C lets a compiler assume that a loop ends, unless its condition is a constant.
        let head = match lines.is_empty() && self.dialect != Dialect::C {
            true => format!("while ({})", bare(&goes_on)),
            false => {
                lines.push(format!("if (!{goes_on}) break;"));
                "for (;;)".into()
            }
        };
        if self.has_checks() {
            lines.extend(self.dialect.effect_in_a_loop().map(String::from));
        }
        lines.extend(self.apart(|this| this.statement(body))?.0);
        self.open(&head, lines);
        self.line("}");
        Ok(())
    }

    /// A `match`. The last arm also takes any tag that is none of the cases'.
    pub(super) fn dispatch(&mut self, expr: &Expr, result: Option<&str>) -> Result<()> {
        let Op::Match(binders) = &expr.op else { unreachable!("a match") };
        let (scrutinee, variant) = (self.settled(&expr.args[0])?, &expr.args[0].ty);
        let (cases, ()) = self.apart(|this| {
            for (case, (binders, arm)) in binders.iter().zip(&expr.args[1..]).enumerate() {
                let label = if case + 2 == expr.args.len() {
                    "default:".into()
                } else {
                    format!("case {case}:")
                };
                this.block(&label, |this| {
                    for (k, var) in binders.iter().enumerate() {
                        this.declare(
                            var,
                            &from_storage(
                                &var.ty,
                                format!("{scrutinee}.{}", member_path(variant, case, k)),
                            ),
                        )?;
                    }
                    if let Some(result) = result {
                        let value = this.value(arm)?;
                        this.line(format!("{result} = {};", bare(&value)));
                    } else {
                        this.statement(arm)?;
                    }
                    this.line("break;");
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        self.open(&format!("switch ({scrutinee}.tag)"), cases);
        self.line("}");
        Ok(())
    }
}
