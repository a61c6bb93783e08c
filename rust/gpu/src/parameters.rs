//! The parameters of the library's kernels, and walking the axes that they describe.

use crate::hardware::GROUP;
use nx_array_core::axes::{Dim, reach};
use nx_array_core::{Dtype, Result};
use nx_array_kernel::Program;
use nx_array_kernel::body::{Body, add, div, mul, number, position, rem, sub};
use nx_array_kernel::ir::{Expr, Position, Space, Type, Var};

/// The greatest position or count for which a kernel indexes in `i32`. It leaves room for the
/// threads past the end.
pub(crate) const NARROW_LIMIT: i64 = (1 << 31) - (1 << 20);

/// Whether a kernel must index in `i64` to walk the `count` indices of `dims`. `firsts` has each
/// operand's first position.
pub(crate) fn needs_wide_positions<'a>(
    dims: impl Iterator<Item = &'a Dim> + Clone,
    firsts: &[i64],
    count: i64,
) -> bool {
    let highest = |(k, first): (usize, &i64)| {
        let (_, above) = reach(dims.clone().map(|dim| (dim.extent, dim.steps[k])));
        first + above
    };
    firsts.iter().enumerate().map(highest).fold(count, i64::max) > NARROW_LIMIT
}

/// The dtype of the members of a vector of such elements. A bool in a record would be four bytes.
pub(crate) fn in_a_vector(dtype: Dtype) -> Dtype {
    if dtype == Dtype::Bool { Dtype::Uint8 } else { dtype }
}

/// The first of this thread's indices, when each thread takes `turns` of them, `GROUP` apart.
pub(crate) fn first_index(ty: &Type, turns: i64) -> Expr {
    let group = position(Position::Group, ty);
    add(&mul(&group, &number(&group, turns * GROUP)), &position(Position::Local, ty))
}

/// Divides `rest` by `base`, and returns the remainder in a variable of that name.
pub(crate) fn take_digit(body: &mut Body, name: &str, rest: &mut Expr, base: &Expr) -> Expr {
    let digit = body.bind(name, rem(rest, base));
    *rest = body.bind("rest", div(rest, base));
    digit
}

/// Splits a flat `index` over the axes, the last fastest, and adds each operand's steps to its
/// `positions`.
pub(crate) fn walk(
    body: &mut Body,
    index: &Expr,
    axes: &[AxisParameters],
    positions: &[Expr],
) -> Vec<Expr> {
    let (mut rest, mut positions) = (index.clone(), positions.to_vec());
    for (k, axis) in axes.iter().enumerate().rev() {
        let mut own = rest.clone();
        if k > 0 {
            rest = body.bind("rest", div(&own, &axis.extent));
            own = body.bind("index", sub(&own, &mul(&rest, &axis.extent)));
        }
        for (position, step) in positions.iter_mut().zip(&axis.steps) {
            *position = body.bind("position", add(position, &mul(&own, step)));
        }
    }
    positions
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
pub(crate) fn axis_words(dims: &[Dim], operands: usize) -> impl Iterator<Item = u64> + '_ {
    dims.iter()
        .flat_map(move |dim| [&dim.extent].into_iter().chain(&dim.steps[..operands]))
        .map(|&n| n as u64)
}
