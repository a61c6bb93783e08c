//! Enumerations that are OCaml variants with no arguments.
//!
//! A case crosses as its place in a list. `test/stubs/test_enumerations.ml` compares the names in
//! each list with the constructors of the OCaml type.

use super::value::{from_values, of_int};
use super::{IntoValue, Runtime, Value};
use nx_array_core::dtype::DTYPES;
use nx_array_core::error::ANSWERS;
use nx_array_core::{Answer, Dtype, Result};
use nx_array_formats::{MODES, Mode};
use nx_array_kernel::affine::{WHY_NO_FORMS, WhyNoForm};
use nx_array_kernel::emit::{DIALECTS, Dialect};
use nx_array_kernel::ir::{ATOMICS, Atomic, BINARIES, Binary, POSITIONS, Position};
use nx_array_ops::{Op, Reduction, RowKernel, Scan, atomic};

/// A kernel's `Space`, without its arguments.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ArraySpace {
    Input,
    Output,
    Threadgroup,
    Private,
}

const ARRAY_SPACES: [ArraySpace; 4] =
    [ArraySpace::Input, ArraySpace::Output, ArraySpace::Threadgroup, ArraySpace::Private];

/// A function that reads elements into OCaml values.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reader {
    ToArray,
    Iter,
    Fold,
    Map,
}

const READERS: [Reader; 4] = [Reader::ToArray, Reader::Iter, Reader::Fold, Reader::Map];

impl Reader {
    pub(crate) fn name(self) -> &'static str {
        ["to_array", "iter", "fold", "map"][self as usize]
    }
}

macro_rules! enumerations {
    ($($name:literal $T:ty = $all:expr;)*) => {
        from_values! {
            $(['a] $T = |rt, value| $all[i64::from_value(rt, value) as usize];)*
        }

        $(impl IntoValue for $T {
            #[inline]
            fn into_value(self, _: &mut Runtime) -> Result<Value> {
                Ok(of_int(self as i64))
            }
        })*

        /// For each enumeration, its cases in the order of its list, each with its own number.
        pub(crate) fn listed() -> Vec<(String, Vec<(String, i64)>)> {
            vec![$((
                $name.into(),
                $all.iter().map(|case| (format!("{case:?}"), *case as i64)).collect(),
            )),*]
        }
    };
}

enumerations! {
    "dtype" Dtype = DTYPES;
    "answer" Answer = ANSWERS;
    "reader" Reader = READERS;
    "load mode" Mode = MODES;
    "operation" Op = Op::ALL;
    "reduction" Reduction = Reduction::ALL;
    "scan" Scan = Scan::ALL;
    "row kernel" RowKernel = RowKernel::ALL;
    "atomic operation" atomic::Op = atomic::OPS;
    "dialect" Dialect = DIALECTS;
    "space" ArraySpace = ARRAY_SPACES;
    "position" Position = POSITIONS;
    "binary" Binary = BINARIES;
    "kernel atomic" Atomic = ATOMICS;
    "affine fault" WhyNoForm = WHY_NO_FORMS;
}
