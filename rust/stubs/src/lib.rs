//! The one static library: OCaml's externals and the functions of `nx_array.h`. They convert
//! values and keep roots, and leave every decision to `nx_array_dispatch`.
//!
//! Symbols named `nx_ml_*` are private to the OCaml library. `nx_private_register` is for the
//! objects that `Ahead.compile` writes. The others are in `nx_array.h`.

#[macro_use]
mod ffi;

mod c_api;
mod c_services;
mod externals;
mod kernel;
mod listed;
mod rooted;

#[global_allocator]
static ALLOCATOR: nx_array_memory::headroom::Allocator = nx_array_memory::headroom::Allocator;
