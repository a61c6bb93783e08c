//! Admission and coalescing for `nx_array.h`. Each `unsafe` here rests on the header's contracts.

mod door;
pub(crate) mod loops;

use nx_array_core::Answer;
use std::ffi::c_int;

const OK: c_int = Answer::Done as c_int;
const SHAPE: c_int = Answer::ShapeMismatch as c_int;
