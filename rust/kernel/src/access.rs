//! What is known of each array access before any launch.

use crate::affine::{Form, Lets, Polynomial, Variation};
use crate::ir::{Binary, Expr, I32, Op, Position, Var};
use crate::program::Program;
use crate::stack;
use std::collections::BTreeMap;

/// How many of the conditions around an access are kept, the innermost first.
const MAX_FACTS: usize = 16;
/// A larger comparison is not kept, since a check evaluates it again for each access under it.
const MAX_FACT_NODES: usize = 512;

/// `lesser + gap <= greater`, as `i32`s.
#[derive(Clone)]
pub(crate) struct Fact {
    pub lesser: Form,
    pub greater: Form,
    pub gap: i64,
}

#[derive(Clone)]
pub(crate) struct Loop {
    pub var: Var,
    pub first: Expr,
    pub end: Expr,
}

pub struct Access {
    /// The element, as the kernel wrote it.
    pub element: Expr,
    pub is_write: bool,
    /// With its immutable variables inlined.
    pub(crate) index: Expr,
    pub(crate) form: Option<Form>,
    /// What the conditions around it imply.
    pub(crate) facts: Vec<Fact>,
    /// The loops around it, outermost first, as indices into `Analysis::loops`. `None` if a
    /// condition, a return or a call may keep a thread from reaching it.
    pub(crate) unguarded_in: Option<Vec<usize>>,
}

/// How an index moves from one thread to the next along x.
pub enum Pattern {
    Uniform,
    Contiguous,
    Strided(Expr),
    Irregular,
}

pub struct Analysis {
    /// By the numbers that the program gave them.
    pub accesses: Vec<Access>,
    /// Each comes after those whose variables it can see.
    pub(crate) loops: Vec<Loop>,
    variations: BTreeMap<Var, Variation>,
}

#[derive(Clone, Default)]
struct Context {
    facts: Vec<std::rc::Rc<Fact>>,
    loops: Vec<usize>,
    is_guarded: bool,
}

struct Walker {
    found: BTreeMap<usize, Access>,
    analysis: Analysis,
    lets: Lets,
    may_have_returned: bool,
}

impl Analysis {
    pub fn of(program: &Program) -> Analysis {
        stack::for_trees(|| Analysis::walk(program))
    }

    fn walk(program: &Program) -> Analysis {
        let variations = program
            .parameters
            .iter()
            .map(|parameter| (parameter.clone(), Variation::Uniform))
            .collect();
        let analysis = Analysis { accesses: Vec::new(), loops: Vec::new(), variations };
        let mut walker = Walker {
            found: BTreeMap::new(),
            analysis,
            lets: Lets::default(),
            may_have_returned: false,
        };
        walker.walk(&program.body, &Context::default(), false);
        // Callers first, so that what a helper captures is known by then.
        for helper in program.helpers.iter().rev() {
            walker.walk(
                &helper.function.body,
                &Context { is_guarded: true, ..Context::default() },
                false,
            );
        }
        assert_eq!(walker.found.len(), program.features.accesses);
        Analysis { accesses: walker.found.into_values().collect(), ..walker.analysis }
    }

    fn form(&self, inlined: &Expr) -> Option<Form> {
        Form::of(inlined, &|var| self.variations.get(var).copied()).ok()
    }

    fn first_of(&self, expr: &Expr) -> Option<&Expr> {
        let var = expr.as_var()?;
        self.loops.iter().find(|known| known.var == *var).map(|known| &known.first)
    }

    /// What a form gains from one thread to the next, if that is the same everywhere.
    fn slope(&self, form: &Form, depth: usize) -> Option<Polynomial> {
        let is_x =
            |expr: &Expr| matches!(expr.op, Op::Position(Position::Global | Position::Local, 0));
        form.terms().iter().try_fold(Polynomial::default(), |sum, (atom, coefficient)| {
            let own = match self.first_of(atom) {
                Some(first) => self.slope(&self.form(first)?, depth.checked_sub(1)?)?,
                None if is_x(atom) => Polynomial::constant(1),
                None => atom.find(is_x).is_none().then(Polynomial::default)?,
            };
            sum.plus(&own.times(coefficient)?)
        })
    }

    pub fn pattern(&self, access: &Access) -> Pattern {
        let Some(slope) = access.form.as_ref().and_then(|form| self.slope(form, 4)) else {
            return Pattern::Irregular;
        };
        match slope.as_constant() {
            Some(0) => Pattern::Uniform,
            Some(1) => Pattern::Contiguous,
            _ => slope.to_expr(&I32).map_or(Pattern::Irregular, Pattern::Strided),
        }
    }
}

impl Walker {
    /// `context` inside a branch that runs when the inlined `condition` is `outcome`.
    fn assuming(&self, context: &Context, condition: &Expr, outcome: bool) -> Context {
        let mut inside = Context { is_guarded: true, ..context.clone() };
        self.learn(&mut inside, condition, outcome);
        inside.facts.drain(..inside.facts.len().saturating_sub(MAX_FACTS));
        inside
    }

