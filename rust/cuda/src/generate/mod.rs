//! The GPU's built-in kernels, written in the kernel language.
//!
//! Their accesses are not checked: the code that plans a launch gives them only views' own
//! extents and steps.

pub(crate) mod elementwise;
pub(crate) mod operations;
pub(crate) mod reduce;

use nx_array_core::{Dtype, Result};
use nx_array_kernel::ir::{Binary, Expr, Position, Space, Type, Var};
use nx_array_kernel::program::Program;

/// Threads in a group.
pub(crate) const GROUP: i64 = 256;

/// Builds expressions of the library's own, whose types fit and which are far within the limits.
pub(crate) trait Sure {
    fn sure(self) -> Expr;
}

impl Sure for Result<Expr> {
    #[track_caller]
    fn sure(self) -> Expr {
        self.unwrap_or_else(|why| panic!("a generated kernel is ill-formed: {why}"))
    }
}

macro_rules! operators {
    ($($name:ident $op:ident)*) => {$(
        #[track_caller]
        pub(crate) fn $name(a: &Expr, b: &Expr) -> Expr {
            a.binary(Binary::$op, b).sure()
        }
    )*};
}
operators!(add Add sub Sub mul Mul div Div rem Rem min Min max Max lt Lt le Le eq Eq);

pub(crate) fn choose(test: &Expr, yes: &Expr, no: &Expr) -> Expr {
    test.select(yes, no).sure()
}

pub(crate) fn both(a: &Expr, b: &Expr) -> Expr {
    choose(a, b, &Expr::bool(false))
}

pub(crate) fn cast(value: &Expr, dtype: Dtype) -> Expr {
    value.cast(&Type::Scalar(dtype)).sure()
}

/// A small number, of the type of `like`.
pub(crate) fn number(like: &Expr, n: i64) -> Expr {
    Expr::integer(&like.ty, n).or_else(|_| Expr::float(&like.ty, n as f64)).sure()
}

pub(crate) fn position(position: Position, ty: &Type) -> Expr {
    Expr::position(position, 0).cast(ty).sure()
}

/// Statements in sequence.
#[derive(Default)]
pub(crate) struct Body(Vec<(Option<Var>, Expr)>);

impl Body {
    fn declare(&mut self, var: Var, value: Expr) -> Expr {
        let read = (&var).into();
        self.0.push((Some(var), value));
        read
    }

    pub(crate) fn bind(&mut self, name: &str, value: Expr) -> Expr {
        self.declare(Var::named(name, value.ty.clone()), value)
    }

    pub(crate) fn mutable(&mut self, name: &str, value: Expr) -> Expr {
        self.declare(Var::mutable(name, value.ty.clone()), value)
    }

    pub(crate) fn shared(&mut self, name: &str, element: Type, len: i64) -> Expr {
        let ty =
            Type::array(element, Space::Threadgroup { len: len as usize }).expect("a small array");
        self.declare(Var::named(name, ty), Expr::unit())
    }

    pub(crate) fn run(&mut self, statement: Expr) {
        self.0.push((None, statement));
    }

    pub(crate) fn set(&mut self, place: &Expr, value: &Expr) {
        self.run(place.assign(value).sure());
    }

    pub(crate) fn nested(inside: impl FnOnce(&mut Body) -> Result<()>) -> Result<Expr> {
        let mut body = Body::default();
        inside(&mut body)?;
        body.giving(Expr::unit())
    }

    pub(crate) fn when(
        &mut self,
        test: &Expr,
        inside: impl FnOnce(&mut Body) -> Result<()>,
    ) -> Result<()> {
        self.run(test.select(&Body::nested(inside)?, &Expr::unit())?);
        Ok(())
    }

    pub(crate) fn each(
        &mut self,
        first: &Expr,
        end: &Expr,
        inside: impl FnOnce(&mut Body, &Expr) -> Result<()>,
    ) -> Result<()> {
        let i = Var::named("i", first.ty.clone());
        self.run(Expr::for_each(
            &i,
            first,
            end,
            &Body::nested(|body| inside(body, &(&i).into()))?,
        )?);
        Ok(())
    }

    pub(crate) fn giving(self, result: Expr) -> Result<Expr> {
        self.0.into_iter().try_rfold(result, |rest, (var, value)| match var {
            Some(var) => Expr::binding(&var, &value, &rest),
            None => value.then(&rest),
        })
    }

    /// Splits a flat `index` over the axes, the last fastest, and adds each operand's steps to
    /// its `positions`.
    pub(crate) fn walk(
        &mut self,
        index: &Expr,
        axes: &[AxisParameters],
        positions: &[Expr],
    ) -> Vec<Expr> {
        let (mut rest, mut positions) = (index.clone(), positions.to_vec());
        for (k, axis) in axes.iter().enumerate().rev() {
            let mut own = rest.clone();
            if k > 0 {
                rest = self.bind("rest", div(&own, &axis.extent));
                own = self.bind("index", sub(&own, &mul(&rest, &axis.extent)));
            }
            for (position, step) in positions.iter_mut().zip(&axis.steps) {
                *position = self.bind("position", add(position, &mul(&own, step)));
            }
        }
        positions
    }
}

pub(crate) struct AxisParameters {
    pub extent: Expr,
    pub steps: Vec<Expr>,
}

/// A kernel's parameters, in the order of its launch's words.
#[derive(Default)]
pub(crate) struct Parameters(Vec<Var>);

impl Parameters {
    pub(crate) fn declare(&mut self, var: Var) -> Expr {
        self.0.push(var.clone());
        (&var).into()
    }

    pub(crate) fn value(&mut self, name: &str, ty: &Type) -> Expr {
        self.declare(Var::named(name, ty.clone()))
    }

    pub(crate) fn values(&mut self, name: &str, ty: &Type, count: usize) -> Vec<Expr> {
        (0..count).map(|_| self.value(name, ty)).collect()
    }

    /// Two words: the address, and a length that is not used.
    pub(crate) fn array(&mut self, element: Type, is_written: bool) -> Expr {
        let ty = Type::array(element, Space::Device { is_written }).expect("a storable type");
        self.value(if is_written { "output" } else { "input" }, &ty)
    }

    /// For each axis: its extent, then each operand's step.
    pub(crate) fn axes(&mut self, ty: &Type, rank: usize, operands: usize) -> Vec<AxisParameters> {
        (0..rank)
            .map(|_| AxisParameters {
                extent: self.value("extent", ty),
                steps: self.values("step", ty, operands),
            })
            .collect()
    }

    pub(crate) fn program(self, name: &str, body: Body) -> Result<Program> {
        Program::new(name, &self.0, &body.giving(Expr::unit())?)
    }
}

/// The words of [`Parameters::axes`].
pub(crate) fn axis_words(
    dims: &[nx_array_loops::Dim],
    operands: usize,
) -> impl Iterator<Item = u64> + '_ {
    dims.iter()
        .flat_map(move |dim| [&dim.extent].into_iter().chain(&dim.steps[..operands]))
        .map(|&n| n as u64)
}
