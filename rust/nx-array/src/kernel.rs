//! The `kernel!` macro.

use crate::error::{raw_answer, settle};
use crate::operand::{Source, Unviewed, has_tag};
use crate::view::Access;
use crate::{ElementOrAny, Error, In, Operand, OperandArray, Operands, Out, Result, sys};
use ocaml_interop::{OCaml, OCamlFloat, OCamlInt, OCamlRuntime, RawOCaml};
use sealed::Sealed;

/// Defines OCaml externals that return an `Nx_array.answer`.
///
/// Each claims its arrays, runs its body with the domain lock released, and ends the claims. The
/// body returns a [`Result<()>`](crate::Result). A panic is OCaml's `Failure`. The OCaml
/// declaration must match the parameters, and must not be `[@@noalloc]`:
///
/// | parameter | OCaml type |
/// | --- | --- |
/// | [`In<T>`], [`Out<T>`] | `Nx_array.t` or `Nx_array.any`; another dtype is `Wrong_dtype` |
/// | `Vec<In<T>>`, `Vec<Out<T>>` | an OCaml `array` of any number of those |
/// | `f64`, `f32` | `float` |
/// | `i64` | `int` |
/// | `bool` | `bool` |
///
/// An argument of another type is `Invalid_argument`, wherever its tag shows that. A wrong number
/// of arguments, or one that is `[@unboxed]` or `[@untagged]`, cannot be noticed.
///
/// With more than five parameters, OCaml needs a second symbol for bytecode. Name it after them:
///
/// ```no_run
/// use nx_array::{In, Out};
///
/// nx_array::kernel! {
///     /// `external blend : ... = "my_blend_bytecode" "my_blend"`
///     fn my_blend(z: Out<f32>, a: f32, x: In<f32>, b: f32, y: In<f32>, c: f32)
///     bytecode my_blend_bytecode {
///         z.zip((&x, &y), move |(x, y)| a * x + b * y + c)
///     }
/// }
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! kernel {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident $parameters:tt $(bytecode $bytecode:ident)? { $($body:tt)* }
    )*) => {$(
        $crate::kernel!(@native $(#[$attribute])* $name $parameters { $($body)* });
        $($crate::kernel!(@bytecode $bytecode $name $parameters);)?
    )*};

    (
        @native $(#[$attribute:meta])* $name:ident($($parameter:ident: $kind:ty),+ $(,)?)
        $body:block
    ) => {
        $(#[$attribute])*
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $($parameter: $crate::__private::RawOCaml),+
        ) -> $crate::__private::RawOCaml {
            #[allow(clippy::too_many_arguments)]
            fn kernel_body($($parameter: $kind),+) -> $crate::Result<()> $body
            // SAFETY: OCaml calls this with the lock, and with values whose types are checked. They
            // are rooted or copied before anything collects. Views are made in the order listed.
            #[allow(clippy::macro_metavars_in_unsafe)]
            unsafe {
                $crate::__private::external(move |cr| {
                    $(let $parameter = $crate::__private::stage::<$kind>(
                        cr, $parameter, stringify!($name), stringify!($parameter))?;)+
                    let mut sources = ::std::vec::Vec::new();
                    $($crate::Operands::list(&$parameter, &mut sources);)+
                    $crate::__private::Admission::new(cr, &sources)?.released(|admitted| {
                        kernel_body($($crate::Operands::views(&$parameter, admitted)),+)
                    })
                })
            }
        }
    };

    (@bytecode $bytecode:ident $name:ident($($parameter:ident: $kind:ty),+ $(,)?)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $bytecode(
            arguments: *const $crate::__private::RawOCaml,
            _count: ::std::ffi::c_int,
        ) -> $crate::__private::RawOCaml {
            // SAFETY: the interpreter passes one value for each parameter.
            unsafe {
                let [$($parameter),+] =
                    *arguments.cast::<[_; [$(stringify!($parameter)),+].len()]>();
                $name($($parameter),+)
            }
        }
    };
}

/// Runs a kernel as the whole of an external, and raises once all its values have dropped.
///
/// # Safety
/// The lock is held, and no Rust frame above has anything to drop.
pub unsafe fn external(kernel: impl FnOnce(&mut OCamlRuntime) -> Result<()>) -> RawOCaml {
    // SAFETY: the caller's promise. Dropping the root lets nothing collect before the raise.
    unsafe {
        let cr = ocaml_interop::internal::recover_runtime_handle_mut();
        let raised = match settle(cr, kernel) {
            Ok(answer) => return raw_answer(answer),
            Err(exception) => exception.0,
        };
        let exception = raised.get(cr).raw();
        drop(raised);
        ocaml_sys::caml_raise(exception);
        std::process::abort()
    }
}

mod sealed {
    pub trait Sealed {}
}

/// The type of a parameter of a [`kernel!`], which lists them. Only this crate implements it.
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

/// A scalar parameter, which claims nothing.
#[doc(hidden)]
pub struct Copied<T>(T);

// SAFETY: it lists nothing, and takes no descriptor.
unsafe impl<T: Copy> Operands for Copied<T> {
    type Views<'c> = T;

    fn list<'a>(&'a self, _: &mut Vec<&'a Source>) {}

    unsafe fn views<'c>(&self, _: &mut Unviewed<'c>) -> T {
        self.0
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

parameters! {
    [] f64 => Copied<f64>, "a float", |cr, value|
        if has_tag(value, ocaml_sys::DOUBLE) =>
            Copied(OCaml::<OCamlFloat>::new(cr, value).to_rust());
    [] f32 => Copied<f32>, "a float", |cr, value|
        if f64::fits(value) => Copied(f64::stage(cr, value).0 as f32);
    [] i64 => Copied<i64>, "an int", |cr, value|
        if ocaml_sys::is_long(value) => Copied(OCaml::<OCamlInt>::new(cr, value).to_i64());
    [] bool => Copied<bool>, "a bool", |cr, value|
        if [ocaml_sys::FALSE, ocaml_sys::TRUE].contains(&value)
        => Copied(OCaml::<bool>::new(cr, value).to_bool());
    [T: ElementOrAny] In<'_, T> => Operand<In<'static, T>>, "an Nx_array.t", |cr, value|
        if sys::nx_array_dtype(value) != sys::NOT_AN_ARRAY => Operand::from_raw(cr, value);
    [T: ElementOrAny] Out<'_, T> => Operand<Out<'static, T>>, "an Nx_array.t", |cr, value|
        if In::<T>::fits(value) => Operand::from_raw(cr, value);
    [V: Access] Vec<V> => OperandArray<V>, "an array of Nx_array.t", |cr, value|
        if has_tag(value, 0) => OperandArray::from_raw(cr, value);
}
