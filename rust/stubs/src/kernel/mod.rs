//! The externals of the library `nx_array.kernel`.

mod affine;
mod language;
mod run;
mod values;
