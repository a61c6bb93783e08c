//! Which dtypes an operation reads, computes in and gives.

use nx_array_core::{Dtype, Error, Kind, Result, invalid, require};

/// The dtype in which elements of `dtype` are computed, on every device. Storing a result rounds a
/// narrow float once, and keeps the low bits of a 4-bit integer.
#[inline]
pub fn computed_as(dtype: Dtype) -> Dtype {
    match dtype {
        Dtype::Int4 => Dtype::Int8,
        Dtype::Uint4 => Dtype::Uint8,
        Dtype::Bit => Dtype::Bool,
        _ if dtype.kind() == Kind::Float && dtype.bits() < 32 => Dtype::Float32,
        _ => dtype,
    }
}

/// What a parameter or the result of a definition is: `N`, `N::Truth` or `N::Index`.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Number,
    Truth,
    Index,
}

/// The [`Role`] of a type that is written `N`, followed by `::` and this name if there is one.
macro_rules! role {
    () => {
        $crate::Role::Number
    };
    ($name:ident) => {
        $crate::Role::$name
    };
}
pub(crate) use role;

impl Role {
    /// Its dtype, when that of `N` is `number`.
    #[inline]
    pub fn dtype(self, number: Dtype) -> Dtype {
        match self {
            Role::Number => number,
            Role::Truth => Dtype::Bool,
            Role::Index => Dtype::Int64,
        }
    }
}

/// The dtypes of one use of a definition.
#[derive(Clone, Copy)]
pub struct Typing {
    /// What the elements that stand for `N` are loaded and stored as.
    pub stored: Dtype,
    /// The dtype of `N`.
    pub computed: Dtype,
    /// That of the array which gets the result.
    pub result: Dtype,
}

impl Typing {
    /// For a result of the elements' own dtype.
    pub fn of(dtype: Dtype) -> Typing {
        Typing { stored: dtype, computed: computed_as(dtype), result: dtype }
    }

    /// The dtypes that an element of `input` is converted to in turn, on its way to `N`.
    #[inline]
    pub fn conversions(&self, input: Dtype) -> impl Iterator<Item = Dtype> + use<> {
        let Typing { stored, computed, .. } = *self;
        // A float saturates at the range of the integer that was asked for, which may be narrower.
        let saturates = stored.is_integer() && matches!(input.kind(), Kind::Float | Kind::Complex);
        let first = if saturates { stored } else { computed };
        let steps = [(input, first), (first, computed)];
        steps.into_iter().filter(|(from, to)| from != to).map(|(_, to)| to)
    }
}

/// The error for an operation that means nothing for a dtype. `at` says where it does.
#[cold]
pub(crate) fn meaningless(name: &str, dtype: Dtype, at: impl Fn(Dtype) -> Option<()>) -> Error {
    let kinds = [
        (Dtype::Float32, "floats"),
        (Dtype::Int32, "integers"),
        (Dtype::Complex64, "complex numbers"),
        (Dtype::Bool, "truth values"),
    ];
    let mut taken: Vec<&str> = kinds.iter().filter_map(|it| at(it.0).map(|()| it.1)).collect();
    let last = taken.pop().expect("it is defined for something");
    let others = if taken.is_empty() { String::new() } else { taken.join(", ") + " and " };
    invalid!("{name} is not defined for {dtype}, only for {others}{last}: cast it first")
}

/// Checks the dtype that a sum or a product is asked to have. Casting the input would not mend it.
pub(crate) fn check_total(verb: &str, dtype: Dtype) -> Result<()> {
    require!(
        computed_as(dtype) != Dtype::Bool,
        "cannot {verb} into {dtype}: ask for an integer, or use any or all"
    );
    Ok(())
}
