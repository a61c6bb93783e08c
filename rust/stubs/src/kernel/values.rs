//! The kernel language's trees as OCaml values.

use crate::ffi::custom::Custom;
use crate::ffi::value::from_values;
use nx_array_core::Result;
use nx_array_core::fallible::try_collect;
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
pub(super) struct Binder(pub Var);

from_values! {
    ['a] Binder =
        |rt, value| Binder(<&Expr>::from_value(rt, value).as_var().expect("a variable").clone());
}

pub(super) fn variables(binders: Vec<Binder>) -> Result<Vec<Var>> {
    try_collect(binders.into_iter().map(|binder| binder.0))
}
