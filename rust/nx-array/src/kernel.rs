//! The `kernel!` macro.

use crate::error::{answered, settle};
use crate::{Result, Returned};
use ocaml_interop::{OCamlRuntime, RawOCaml};

/// Defines OCaml externals.
///
/// Each claims its arrays, runs its body with the domain lock released, and ends the claims. The
/// body returns a [`Result<()>`](crate::Result). A panic is OCaml's `Failure`. The OCaml
/// declaration must match the parameters, and must not be `[@@noalloc]`:
///
/// | parameter | OCaml type |
/// | --- | --- |
/// | [`In<T>`](crate::In), [`Out<T>`](crate::Out) | `Nx_array.t` or `.any` |
/// | [`Apart<T>`](crate::Apart) | the same |
/// | a `Vec` of one of those | an OCaml `array` of any number of them |
/// | `f64`, `f32` | `float` |
/// | `i64` | `int` |
/// | `bool` | `bool` |
/// | `Vec<i64>` | `int array` |
/// | `String` | `string`, in UTF-8 |
///
/// The external returns an `Nx_array.answer`, which is `Wrong_dtype` for an array of another dtype
/// than `T`'s. For another result, see [`Returned`].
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
        $visibility:vis fn $name:ident $parameters:tt $(-> Result<$result:ty>)?
        $(bytecode $bytecode:ident)? { $($body:tt)* }
    )*) => {$(
        $crate::kernel!(@native $(#[$attribute])* $name $parameters [$($result)?] { $($body)* });
        $($crate::kernel!(@bytecode $bytecode $name $parameters);)?
    )*};

    (
        @native $(#[$attribute:meta])* $name:ident($($parameter:ident: $kind:ty),+ $(,)?)
        [$($result:ty)?] $body:block
    ) => {
        $(#[$attribute])*
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $($parameter: $crate::__private::RawOCaml),+
        ) -> $crate::__private::RawOCaml {
            #[allow(clippy::too_many_arguments, unused_parens)]
            fn kernel_body(
                $(#[allow(unused_mut)] mut $parameter: $kind),+
            ) -> $crate::Result<($($result)?)> $body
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

    ($($other:tt)*) => {
        ::std::compile_error!(
            "write each kernel as `fn name(parameter: Type, ...) { ... }`, with at least one \
             parameter, and no generics or patterns. Every parameter is `mut` already. Before the \
             body may come `-> Result<T>`, and then `bytecode other_name`"
        );
    };
}

/// Runs a kernel as the whole of an external, and raises once all its values have dropped.
///
/// # Safety
/// The lock is held, and no Rust frame above has anything to drop.
pub unsafe fn external<R: Returned>(
    kernel: impl FnOnce(&mut OCamlRuntime) -> Result<R>,
) -> RawOCaml {
    let whole = |cr: &mut OCamlRuntime| {
        let outcome = answered(kernel(cr))?;
        R::to_raw(outcome, cr)
    };
    // SAFETY: the caller's promise. Dropping the root lets nothing collect before the raise.
    unsafe {
        let cr = ocaml_interop::internal::recover_runtime_handle_mut();
        let raised = match settle(cr, whole) {
            Ok(result) => return result,
            Err(exception) => exception.0,
        };
        let exception = raised.get(cr).raw();
        drop(raised);
        ocaml_sys::caml_raise(exception);
        std::process::abort()
    }
}
