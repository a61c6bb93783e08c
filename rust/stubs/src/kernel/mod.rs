//! The externals of the library `nx_array.kernel`.

mod affine;
mod language;
mod run;

use crate::ffi::custom::Custom;
use crate::ffi::value::from_values;
use nx_array_kernel::affine::{Form, Polynomial};
use nx_array_kernel::ir::{Expr, Function, Type, Unique, Var};

macro_rules! custom_values {
    ($($kind:ty),*) => {$(
        impl Custom for $kind {}

        from_values! {
            ['a] $kind = |rt, value| <&$kind>::from_value(rt, value).clone();
        }
    )*};
}

custom_values!(Expr, Type, Unique<Function>, Form, Polynomial);

/// The OCaml side holds a variable as the expression that reads it.
struct Binder(Var);

from_values! {
    ['a] Binder = |rt, value| Binder(<&Expr>::from_value(rt, value).as_var().expect("a variable").clone());
}

fn variables(binders: Vec<Binder>) -> Vec<Var> {
    binders.into_iter().map(|binder| binder.0).collect()
}
