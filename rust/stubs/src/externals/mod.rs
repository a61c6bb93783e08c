//! The externals, in files named after the OCaml modules that they serve.

mod arena;
mod atomic;
mod bigarray;
pub(crate) mod buffer;
mod claim;
mod dtype;
mod elements;
mod layout;
mod npy;
mod ops;
mod probes;
mod safetensors;
mod scope;
mod scoped;
mod stream;
mod strided;
mod work;
mod writer;