    fn learn(&self, context: &mut Context, condition: &Expr, outcome: bool) {
        let args = &condition.args;
        match condition.op {
            Op::Not => self.learn(context, &args[0], !outcome),
            // `&&` and `||` are an `if` with a literal branch. If that literal is not `outcome`,
            // the other branch was taken, and gave `outcome`.
            Op::If => {
                for (taken, other) in [(1, 2), (2, 1)] {
                    if args[other].as_literal() == Some((!outcome).into()) {
                        self.learn(context, &args[0], taken == 1);
                        return self.learn(context, &args[taken], outcome);
                    }
                }
            }
            _ if condition.size > MAX_FACT_NODES => {}
            // A compiler may fold one use of `exp` and not another, and get two results.
            _ if condition.find(|part| matches!(part.op, Op::Intrinsic(_))).is_some() => {}
            Op::Binary(op) if args[0].ty == I32 => {
                let (Some(a), Some(b)) =
                    (self.analysis.form(&args[0]), self.analysis.form(&args[1]))
                else {
                    return;
                };
                let mut know = |lesser: &Form, greater: &Form, gap| {
                    context.facts.push(
                        Fact { lesser: lesser.clone(), greater: greater.clone(), gap }.into(),
                    );
                };
                match (op, outcome) {
                    (Binary::Lt, true) | (Binary::Ge, false) => know(&a, &b, 1),
                    (Binary::Le, true) | (Binary::Gt, false) => know(&a, &b, 0),
                    (Binary::Gt, true) | (Binary::Le, false) => know(&b, &a, 1),
                    (Binary::Ge, true) | (Binary::Lt, false) => know(&b, &a, 0),
                    (Binary::Eq, true) | (Binary::Ne, false) => {
                        know(&a, &b, 0);
                        know(&b, &a, 0);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    fn walk(&mut self, mut expr: &Expr, context: &Context, is_write: bool) {
        let mut context = std::borrow::Cow::Borrowed(context);
        while expr.is_link() {
            let first = &expr.args[0];
            self.walk(first, &context, false);
            if let Op::Let(var) = &expr.op {
                self.lets.define(var, first);
            }
            // After `if c then return`, the rest runs only where `c` is false.
            if first.op == Op::If && first.args[1].op == Op::Return {
                let condition = self.lets.inline(&first.args[0]);
                context = std::borrow::Cow::Owned(self.assuming(&context, &condition, false));
            }
            expr = &expr.args[1];
        }
        self.walk_one(expr, &context, is_write);
    }

    fn walk_one(&mut self, expr: &Expr, context: &Context, is_write: bool) {
        let args = &expr.args;
        match &expr.op {
            Op::Element(number) => {
                self.walk(&args[1], context, false);
                let index = self.lets.inline(&args[1]);
                let access = Access {
                    element: expr.clone(),
                    is_write,
                    form: self.analysis.form(&index),
                    index,
                    facts: context.facts.iter().map(|fact| Fact::clone(fact)).collect(),
                    unguarded_in: (!context.is_guarded && !self.may_have_returned)
                        .then(|| context.loops.clone()),
                };
                self.found.insert(*number, access);
            }
            Op::If => {
                self.walk(&args[0], context, false);
                let condition = self.lets.inline(&args[0]);
                for (branch, outcome) in [(&args[1], true), (&args[2], false)] {
                    self.walk(branch, &self.assuming(context, &condition, outcome), false);
                }
            }
            Op::While | Op::Match(_) => {
                self.walk(&args[0], context, false);
                let inside = Context { is_guarded: true, ..context.clone() };
                args[1..].iter().for_each(|arg| self.walk(arg, &inside, false));
            }
            Op::For(var) => {
                args[..2].iter().for_each(|bound| self.walk(bound, context, false));
                let mut inside = context.clone();
                // A return in one iteration keeps the thread from the later ones.
                inside.is_guarded |= args[2].find(|part| part.op == Op::Return).is_some();
                inside.loops.push(self.analysis.loops.len());
                let (first, end) = (self.lets.inline(&args[0]), self.lets.inline(&args[1]));
                self.analysis.loops.push(Loop { var: var.clone(), first, end });
                self.analysis.variations.insert(var.clone(), Variation::ByIteration);
                self.walk(&args[2], &inside, false);
            }
            op => {
                for (k, arg) in args.iter().enumerate() {
                    let writes_it = matches!(op, Op::Assign | Op::Atomic(_))
                        || (is_write && matches!(op, Op::Field(_)));
                    self.walk(arg, context, k == 0 && writes_it);
                }
                self.may_have_returned |= *op == Op::Return;
            }
        }
    }
}
