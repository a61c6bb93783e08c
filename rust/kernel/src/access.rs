//! What is known of each array access before any launch.

use crate::affine::{Form, Obstacle, Polynomial, Variation};
use crate::edges::Edge;
use crate::facts::{Fact, Loop};
use crate::ir::{Expr, I32, Op, Position, Var};
use std::collections::BTreeMap;
use std::sync::Arc;

/// An index of a flat array, or one coordinate of a shaped one.
pub(crate) struct Coordinate {
    /// With its immutable variables inlined.
    pub index: Expr,
    pub form: Result<Form, Obstacle>,
}

/// What lies around a part of a kernel.
#[derive(Clone, Default)]
pub(crate) struct Context {
    /// What the conditions and the bounds of loops imply.
    pub facts: Vec<Arc<Fact>>,
    /// Outermost first, as indices into `Analysis::loops`.
    pub loops: Vec<usize>,
    /// The address of each `if`, and which way it went.
    pub branches: Vec<(usize, bool)>,
    /// Whether a condition, a return or a call may keep a thread from reaching it.
    pub is_guarded: bool,
    pub is_in_while: bool,
    pub is_in_helper: bool,
}

pub struct Access {
    /// The element, as the kernel wrote it.
    pub element: Expr,
    pub is_write: bool,
    pub(crate) coordinates: Vec<Coordinate>,
    pub(crate) context: Context,
    /// Outside helpers, a thread makes the accesses of one iteration in this order.
    pub(crate) turn: usize,
}

impl Access {
    pub(crate) fn array(&self) -> &Var {
        self.element.args[0].as_var().expect("an array is a variable")
    }

    /// Whether some launch might prove it.
    pub fn has_forms(&self) -> bool {
        self.coordinates.iter().all(|coordinate| coordinate.form.is_ok())
    }
}

/// How an index moves from one thread to the next along x.
pub enum Pattern {
    Uniform,
    Contiguous,
    Strided(String),
    Irregular,
}

#[derive(Default)]
pub struct Analysis {
    /// By the numbers that the program gave them.
    pub accesses: Vec<Access>,
    /// Each comes after those whose variables it can see.
    pub(crate) loops: Vec<Loop>,
    /// The index of each loop, by its variable.
    pub(crate) loop_numbers: BTreeMap<Var, usize>,
    /// By the variable of their loop, or by `None` for the threads along x.
    pub(crate) edges: BTreeMap<Option<Var>, Vec<Edge>>,
    /// By the variable of the short loop that they clip.
    pub(crate) clips: BTreeMap<Var, Vec<Edge>>,
    pub(crate) variations: BTreeMap<Var, Variation>,
}

impl Analysis {
    /// A piece that is not affine in a loop's variable, such as `i / 32`, becomes an atom.
    pub(crate) fn form(&self, inlined: &Expr) -> Result<Form, Obstacle> {
        Form::of(inlined, &|var| self.variations.get(var).copied())
    }

    pub(crate) fn loop_of(&self, expr: &Expr) -> Option<&Loop> {
        self.loop_numbers.get(expr.as_var()?).map(|&k| &self.loops[k])
    }

    /// What a form gains from one thread to the next, if that is the same everywhere.
    fn slope(&self, form: &Form, depth: usize) -> Option<Polynomial> {
        let is_x =
            |expr: &Expr| matches!(expr.op, Op::Position(Position::Global | Position::Local, 0));
        let may_move = |expr: &Expr| is_x(expr) || self.loop_of(expr).is_some();
        form.terms().iter().try_fold(Polynomial::default(), |sum, (atom, coefficient)| {
            let own = match self.loop_of(atom) {
                Some(own) => self.slope(&self.form(&own.first).ok()?, depth.checked_sub(1)?)?,
                None if is_x(atom) => Polynomial::constant(1),
                None => atom.find(may_move).is_none().then(Polynomial::default)?,
            };
            sum.plus(&own.times(coefficient)?)
        })
    }

    /// That of a shaped array is the one that it has in C order.
    pub fn pattern(&self, access: &Access) -> Pattern {
        let slope = |it: &Coordinate| self.slope(it.form.as_ref().ok()?, 4);
        let Some(slopes) = access.coordinates.iter().map(slope).collect::<Option<Vec<_>>>() else {
            return Pattern::Irregular;
        };
        let moving: Vec<_> = slopes.iter().enumerate().filter(|it| !it.1.is_zero()).collect();
        let is_last = |axis: usize| axis + 1 == slopes.len();
        match moving[..] {
            [] => Pattern::Uniform,
            [(axis, slope)] if is_last(axis) && slope.as_constant() == Some(1) => {
                Pattern::Contiguous
            }
            [(axis, slope)] => match slope.to_expr(&I32) {
                Ok(step) if is_last(axis) => Pattern::Strided(step.to_string()),
                Ok(step) => Pattern::Strided(format!("{step} along axis {axis}")),
                Err(_) => Pattern::Irregular,
            },
            _ => Pattern::Irregular,
        }
    }
}
