//! Cutting a map at its reductions.
//!
//! Each reduction's *term* becomes a function of one element's inputs, and so does the map's
//! result. A later one takes the earlier totals, and the earlier terms wherever it would compute
//! them again.

use crate::ir::{Expr, Function, Op, Unique, Var};
use crate::stack;
use nx_array_core::{Dtype, Result, invalid, require};
use nx_array_ops::Reduction;
use std::collections::BTreeSet;

pub const MAX_REDUCTIONS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Operand(usize),
    /// Of the reduction with this number.
    Term(usize),
    Total(usize),
}

pub struct Stage {
    pub inputs: Vec<Input>,
    /// Its parameters are the inputs, and then all the map's scalars.
    pub function: Unique<Function>,
}

impl Stage {
    /// The dtype of each input.
    pub fn dtypes(&self) -> impl Iterator<Item = Dtype> {
        let parameters = &self.function.parameters[..self.inputs.len()];
        parameters.iter().map(|var| var.ty.dtype().expect("an input is a scalar"))
    }

    /// The dtype of each result: that of the term, or of each member of a record.
    pub fn results(&self) -> Vec<Dtype> {
        let ty = &self.function.body.ty;
        let members = || ty.members(0).into_iter().flatten().filter_map(|it| it.dtype()).collect();
        ty.dtype().map_or_else(members, |dtype| vec![dtype])
    }

    /// The input that varies along a row, if the stage only passes that on.
    pub fn as_input(&self) -> Option<Input> {
        let input = *self.inputs.first().filter(|it| !matches!(it, Input::Total(_)))?;
        (self.function.body.as_var() == self.function.parameters.first()).then_some(input)
    }
}

pub struct Stages {
    pub reductions: Vec<Reduction>,
    /// The term of each reduction, and then the result.
    pub stages: Vec<Stage>,
    /// For each of the map's results, the operands that it uses outside reductions.
    pub used_directly: Vec<BTreeSet<usize>>,
}

struct Found {
    reduction: Reduction,
    /// With earlier totals for the reductions in it.
    term: Expr,
    /// Stands for the term in later stages.
    kept: Var,
    total: Var,
    /// The term, after the bindings that it needs.
    whole: Expr,
}

#[derive(Default)]
struct Cutter {
    found: Vec<Found>,
    /// The immutable bindings around what is being cut.
    lets: Vec<(Var, Expr)>,
}

/// Whether it gives the same value wherever it is computed, and changes nothing outside itself.
fn is_pure(free: &BTreeSet<Var>) -> bool {
    free.iter().all(|var| !var.is_mutable && var.ty.as_array().is_none())
}

fn with_args(expr: &Expr, args: Vec<Expr>) -> Result<Expr> {
    Expr::node(expr.op.clone(), expr.ty.clone(), args)
}

/// `expr` with these variables for those terms, and without the bindings that it then does not use.
/// It adds the variables that are left to `used`.
fn simplified(expr: &Expr, terms: &[(&Expr, &Var)], used: &mut BTreeSet<Var>) -> Result<Expr> {
    let replacement = |expr: &Expr| terms.iter().find(|it| it.0.size == expr.size && it.0 == expr);
    let (links, last) = if replacement(expr).is_some() { (vec![], expr) } else { expr.chain() };
    let mut rest = match replacement(last) {
        Some((_, var)) => Expr::from(*var),
        None => {
            let args = last.args.iter().map(|arg| simplified(arg, terms, used));
            with_args(last, args.collect::<Result<_>>()?)?
        }
    };
    match &rest.op {
        Op::Var(var) => _ = used.insert(var.clone()),
        Op::Call(function) => used.extend(function.body.free_variables()),
        _ => {}
    }
    for link in links.into_iter().rev() {
        let is_unused = matches!(&link.op, Op::Let(var) if !used.contains(var));
        if !is_unused || (link.args[0].has_effects && !is_pure(&link.args[0].free_variables())) {
            rest = with_args(link, vec![simplified(&link.args[0], terms, used)?, rest])?;
        }
    }
    Ok(rest)
}

impl Cutter {
    /// `expr`, with a variable for each reduction in it.
    fn cut(&mut self, expr: &Expr) -> Result<Expr> {
        let ((links, last), outside) = (expr.chain(), self.lets.len());
        let mut firsts = Vec::new();
        for link in &links {
            firsts.push(self.cut(&link.args[0])?);
            if let Op::Let(var) = &link.op
                && !var.is_mutable
                && var.ty.is_storable()
            {
                self.lets.push((var.clone(), firsts[firsts.len() - 1].clone()));
            }
        }
        let mut args = last.args.iter().map(|arg| self.cut(arg)).collect::<Result<Vec<_>>>()?;
        let rest = match last.op {
            Op::Reduce(reduction) => self.total(reduction, args.remove(0), last)?,
            _ => with_args(last, args)?,
        };
        self.lets.truncate(outside);
        links
            .iter()
            .zip(firsts)
            .try_rfold(rest, |rest, (link, first)| with_args(link, vec![first, rest]))
    }

