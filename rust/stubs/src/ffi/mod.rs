//! Crossing between OCaml and Rust.
//!
//! Everything here trusts the types in the OCaml `external` declarations. A value that borrows the
//! [`Runtime`] is not rooted; whatever lets the collector run takes `&mut Runtime`, so the borrow
//! checker sees to it that no such value is used after it may have moved.
//!
//! A raw `Value` is *current* if the collector has not run since it was read, so that it still
//! points at its block.

#[macro_use]
pub(crate) mod entry;
pub(crate) mod anchor;
pub(crate) mod custom;
pub(crate) mod element;
pub(crate) mod enumerations;
pub(crate) mod records;
mod root;
mod runtime;
pub(crate) mod sys;
pub(crate) mod text;
pub(crate) mod value;

pub(crate) use records::ArrayRef;
pub(crate) use root::Root;
pub(crate) use runtime::Runtime;
pub(crate) use sys::Value;
pub(crate) use value::{ArrayOf, FromValue, IntoValue, Raw};
