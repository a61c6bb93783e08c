//! The parameters of a `kernel!`.

use crate::operand::{Source, Unviewed, has_tag};
use crate::view::Access;
use crate::{Apart, ElementOrAny, Error, In, Operand, OperandArray, Operands, Out, Result, sys};
use ocaml_interop::{OCaml, OCamlFloat, OCamlInt, OCamlRuntime, RawOCaml};
use sealed::Sealed;
use std::cell::Cell;

mod sealed {
    pub trait Sealed {}
}

/// The type of a parameter of a [`kernel!`](crate::kernel!), which lists them. Only this crate
/// implements it.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    note = "write `In<T>`, `Apart<T>`, `Out<T>`, a `Vec` of one of those, `f64`, `f32`, `i64`, \
            `bool`, `Vec<i64>` or `String`"
)]
pub trait Parameter: Sealed {
    #[doc(hidden)]
    type Staged: Operands;
    #[doc(hidden)]
    const OCAML_TYPE: &'static str;

    /// Whether `value` looks like one of `OCAML_TYPE`.
    ///
    /// # Safety
    /// `value` is current.
    #[doc(hidden)]
    unsafe fn fits(value: RawOCaml) -> bool;

    /// # Safety
    /// `value` is current, and fits.
    #[doc(hidden)]
    unsafe fn stage(cr: &OCamlRuntime, value: RawOCaml) -> Self::Staged;
}

/// Checks an argument's type, and roots or copies it.
///
/// # Safety
/// `value` is current.
pub unsafe fn stage<P: Parameter>(
    cr: &OCamlRuntime,
    value: RawOCaml,
    kernel: &str,
    parameter: &str,
) -> Result<P::Staged> {
    // SAFETY: the caller's promise.
    unsafe { P::fits(value).then(|| P::stage(cr, value)) }.ok_or_else(|| {
        let wanted = P::OCAML_TYPE;
        Error::Invalid(format!(
            "{kernel}: the argument for `{parameter}` is not {wanted}: check the external's type"
        ))
    })
}

/// A parameter that claims nothing. The kernel takes it out.
#[doc(hidden)]
pub struct Copied<T>(Cell<T>);

// SAFETY: it lists nothing, and takes no descriptor.
unsafe impl<T: Default> Operands for Copied<T> {
    type Views<'c> = T;

    fn list<'a>(&'a self, _: &mut Vec<&'a Source>) {}

    unsafe fn views<'c>(&self, _: &mut Unviewed<'c>) -> T {
        self.0.take()
    }
}

macro_rules! parameters {
    ($(
        [$($generics:tt)*] $kind:ty => $staged:ty, $ocaml_type:literal,
        |$cr:ident, $value:ident| if $fits:expr => $stage:expr;
    )*) => {$(
        impl<$($generics)*> Sealed for $kind {}

        impl<$($generics)*> Parameter for $kind {
            type Staged = $staged;
            const OCAML_TYPE: &'static str = $ocaml_type;

            #[allow(unused_unsafe)]
            unsafe fn fits($value: RawOCaml) -> bool {
                // SAFETY: the caller's promise.
                unsafe { $fits }
            }

            unsafe fn stage($cr: &OCamlRuntime, $value: RawOCaml) -> $staged {
                // SAFETY: the caller's promise.
                unsafe { $stage }
            }
        }
    )*};
}

/// # Safety
/// `block` is a block of values, and stays current while they are read.
unsafe fn fields(block: RawOCaml) -> impl Iterator<Item = RawOCaml> {
    // SAFETY: the caller's promise.
    unsafe {
        (0..ocaml_sys::wosize_val(block)).map(move |k| ocaml_sys::field(block, k).read_volatile())
    }
}

/// # Safety
/// `string` is a string, and stays current for `'a`.
unsafe fn bytes<'a>(string: RawOCaml) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe {
        std::slice::from_raw_parts(string as *const u8, ocaml_sys::caml_string_length(string))
    }
}

parameters! {
    [] f64 => Copied<f64>, "a float", |cr, value|
        if has_tag(value, ocaml_sys::DOUBLE) =>
            Copied(Cell::new(OCaml::<OCamlFloat>::new(cr, value).to_rust()));
    [] f32 => Copied<f32>, "a float", |cr, value|
        if f64::fits(value) => Copied(Cell::new(f64::stage(cr, value).0.get() as f32));
    [] i64 => Copied<i64>, "an int", |cr, value|
        if ocaml_sys::is_long(value)
        => Copied(Cell::new(OCaml::<OCamlInt>::new(cr, value).to_i64()));
    [] bool => Copied<bool>, "a bool", |cr, value|
        if [ocaml_sys::FALSE, ocaml_sys::TRUE].contains(&value)
        => Copied(Cell::new(OCaml::<bool>::new(cr, value).to_bool()));
    [T: ElementOrAny] In<'_, T> => Operand<In<'static, T>>, "an Nx_array.t", |cr, value|
        if sys::nx_array_dtype(value) != sys::NOT_AN_ARRAY => Operand::from_raw(cr, value);
    [T: ElementOrAny] Out<'_, T> => Operand<Out<'static, T>>, "an Nx_array.t", |cr, value|
        if In::<T>::fits(value) => Operand::from_raw(cr, value);
    [T: ElementOrAny] Apart<'_, T> => Operand<Apart<'static, T>>, "an Nx_array.t", |cr, value|
        if In::<T>::fits(value) => Operand::from_raw(cr, value);
    [] Vec<i64> => Copied<Vec<i64>>, "an int array", |cr, value|
        if has_tag(value, 0) && fields(value).all(|field| i64::fits(field))
        => Copied(Cell::new(fields(value).map(|field| i64::stage(cr, field).0.get()).collect()));
    [] String => Copied<String>, "a string in UTF-8", |_cr, value|
        if has_tag(value, ocaml_sys::STRING) && str::from_utf8(bytes(value)).is_ok()
        => Copied(Cell::new(String::from_utf8_lossy(bytes(value)).into()));
    [V: Access] Vec<V> => OperandArray<V>, "an array of Nx_array.t", |cr, value|
        if has_tag(value, 0) => OperandArray::from_raw(cr, value);
}
