//! The wrapper of every external: catch the panic, let values drop, and only then raise.

use super::{IntoValue, Root, Runtime, Value, sys};
use nx_array_core::Error;
use nx_array_core::memory::headroom;
use nx_array_core::process::panic_message;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub(crate) enum Failure {
    Error(Box<Error>),
    /// An OCaml exception on its way through, as from a signal handler.
    Raised(Root),
    Panic(String),
}

pub(crate) type Outcome<T> = Result<T, Failure>;

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Failure {
        Failure::Error(Box::new(error))
    }
}

impl From<std::collections::TryReserveError> for Failure {
    fn from(_: std::collections::TryReserveError) -> Failure {
        Error::OutOfMemory.into()
    }
}

impl Failure {
    /// The exception, not rooted.
    #[cold]
    fn into_exception(self, rt: &mut Runtime) -> Value {
        let name = rt.name;
        let constructor = |rt: &Runtime, which| {
            // SAFETY: just read from a global root.
            unsafe { Root::new(rt, rt.named(which)) }
        };
        let with_message = |rt: &mut Runtime, which, message: &str| {
            (constructor(rt, which), format!("{name}: {message}")).into_value(rt)
        };
        let built = match self {
            Failure::Raised(exception) => exception.into_value(rt),
            Failure::Panic(message) => {
                with_message(rt, c"nx_array.Failure", &format!("panic: {message}"))
            }
            Failure::Error(error) => match *error {
                Error::Invalid(message) => with_message(rt, c"nx_array.Invalid_argument", &message),
                Error::Lost(message) => with_message(rt, c"nx_array.Lost", &message),
                Error::System(message) | Error::TooManyFiles(message) | Error::SetUp(message) => {
                    with_message(rt, c"nx_array.Sys_error", &message)
                }
                Error::BadFile { path, reason } => {
                    let reason = format!("{name}: {reason}");
                    (constructor(rt, c"nx_array.Bad_file"), &path[..], reason).into_value(rt)
                }
                Error::Refused { answer, message } => {
                    let refused = constructor(rt, c"nx_array.Refused");
                    (refused, name.as_bytes(), answer, format!("{name}: {message}")).into_value(rt)
                }
                Error::OutOfMemory => {
                    // Whoever handles it needs room to.
                    headroom::spend();
                    Ok(rt.named(c"nx_array.Out_of_memory"))
                }
            },
        };
        built.unwrap_or_else(|_| rt.named(c"nx_array.Out_of_memory"))
    }
}

/// Ends the external with `Out_of_memory`, unless there is room for an argument of this size and
/// for the few copies that are made of it. It unwinds, since converting arguments has no result.
#[inline]
pub(crate) fn make_room_for(bytes: usize) {
    const COPIES: usize = 8;
    if let Err(error) = headroom::expect(bytes.saturating_mul(COPIES)) {
        resume_unwind(Box::new(error));
    }
}

/// Runs `body`, and turns a failure or a panic into an exception, which is not rooted.
///
/// # Safety
/// The thread holds the domain lock.
#[inline(always)]
pub(crate) unsafe fn guarded<T>(
    name: &'static str,
    body: impl FnOnce(&mut Runtime) -> Outcome<T>,
) -> Result<T, Value> {
    // SAFETY: the caller's promise.
    let mut rt = unsafe { Runtime::assume(name) };
    let failure = match catch_unwind(AssertUnwindSafe(|| body(&mut rt))) {
        Ok(Ok(result)) => return Ok(result),
        Ok(Err(failure)) => failure,
        Err(payload) => match payload.downcast::<Error>() {
            Ok(error) => Failure::Error(error),
            Err(payload) => Failure::Panic(panic_message(&*payload).into()),
        },
    };
    Err(failure.into_exception(&mut rt))
}

/// [`guarded`], raising the exception.
///
/// # Safety
/// The thread holds the domain lock, and no Rust frame above has anything to drop.
#[inline(always)]
pub(crate) unsafe fn raising<T>(
    name: &'static str,
    body: impl FnOnce(&mut Runtime) -> Outcome<T>,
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

/// Defines OCaml externals. Each converts its arguments, and its errors start with its name.
macro_rules! externals {
    ($(
        $(#[$attribute:meta])*
        fn $symbol:ident($rt:ident $(, $argument:ident: $kind:ty)*) as $name:literal -> $result:ty $body:block
    )*) => {$(
        $(#[$attribute])*
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol($($argument: $crate::ffi::Value),*) -> $crate::ffi::Value {
            let body = |$rt: &mut $crate::ffi::Runtime| {
                // SAFETY: the OCaml declaration has these types, and nothing has allocated yet.
                $(let $argument: $kind = unsafe { $crate::ffi::FromValue::from_value($rt, $argument) };)*
                let result: $result = $body;
                Ok($crate::ffi::IntoValue::into_value(result, $rt)?)
            };
            // SAFETY: OCaml calls this with the lock held, and the closure owns only integers.
            unsafe { $crate::ffi::entry::raising($name, body) }
        }
    )*};
}
