//! The kernels that the OCaml suite of the crate and the benchmark call.

mod exported;
mod lines;
mod results;
mod safe;
mod slices;
