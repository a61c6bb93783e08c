//! Walking a program once, to gather its [`Analysis`].

use crate::access::{Access, Analysis, Context, Coordinate};
use crate::affine::{Lets, Variation, is_opaque};
use crate::edges::{Edge, only_guard};
use crate::facts::{Fact, Loop};
use crate::ir::{BOOL, Binary, Expr, I32, Op, Var};
use crate::program::Program;
use crate::stack;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

/// How many of the conditions around an access are kept, the innermost first.
const MAX_FACTS: usize = 16;
/// A larger comparison is not kept, since a check evaluates it again for each access under it.
const MAX_FACT_NODES: usize = 512;

#[derive(Default)]
struct Walker {
    found: BTreeMap<usize, Access>,
    analysis: Analysis,
    lets: Lets,
    /// What each immutable truth value was bound to, as it is in the program.
    truths: BTreeMap<Var, Expr>,
    /// The addresses of the conditions that have been looked at for edges.
    considered: BTreeSet<usize>,
    may_have_returned: bool,
    turns: usize,
}

pub fn analyse(program: &Program) -> Analysis {
    let mut walker = Walker::default();
    let uniform = program.parameters.iter().map(|it| (it.clone(), Variation::Uniform));
    walker.analysis.variations.extend(uniform);
    stack::for_trees(|| {
        walker.walk(&program.body, &Context::default(), false);
        // Callers first, so that what a helper captures is known by then.
        for helper in program.helpers.iter().rev() {
            let context = Context { is_guarded: true, is_in_helper: true, ..Context::default() };
            walker.walk(&helper.function.body, &context, false);
        }
    });
    assert_eq!(walker.found.len(), program.features.accesses);
    Analysis { accesses: walker.found.into_values().collect(), ..walker.analysis }
}

/// Calls `leaf` on each part of a condition whose outcome follows from the whole's.
fn implied<'e>(condition: &'e Expr, outcome: bool, leaf: &mut impl FnMut(&'e Expr, bool)) {
    let args = &condition.args;
    match condition.op {
        Op::Not => implied(&args[0], !outcome, leaf),
        // `&&` and `||` are an `if` with a literal branch. If that literal is not `outcome`, the
        // other branch was taken, and gave `outcome`.
        Op::If => {
            for (taken, other) in [(1, 2), (2, 1)] {
                if args[other].as_literal() == Some((!outcome).into()) {
                    implied(&args[0], taken == 1, leaf);
                    return implied(&args[taken], outcome, leaf);
                }
            }
        }
        _ => leaf(condition, outcome),
    }
}

/// A comparison of `i32`s with this outcome, as each `(lesser, greater, gap)` that it amounts to.
fn inequalities(comparison: &Expr, outcome: bool) -> Vec<(&Expr, &Expr, i64)> {
    let (Op::Binary(op), [a, b]) = (&comparison.op, &comparison.args[..]) else { return vec![] };
    match (op, outcome) {
        _ if a.ty != I32 || comparison.size > MAX_FACT_NODES => vec![],
        (Binary::Lt, true) | (Binary::Ge, false) => vec![(a, b, 1)],
        (Binary::Le, true) | (Binary::Gt, false) => vec![(a, b, 0)],
        (Binary::Gt, true) | (Binary::Le, false) => vec![(b, a, 1)],
        (Binary::Ge, true) | (Binary::Lt, false) => vec![(b, a, 0)],
        (Binary::Eq, true) | (Binary::Ne, false) => vec![(a, b, 0), (b, a, 0)],
        _ => vec![],
    }
}

impl Walker {
    fn fact(&self, lesser: &Expr, greater: &Expr, gap: i64) -> Option<Fact> {
        // A compiler may fold one use of an intrinsic and not another, and get two results.
        let is_sure = |side: &Expr| side.find(|it| matches!(it.op, Op::Intrinsic(_))).is_none();
        (is_sure(lesser) && is_sure(greater)).then_some(())?;
        let (lesser, greater) = (self.analysis.form(lesser), self.analysis.form(greater));
        Some(Fact { lesser: lesser.ok()?, greater: greater.ok()?, gap })
    }

