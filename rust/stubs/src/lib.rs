//! The one static library: the door over OCaml values, the C ABI, and the externals.
//!
//! Symbols named `nx_ml_*` are private to the OCaml library. The others are in `nx_array.h`.

#[macro_use]
mod ffi;

mod backend;
mod c_api;
mod c_services;
mod door;
mod externals;
mod gpu;
mod kernel;
mod wait;
