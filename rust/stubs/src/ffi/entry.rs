//! The wrapper of every external: catch the panic, let values drop, and only then raise.

use super::{IntoValue, Root, Runtime, Value, sys};
use nx_array_core::panics::panic_message;
use nx_array_core::{Error, Result};
use nx_array_memory::headroom;
use std::any::Any;
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};

fn name(rt: &Runtime) -> String {
    [rt.name, rt.name_suffix].concat()
}

fn constructor(rt: &Runtime, registered: &CStr) -> Root {
    // SAFETY: just read from a global root.
    unsafe { Root::new(rt, rt.named(registered)) }
}

fn with_message(rt: &mut Runtime, registered: &CStr, message: &str) -> Result<Value> {
    (constructor(rt, registered), format!("{}: {message}", name(rt))).into_value(rt)
}

fn of_error(rt: &mut Runtime, error: Error) -> Result<Value> {
    match error {
        Error::Interrupted => rt.raised.take().expect("the exception was kept").into_value(rt),
        Error::Invalid(message) => with_message(rt, c"nx_array.Invalid_argument", &message),
        Error::Lost(message) => with_message(rt, c"nx_array.Lost", &message),
        Error::System(message) | Error::TooManyFiles(message) | Error::SetUp(message) => {
            with_message(rt, c"nx_array.Sys_error", &message)
        }
        Error::BadFile(bad) => {
            let (path, reason) = *bad;
            let reason = format!("{}: {reason}", name(rt));
            (constructor(rt, c"nx_array.Bad_file"), &path[..], reason).into_value(rt)
        }
        Error::Refused(refusal) => {
            let (answer, message) = *refusal;
            let message = format!("{}: {message}", name(rt));
            (constructor(rt, c"nx_array.Refused"), name(rt), answer, message).into_value(rt)
        }
        Error::OutOfMemory => Err(error),
    }
}

/// The exception for an error or for a panic's payload, not rooted.
#[cold]
fn exception(rt: &mut Runtime, failure: Result<Error, Box<dyn Any + Send>>) -> Value {
    rt.avoids_minor_heap = false;
    let built = match failure.or_else(|payload| payload.downcast().map(|error| *error)) {
        Ok(error) => of_error(rt, error),
        Err(payload) => {
            with_message(rt, c"nx_array.Failure", &format!("panic: {}", panic_message(&*payload)))
        }
    };
    built.unwrap_or_else(|_| {
        // Give up the reserve, so that the exception's handler has memory to run in.
        headroom::spend();
        rt.named(c"nx_array.Out_of_memory")
    })
}

/// Runs `body`, and turns a failure or a panic into an exception, which is not rooted.
///
/// # Safety
/// The thread holds the domain lock.
#[inline(always)]
pub(crate) unsafe fn guarded<T>(
    name: &'static str,
    body: impl FnOnce(&mut Runtime) -> Result<T>,
) -> Result<T, Value> {
    // SAFETY: the caller's promise.
    let mut rt = unsafe { Runtime::assume(name) };
    // An error becomes an exception inside, so that what comes out fits two registers.
    let attempt = || body(&mut rt).map_err(|error| exception(&mut rt, Ok(error)));
    catch_unwind(AssertUnwindSafe(attempt))
        .unwrap_or_else(|payload| Err(exception(&mut rt, Err(payload))))
}

/// [`guarded`], raising the exception.
///
/// # Safety
/// The thread holds the domain lock, and no Rust frame above has anything to drop.
#[inline(always)]
pub(crate) unsafe fn raising<T>(
    name: &'static str,
    body: impl FnOnce(&mut Runtime) -> Result<T>,
) -> T {
    // SAFETY: the caller's promise; `guarded` has dropped all that `body` owned.
    unsafe {
        match guarded(name, body) {
            Ok(result) => result,
            Err(exception) => {
                sys::caml_raise(exception);
                std::process::abort()
            }
        }
    }
}

/// Runs `body`. If it fails, the result is `failure` and the exception is left in `exception`, or
/// is raised if that is null.
///
/// # Safety
/// As for [`raising`], and `exception` is null or writable.
pub(crate) unsafe fn reporting<T>(
    name: &'static str,
    (exception, failure): (*mut Value, T),
    body: impl FnOnce(&mut Runtime) -> Result<T>,
) -> T {
    // SAFETY: the caller's promise.
    unsafe {
        if exception.is_null() {
            return raising(name, body);
        }
        guarded(name, body).map_err(|raised| exception.write(raised)).unwrap_or(failure)
    }
}

/// Defines OCaml externals. Each converts its arguments, and its errors start with its name.
macro_rules! externals {
    ($(
        $(#[$attribute:meta])*
        fn $symbol:ident($rt:ident $(, $argument:ident: $kind:ty)* $(,)?)
            as $name:literal -> $result:ty $body:block
    )*) => {$(
        $(#[$attribute])*
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol($($argument: $crate::ffi::Value),*) -> $crate::ffi::Value {
            let body = |$rt: &mut $crate::ffi::Runtime| {
                $(let $argument: $kind =
                    // SAFETY: the OCaml declaration has this type, and nothing has allocated yet.
                    unsafe { $crate::ffi::FromValue::from_value($rt, $argument) };)*
                let result: $result = $body;
                $crate::ffi::IntoValue::into_value(result, $rt)
            };
            // SAFETY: OCaml calls this with the lock held, and the closure owns only integers.
            unsafe { $crate::ffi::entry::raising($name, body) }
        }
    )*};
}
