//! Kernels for OCaml's `Nx_array`, in safe Rust.
//!
//! ```no_run
//! use nx_array::{In, Out};
//!
//! nx_array::kernel! {
//!     fn my_axpy(z: Out<f32>, a: f32, x: In<f32>, y: In<f32>) {
//!         z.zip((&x, &y), move |(x, y)| a * x + y)
//!     }
//! }
//! # fn main() {}
//! ```
//!
//! ```text
//! type vector = (float, Bigarray.float32_elt) Nx_array.t
//! external axpy : vector -> float -> vector -> vector -> Nx_array.answer = "my_axpy"
//! ```
//!
//! That kernel takes any layouts, runs in place, releases the domain lock, uses threads on large
//! arrays, and is vectorised for the processor that it runs on. Build it as a `staticlib`, into an
//! OCaml library that depends on `nx_array`.
//!
//! # Values, never references
//!
//! An output may be an input, and other domains may be writing, so nothing here lends a reference
//! into an array. A race on elements gives unspecified values. There are three levels:
//!
//! 1. Closures over loops that the library owns: [`Out::map`], [`Out::zip`] and [`fold`].
//! 2. Your own loops, with checked [`In::get`] and [`Out::set`], and [`Out::par_rows`] or
//!    [`Out::split_at`] for threads.
//! 3. [`In::as_ptr`] and [`Out::as_mut_ptr`] with strides, for BLAS and its like.
//!
//! # Ways in
//!
//! [`kernel!`] writes the whole external. Inside a function exported with `ocaml-interop`, use
//! [`claim`] and [`catch`]. Either way the operands pass the door of the installed OCaml library,
//! so a process has one door and one thread pool however many kernel crates it links.
//!
//! # Stability
//!
//! What is documented here keeps working in every later release. Hidden items, and the crates
//! `nx-array-core` and `nx-array-loops`, are unstable.

#![warn(missing_docs)]

mod arena;
mod atomic;
mod claim;
mod closures;
mod element;
mod error;
mod kernel;
mod operand;
mod sys;
mod threads;
mod view;

pub use allocator_api2;
pub use arena::Arena;
pub use atomic::{Atomic, Integer, Real};
pub use claim::{Claim, claim};
pub use closures::{Inputs, fold};
pub use element::{Any, Element, ElementOrAny};
pub use error::{Error, Exception, Result, catch};
pub use kernel::Parameter;
pub use nx_array_core::element::{Bit, Bool, Complex, F4E2M1, F8E4M3, F8E5M2, I4, U4, bf16, f16};
pub use nx_array_core::{Answer, Dtype};
pub use operand::{
    OCamlArray, Operand, OperandArray, Operands, read, read_each, write, write_each,
};
pub use threads::{parallel_for, threads};
pub use view::{In, Out};

#[doc(hidden)]
pub mod __private {
    pub use crate::claim::Admission;
    pub use crate::kernel::external;
    pub use ocaml_interop::RawOCaml;
}

mod sealed {
    pub trait Sealed {}
}