    fn total(&mut self, reduction: Reduction, term: Expr, original: &Expr) -> Result<Expr> {
        if let Some(same) =
            self.found.iter().find(|it| it.reduction == reduction && it.term == term)
        {
            return Ok((&same.total).into());
        }
        require!(self.found.len() < MAX_REDUCTIONS, "it has more than {MAX_REDUCTIONS} reductions");
        let (mut whole, mut needed) = (term.clone(), term.free_variables());
        for (var, value) in self.lets.iter().rev() {
            if needed.remove(var) {
                needed.append(&mut value.free_variables());
                whole = Expr::binding(var, value, &whole)?;
            }
        }
        let total = Var::named(reduction.name(), original.ty.clone());
        let kept = Var::named("term", term.ty.clone());
        self.found.push(Found { reduction, term, kept, total: total.clone(), whole });
        Ok((&total).into())
    }
}

/// `body`'s statements, followed by only its result `k`, if that can be told apart.
fn projected(body: &Expr, k: usize) -> Result<Expr> {
    let (links, last) = body.chain();
    let named = |var| links.iter().find(|link| link.bound() == Some(var) && !var.is_mutable);
    let own = match &last.op {
        _ if last.ty.dtype().is_some() => last.clone(),
        Op::Make(_) => last.args[k].clone(),
        Op::If => {
            last.args[0].select(&projected(&last.args[1], k)?, &projected(&last.args[2], k)?)?
        }
        Op::Var(var) => match named(var) {
            Some(link) => projected(&link.args[0], k)?,
            None => last.field(k)?,
        },
        _ => last.field(k)?,
    };
    links.iter().try_rfold(own.clone(), |rest, link| {
        Expr::node(link.op.clone(), own.ty.clone(), vec![link.args[0].clone(), rest])
    })
}

impl Stages {
    /// `body` gives so many results.
    pub fn new(name: &str, parameters: [&[Var]; 2], body: &Expr, results: usize) -> Result<Stages> {
        stack::for_trees(|| Stages::cut(name, parameters, body, results))
            .map_err(|why| invalid!("in map {name:?}, {why}"))
    }

    fn cut(
        name: &str,
        [operands, scalars]: [&[Var]; 2],
        body: &Expr,
        results: usize,
    ) -> Result<Self> {
        let mut cutter = Cutter::default();
        let (body, found) = (cutter.cut(body)?, &cutter.found);
        let mut inputs: Vec<(&Var, Input)> =
            operands.iter().enumerate().map(|(k, var)| (var, Input::Operand(k))).collect();
        let stage = |inputs: &[(&Var, Input)], body: Expr| {
            let free = body.free_variables();
            let used = inputs.iter().filter(|(var, _)| found.is_empty() || free.contains(*var));
            let (vars, inputs): (Vec<&Var>, _) = used.copied().unzip();
            let parameters = vars.into_iter().chain(scalars).cloned().collect();
            Stage {
                inputs,
                function: Unique::new(Function { name: name.into(), parameters, body }),
            }
        };
        let (mut stages, mut terms) = (Vec::new(), Vec::new());
        for (k, Found { reduction, term, kept, total, whole }) in found.iter().enumerate() {
            let is_known =
                |var: &&Var| inputs.iter().any(|it| it.0 == *var) || scalars.contains(var);
            if let Some(var) = whole.free_variables().iter().find(|var| !is_known(var)) {
                return Err(invalid!(
                    "{}({term}) depends on {:?}, which is mutable, an array, or bound by a loop \
                     or a match around it",
                    reduction.name(),
                    var.name
                ));
            }
            let own = stage(&inputs, simplified(whole, &terms, &mut BTreeSet::new())?);
            if own.as_input().is_none()
                && own.inputs.iter().any(|it| !matches!(it, Input::Total(_)))
            {
                terms.push((term, kept));
            }
            stages.push(own);
            inputs.extend([(kept, Input::Term(k)), (total, Input::Total(k))]);
        }
        let used_directly = |k: usize| {
            let free =
                simplified(&projected(&body, k)?, &[], &mut BTreeSet::new())?.free_variables();
            Ok((0..operands.len()).filter(|&k| free.contains(&operands[k])).collect())
        };
        let used_directly = (0..results).map(used_directly).collect::<Result<_>>()?;
        let result = match found.is_empty() {
            true => body,
            false => simplified(&body, &terms, &mut BTreeSet::new())?,
        };
        stages.push(stage(&inputs, result));
        Ok(Stages {
            reductions: found.iter().map(|it| it.reduction).collect(),
            stages,
            used_directly,
        })
    }
}
