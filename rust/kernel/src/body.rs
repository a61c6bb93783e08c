//! Writing kernels from Rust, a statement at a time.

use crate::ir::{Binary, Expr, Function, Op, Position, Space, Type, Var};
use nx_array_core::{Dtype, Result};

/// Unwraps an expression that the library built itself, so that an error in it is a bug.
pub trait Sure {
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
        pub fn $name(a: &Expr, b: &Expr) -> Expr {
            a.binary(Binary::$op, b).sure()
        }
    )*};
}
operators!(add Add sub Sub mul Mul div Div rem Rem min Min max Max lt Lt le Le eq Eq ne Ne);
operators!(and And or Or shl Shl shr UnsignedShr);

pub fn choose(test: &Expr, yes: &Expr, no: &Expr) -> Expr {
    test.select(yes, no).sure()
}

/// An `if` with no `else`.
pub fn only_when(test: &Expr, statement: &Expr) -> Result<Expr> {
    test.select(statement, &Expr::unit())
}

pub fn both(a: &Expr, b: &Expr) -> Expr {
    choose(a, b, &Expr::bool(false))
}

pub fn either(a: &Expr, b: &Expr) -> Expr {
    choose(a, &Expr::bool(true), b)
}

pub fn cast(value: &Expr, dtype: Dtype) -> Expr {
    value.cast(&Type::Scalar(dtype)).sure()
}

/// A small number, of the type of `like`.
pub fn number(like: &Expr, n: i64) -> Expr {
    Expr::integer(&like.ty, n).or_else(|_| Expr::float(&like.ty, n as f64)).sure()
}

/// The thread's position along x.
pub fn position(position: Position, ty: &Type) -> Expr {
    Expr::position(position, 0).cast(ty).sure()
}

/// Statements in sequence.
#[derive(Default)]
pub struct Body(Vec<(Option<Var>, Expr)>);

impl Body {
    fn declare(&mut self, var: Var, value: Expr) -> Expr {
        let read = (&var).into();
        self.0.push((Some(var), value));
        read
    }

    /// Computes `value` here, and returns the variable that holds it.
    pub fn bind(&mut self, name: &str, value: Expr) -> Expr {
        self.declare(Var::named(name, value.ty.clone()), value)
    }

    pub fn mutable(&mut self, name: &str, value: Expr) -> Expr {
        self.declare(Var::mutable(name, value.ty.clone()), value)
    }

    /// Declares a threadgroup array.
    pub fn shared(&mut self, name: &str, element: Type, len: i64) -> Expr {
        let ty =
            Type::array(element, Space::Threadgroup { len: len as usize }).expect("a small array");
        self.declare(Var::named(name, ty), Expr::unit())
    }

    /// Declares a private array.
    pub fn private(&mut self, name: &str, element: Type, len: usize) -> Expr {
        let ty = Type::array(element, Space::Private { len }).expect("a small array");
        self.declare(Var::named(name, ty), Expr::unit())
    }

    pub fn run(&mut self, statement: Expr) {
        self.0.push((None, statement));
    }

    pub fn set(&mut self, place: &Expr, value: &Expr) {
        self.run(place.assign(value).sure());
    }

    /// Binds a number, or else each member of a record.
    pub fn bind_members(&mut self, value: &Expr) -> Result<Vec<Expr>> {
        let Type::Composite(record) = &value.ty else {
            return Ok(vec![self.bind("result", value.clone())]);
        };
        let members = match value.op {
            Op::Make(_) => value.args.clone(),
            _ => {
                let whole = self.bind("results", value.clone());
                (0..record.cases[0].members.len()).map(|k| whole.field(k)).collect::<Result<_>>()?
            }
        };
        Ok(members.into_iter().map(|member| self.bind("result", member)).collect())
    }

    /// Appends the statements of a function that has no `return`, and gives its last expression.
    pub fn inline(&mut self, function: &Function, arguments: Vec<Expr>) -> Expr {
        self.0.extend(function.parameters.iter().cloned().map(Some).zip(arguments));
        let (links, last) = function.body.chain();
        self.0.extend(links.iter().map(|link| (link.bound().cloned(), link.args[0].clone())));
        last.clone()
    }

    pub fn nested(inside: impl FnOnce(&mut Body) -> Result<()>) -> Result<Expr> {
        let mut body = Body::default();
        inside(&mut body)?;
        body.giving(Expr::unit())
    }

    pub fn when(
        &mut self,
        test: &Expr,
        inside: impl FnOnce(&mut Body) -> Result<()>,
    ) -> Result<()> {
        self.run(only_when(test, &Body::nested(inside)?)?);
        Ok(())
    }

    pub fn each(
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

    pub fn repeat_while(
        &mut self,
        test: &Expr,
        inside: impl FnOnce(&mut Body) -> Result<()>,
    ) -> Result<()> {
        self.run(test.repeat_while(&Body::nested(inside)?)?);
        Ok(())
    }

    /// The statements, followed by `result`.
    pub fn giving(self, result: Expr) -> Result<Expr> {
        self.0.into_iter().try_rfold(result, |rest, (var, value)| match var {
            Some(var) => Expr::binding(&var, &value, &rest),
            None => value.then(&rest),
        })
    }
}