    fn learn(&self, context: &mut Context, lesser: &Expr, greater: &Expr, gap: i64) {
        if greater.op == Op::Binary(Binary::Min) {
            greater.args.iter().for_each(|part| self.learn(context, lesser, part, gap));
        } else if lesser.op == Op::Binary(Binary::Max) {
            lesser.args.iter().for_each(|part| self.learn(context, part, greater, gap));
        }
        context.facts.extend(self.fact(lesser, greater, gap).map(Into::into));
        context.facts.drain(..context.facts.len().saturating_sub(MAX_FACTS));
    }

    /// `context` inside a branch that runs when the inlined `condition` is `outcome`.
    fn assuming(&self, context: &Context, condition: &Expr, outcome: bool) -> Context {
        let mut inside = Context { is_guarded: true, ..context.clone() };
        implied(condition, outcome, &mut |part, outcome| {
            for (lesser, greater, gap) in inequalities(part, outcome) {
                self.learn(&mut inside, lesser, greater, gap);
            }
        });
        inside
    }

    /// The comparisons that follow from a condition's outcome, each with its own outcome and fact.
    /// It passes over the addresses that are `seen`, and adds to them.
    fn comparisons(
        &mut self,
        (condition, outcome): (&Expr, bool),
        seen: &mut BTreeSet<usize>,
    ) -> Vec<(Expr, bool, Fact)> {
        let (mut unvisited, mut found) = (vec![(condition.clone(), outcome)], Vec::new());
        while let Some((condition, outcome)) = unvisited.pop() {
            implied(&condition, outcome, &mut |part, outcome| {
                if !seen.insert(part.address()) {
                    return;
                }
                let bound = part.as_var().and_then(|var| self.truths.get(var));
                unvisited.extend(bound.map(|value| (value.clone(), outcome)));
                let inlined = self.lets.inline(part);
                if let [(lesser, greater, gap)] = inequalities(&inlined, outcome)[..]
                    && part.find(is_opaque).is_none()
                    && let Some(fact) = self.fact(lesser, greater, gap)
                {
                    found.push((part.clone(), outcome, fact));
                }
            });
        }
        found
    }

    /// Looks for edges in a condition that mostly has this outcome.
    fn hope(&mut self, condition: &Expr, outcome: bool, context: &Context) {
        let mut seen = std::mem::take(&mut self.considered);
        for (part, outcome, fact) in self.comparisons((condition, outcome), &mut seen) {
            let around = context.loops.iter().map(|&k| &self.analysis.loops[k]);
            if let Some((home, edge)) = Edge::new((&part, outcome), &fact, around.collect()) {
                self.analysis.edges.entry(home).or_default().push(edge);
            }
        }
        self.considered = seen;
    }

    /// Looks for the edges that clip a loop, whose body has just been walked.
    fn clip(&mut self, number: usize, body: &Expr) {
        let Some(guard) = only_guard(body) else { return };
        for (part, outcome, fact) in self.comparisons((guard, true), &mut BTreeSet::new()) {
            let (own, inside) = (&self.analysis.loops[number], &self.analysis.loops[number + 1..]);
            if let Some(edge) = Edge::clipping((&part, outcome), &fact, (own, inside)) {
                self.analysis.clips.entry(own.var.clone()).or_default().push(edge);
            }
        }
    }

    fn walk(&mut self, expr: &Expr, context: &Context, is_write: bool) {
        let (mut context, (links, last)) = (Cow::Borrowed(context), expr.chain());
        for link in links {
            let first = &link.args[0];
            self.walk(first, &context, false);
            if let Op::Let(var) = &link.op {
                self.lets.define(var, first);
                if var.ty == BOOL && !var.is_mutable {
                    self.truths.insert(var.clone(), first.clone());
                }
            }
            // After `if c then return`, the rest runs only where `c` is false.
            if first.op == Op::If && first.args[1].op == Op::Return {
                let condition = self.lets.inline(&first.args[0]);
                context = Cow::Owned(self.assuming(&context, &condition, false));
            }
        }
        self.walk_one(last, &context, is_write);
    }

