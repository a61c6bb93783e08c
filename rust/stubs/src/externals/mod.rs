//! The functions that the OCaml library declares as `external`, in a file for each subject.

mod arena;
mod atomic;
mod bigarray;
mod buffer;
mod checkpoint;
mod claim;
mod device;
mod dlpack;
mod dtype;
mod elements;
mod indexing;
mod layout;
mod npy;
mod ops;
mod probes;
mod safetensors;
mod scope;
mod stream;
mod strided;
mod tidy;
mod work;
