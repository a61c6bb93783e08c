//! The definitions of `nx_array_ops` as pieces of kernels. Each function here appends the
//! statements that it needs to a body, and converts its arguments to the types that it takes.

use nx_array_core::Dtype;
use nx_array_kernel::body::Body;
use nx_array_kernel::ir::Expr;
use nx_array_kernel::traced::{Symbolic, Traceable, Tuple, trace};
use nx_array_ops::elementwise::Definition;
use nx_array_ops::family::Instance;
use nx_array_ops::reduction::Reducer;

/// An elementwise operation at one type.
pub(crate) struct Formula(pub fn(&mut Body, &[Expr]) -> Expr);

impl<D, T: Traceable> Instance<D, T> for Formula
where
    D: Definition<T::Symbol, Inputs: Tuple, Output: Symbolic>,
{
    fn make() -> Formula {
        Formula(|body, inputs| trace(body, || D::apply(Tuple::of_exprs(inputs)).to_expr()))
    }
}

/// A reducer at one type. A state is an expression for each field.
pub(crate) struct Steps {
    pub fields: &'static [Dtype],
    pub identity: fn(&mut Body) -> Vec<Expr>,
    /// Of an element and its index.
    pub lift: fn(&mut Body, &Expr, &Expr) -> Vec<Expr>,
    pub join: fn(&mut Body, &[Expr], &[Expr]) -> Vec<Expr>,
    pub finish: fn(&mut Body, &[Expr]) -> Expr,
}

impl<R, T: Traceable> Instance<R, T> for Steps
where
    R: Reducer<T::Symbol, State: Tuple, Output: Symbolic>,
{
    fn make() -> Steps {
        Steps {
            fields: R::State::DTYPES,
            identity: |body| trace(body, || R::identity().to_exprs()),
            lift: |body, x, i| {
                trace(body, || R::lift(Symbolic::of_expr(x), Symbolic::of_expr(i)).to_exprs())
            },
            join: |body, a, b| {
                trace(body, || R::join(Tuple::of_exprs(a), Tuple::of_exprs(b)).to_exprs())
            },
            finish: |body, state| trace(body, || R::finish(Tuple::of_exprs(state)).to_expr()),
        }
    }
}
