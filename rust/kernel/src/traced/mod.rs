//! Numbers that record what is done to them. A definition of `nx_array_ops` that is applied to
//! these writes its own source.
//!
//! A definition's values are `Copy`, and its constants, such as `N::zero()`, take no context. So a
//! [`Traced`] is only an index into a tape, and the tape is local to the thread that is inside
//! [`trace`].

mod numbers;

use crate::body::{Body, Sure, cast};
use crate::ir::{Expr, Type};
use nx_array_core::Dtype;
use nx_array_core::element::{Complex, Scalar};
use nx_array_ops::native::Native;
use nx_array_ops::number::{Float, Value};
use std::cell::RefCell;
use std::marker::PhantomData;

#[derive(Default)]
struct Tape {
    body: Body,
    /// The variable that holds each value.
    values: Vec<Expr>,
}

thread_local! {
    static TAPE: RefCell<Tape> = RefCell::default();
}

/// Runs `compute`, and appends to `body` what it does to traced values. Calls do not nest, and no
/// traced value outlives one.
pub fn trace<T>(body: &mut Body, compute: impl FnOnce() -> T) -> T {
    TAPE.set(Tape { body: std::mem::take(body), values: Vec::new() });
    let result = compute();
    *body = TAPE.take().body;
    result
}

/// The type in which values of `dtype` are computed. Small integers are widened, since the IR has
/// no arithmetic on them.
fn carrier(dtype: Dtype) -> Type {
    Type::Scalar(match dtype {
        Dtype::Uint32 => Dtype::Int64,
        _ if dtype.is_integer() && dtype.bits() < 32 => Dtype::Int32,
        _ => dtype,
    })
}

/// Converts `value` to `dtype`, which wraps a small integer, and returns its place on the tape.
fn record(value: &Expr, dtype: Dtype) -> usize {
    let carried = cast(value, dtype).cast(&carrier(dtype)).sure();
    TAPE.with_borrow_mut(|Tape { body, values }| {
        let is_a_leaf =
            carried.as_literal().is_some() || carried.as_var().is_some_and(|var| !var.is_mutable);
        values.push(if is_a_leaf { carried } else { body.bind("x", carried) });
        values.len() - 1
    })
}

fn read(place: usize) -> Expr {
    TAPE.with_borrow(|tape| tape.values[place].clone())
}

/// Stands for a `T` that a kernel will compute.
#[derive(Clone, Copy)]
pub struct Traced<T>(usize, PhantomData<*const T>);

impl<T> Traced<T> {
    fn at(place: usize) -> Traced<T> {
        Traced(place, PhantomData)
    }
}

/// A traced value, or a complex number of them.
pub trait Symbolic: Value<Truth = Traced<bool>, Index = Traced<i64>, Place = Traced<i32>> {
    const DTYPE: Dtype;

    /// `value`, converted by the rule of `Ops.cast`.
    fn of_expr(value: &Expr) -> Self;
    /// An expression of type `DTYPE`.
    fn to_expr(self) -> Expr;
}

impl<T: Native> Symbolic for Traced<T> {
    const DTYPE: Dtype = T::Stored::DTYPE;

    fn of_expr(value: &Expr) -> Self {
        Traced::at(record(value, Self::DTYPE))
    }

    fn to_expr(self) -> Expr {
        cast(&read(self.0), Self::DTYPE)
    }
}

impl<F: Native> Symbolic for Complex<Traced<F>>
where
    Traced<F>: Float<Truth = Traced<bool>, Index = Traced<i64>, Place = Traced<i32>>,
    Complex<F>: Scalar,
{
    const DTYPE: Dtype = <Complex<F> as Scalar>::DTYPE;

    fn of_expr(value: &Expr) -> Self {
        let whole = read(record(value, Self::DTYPE));
        let part = |k| Traced::of_expr(&whole.field(k).sure());
        Complex { re: part(0), im: part(1) }
    }

    fn to_expr(self) -> Expr {
        Expr::make(&Type::Scalar(Self::DTYPE), 0, vec![self.re.to_expr(), self.im.to_expr()]).sure()
    }
}

/// A type that the host computes in, and what stands for it in a trace.
pub trait Traceable {
    type Symbol: Symbolic;
}

/// A definition's inputs, or a reducer's state.
pub trait Tuple: Copy {
    const DTYPES: &[Dtype];

    fn of_exprs(values: &[Expr]) -> Self;
    fn to_exprs(self) -> Vec<Expr>;
}

macro_rules! tuples {
    ($(($($T:ident $k:tt),*))*) => {$(
        impl<$($T: Symbolic),*> Tuple for ($($T,)*) {
            const DTYPES: &[Dtype] = &[$($T::DTYPE),*];

            fn of_exprs(values: &[Expr]) -> Self {
                ($($T::of_expr(&values[$k]),)*)
            }

            fn to_exprs(self) -> Vec<Expr> {
                vec![$(self.$k.to_expr()),*]
            }
        }
    )*};
}
tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
