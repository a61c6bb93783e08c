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
//! into an array. There are three levels:
//!
//! 1. Closures over loops that the library owns: [`Out::map`], [`Out::zip`], [`zip2`] and [`fold`]
//!    for elements, and [`along()`] for whole lines, which it copies into slices. These are the
//!    fast ones. [`maths`] and [`slices`] have the library's vectorised functions for them, and
//!    [`with_float!`] makes one body serve every float dtype.
//! 2. Your own loops, with checked [`In::get`] and [`Out::set`], and [`Out::par_rows`] or
//!    [`Out::split_at`] for threads. Take their inputs as [`Apart`], unless they are right in
//!    place.
//! 3. [`In::as_ptr`] and [`Out::as_mut_ptr`] with strides, for BLAS and its like.
//!
//! # Races
//!
//! A claim is not a lock, so another domain or process may write an element while a kernel uses it.
//! Rust's memory model leaves every such race undefined, and has no way to vectorise atomic
//! accesses. So this crate's safety rests on assumptions about the code that the compiler makes:
//!
//! - Every element type admits every bit pattern, and a racing load gives some pattern, perhaps a
//!   mix of old and new bytes. The same goes for an element of `Nx_array.create` not yet written.
//! - [`In::get`] loads once, by a volatile read. Its result may be checked and then used.
//! - [`along()`] and the copies to and from slices only move bytes. Nobody else can write a slice.
//! - [`Out::map`], [`Out::zip`], [`zip2`] and [`fold`] use plain loads. The library never makes an
//!   address or a length of what they give. If a closure does, as in `|i| table[i as usize]`, it is
//!   assumed that the compiler does not load the element again after the bounds check. It is
//!   allowed to, so read indices that someone else may be writing with `get`.
//!
//! Elements that only [`Atomic`] touches have no race, and need none of this.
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
//! `nx-array-core`, `nx-array-loops` and `nx-array-ops`, are unstable.

#![warn(missing_docs)]

mod along;
mod arena;
mod atomic;
mod claim;
mod closures;
pub mod dlpack;
mod element;
mod elements;
mod error;
mod kernel;
pub mod maths;
mod operand;
mod parameter;
mod returned;
mod seen;
pub mod slices;
mod sys;
mod threads;
mod view;

pub use allocator_api2;
pub use along::{Lines, along, along_with};
pub use arena::Arena;
pub use atomic::{Atomic, Integer, Real};
pub use claim::{Claim, claim};
pub use closures::{Inputs, fold, zip2};
pub use element::{Any, Element, ElementOrAny};
pub use error::{Error, Exception, Result, catch};
pub use nx_array_core::element::{
    Bit, Bool, Complex, F4E2M1, F8E4M3, F8E5M2, F8E8M0, I4, U4, bf16, f16,
};
pub use nx_array_core::{Answer, Dtype};
pub use operand::{
    OCamlArray, Operand, OperandArray, Operands, read, read_each, write, write_each,
};
pub use parameter::Parameter;
pub use returned::Returned;
pub use seen::{InAs, Input, OutAs, Output};
pub use threads::{parallel_for, threads};
pub use view::{Apart, In, Out};

#[doc(hidden)]
pub mod __private {
    pub use crate::claim::Admission;
    pub use crate::kernel::external;
    pub use crate::parameter::stage;
    pub use nx_array_ops::computed_as;
    pub use ocaml_interop::RawOCaml;
}

mod sealed {
    pub trait Sealed {}
}
