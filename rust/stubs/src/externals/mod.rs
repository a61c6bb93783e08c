//! The externals, in files named after the OCaml modules that they serve.

mod atomic;
mod bigarray;
pub(crate) mod buffer;
mod claim;
mod dtype;
mod elements;
mod layout;
mod ops;
mod probes;
mod safetensors;
mod scope;
mod strided;
mod work;
