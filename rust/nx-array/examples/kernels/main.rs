//! The kernels that the OCaml suite of the crate and the benchmark call.

mod safe;
mod slices;