    fn walk_access(&mut self, element: &Expr, context: &Context, is_write: bool) -> Access {
        let coordinate = |index| {
            self.walk(index, context, false);
            let index = self.lets.inline(index);
            Coordinate { form: self.analysis.form(&index), index }
        };
        let coordinates = element.args[1..].iter().map(coordinate).collect();
        let is_guarded = context.is_guarded || self.may_have_returned;
        let context = Context { is_guarded, ..context.clone() };
        self.turns += 1;
        Access { element: element.clone(), is_write, coordinates, context, turn: self.turns }
    }

    fn walk_if(&mut self, expr: &Expr, context: &Context) {
        let args = &expr.args;
        if !context.is_in_helper {
            // The usual branch is taken to be the larger one.
            let leaves = args[1].op == Op::Return;
            self.hope(&args[0], !leaves && args[1].size >= args[2].size, context);
        }
        self.walk(&args[0], context, false);
        let condition = self.lets.inline(&args[0]);
        for (branch, outcome) in [(&args[1], true), (&args[2], false)] {
            let mut inside = self.assuming(context, &condition, outcome);
            inside.branches.push((expr.address(), outcome));
            self.walk(branch, &inside, false);
        }
    }

    fn walk_loop(&mut self, var: &Var, args: &[Expr], context: &Context) {
        args[..2].iter().for_each(|bound| self.walk(bound, context, false));
        let (mut inside, number) = (context.clone(), self.analysis.loops.len());
        // A return in one iteration keeps the thread from the later ones.
        inside.is_guarded |= args[2].find(|part| part.op == Op::Return).is_some();
        inside.loops.push(number);
        let (first, end) = (self.lets.inline(&args[0]), self.lets.inline(&args[1]));
        self.analysis.variations.insert(var.clone(), Variation::ByThread);
        // The variable's range already says all that a uniform bound could.
        let varies = |bound: &Expr| {
            let has_terms = self.analysis.form(bound).is_ok_and(|form| !form.terms().is_empty());
            has_terms && var.ty == I32 && bound.size <= MAX_FACT_NODES
        };
        if varies(&first) {
            self.learn(&mut inside, &first, &var.into(), 0);
        }
        if varies(&end) {
            self.learn(&mut inside, &var.into(), &end, 1);
        }
        let (size, parent) = (args[2].size, context.loops.last().copied());
        self.analysis.loops.push(Loop { var: var.clone(), first, end, size, parent });
        self.analysis.loop_numbers.insert(var.clone(), number);
        self.walk(&args[2], &inside, false);
        self.clip(number, &args[2]);
    }

    fn walk_one(&mut self, expr: &Expr, context: &Context, is_write: bool) {
        let args = &expr.args;
        match &expr.op {
            Op::Element(number) => {
                let access = self.walk_access(expr, context, is_write);
                self.found.insert(*number, access);
            }
            Op::If => self.walk_if(expr, context),
            Op::While | Op::Match(_) => {
                let is_in_while = context.is_in_while || expr.op == Op::While;
                let context = Context { is_in_while, ..context.clone() };
                self.walk(&args[0], &context, false);
                let inside = Context { is_guarded: true, ..context };
                args[1..].iter().for_each(|arg| self.walk(arg, &inside, false));
            }
            Op::For(var) => self.walk_loop(var, args, context),
            Op::Assign | Op::Atomic(_) => {
                self.walk(&args[0], context, true);
                args[1..].iter().for_each(|value| self.walk(value, context, false));
                // The place's index is computed first, but the write comes last.
                if let Op::Element(number) = args[0].root_of_place().op {
                    self.turns += 1;
                    let write = self.found.get_mut(&number).expect("just walked");
                    write.turn = self.turns;
                    write.context.is_guarded |= self.may_have_returned;
                }
            }
            op => {
                let is_write = is_write && matches!(op, Op::Field(_));
                args.iter().for_each(|arg| self.walk(arg, context, is_write));
                self.may_have_returned |= *op == Op::Return;
            }
        }
    }
}
