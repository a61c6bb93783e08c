use crate::Answer;
use nx_array_core::panics::panic_message;
use ocaml_interop::{BoxRoot, OCaml, OCamlException, OCamlRuntime, RawOCaml, ToOCaml};
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Why a kernel did not run to its end.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The door's refusal, or the kernel's. OCaml gets it as the external's result. The door
    /// refuses before the kernel runs; whatever a kernel wrote before its own refusal stays.
    Refused(Answer),
    /// OCaml gets `Invalid_argument` with this message.
    Invalid(String),
    /// OCaml gets `Out_of_memory`.
    OutOfMemory,
    /// An OCaml exception, such as `Lost` or `Sys.Break`, from the wait in the door.
    Raised(Exception),
}

impl Error {
    /// The error for an exception that a function of `nx_array.h` has left.
    ///
    /// # Safety
    /// `exception` is current: nothing has allocated since that function returned.
    #[cold]
    pub(crate) unsafe fn raised(cr: &OCamlRuntime, exception: RawOCaml) -> Error {
        // SAFETY: the caller's promise.
        Error::Raised(Exception(unsafe { OCaml::new(cr, exception) }.root()))
    }
}

/// The result of a kernel, or of a step in one.
pub type Result<T> = std::result::Result<T, Error>;

/// An OCaml exception on its way back to OCaml.
pub struct Exception(pub(crate) BoxRoot<OCamlException>);

impl std::fmt::Debug for Exception {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an OCaml exception")
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Error::Refused(answer) => write!(f, "refused: {answer:?}"),
            Error::Invalid(message) => f.write_str(message),
            Error::OutOfMemory => f.write_str("out of memory"),
            Error::Raised(exception) => write!(f, "{exception:?}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<Answer> for Error {
    fn from(answer: Answer) -> Error {
        Error::Refused(answer)
    }
}

/// An exception that `Nx_array` registered, with a message if it takes one.
fn exception(cr: &mut OCamlRuntime, name: &CStr, message: Option<String>) -> Exception {
    // SAFETY: the lock is held, and a registered value is a global root.
    let constructor: BoxRoot<OCamlException> = unsafe {
        let registered = ocaml_sys::caml_named_value(name.as_ptr());
        OCaml::new(cr, *registered.as_ref().expect("the OCaml library nx_array is linked")).root()
    };
    let Some(mut message) = message else { return Exception(constructor) };
    // A longer string would be allocated by a function that may raise.
    while message.len() > 2000 {
        message.pop();
    }
    let pair: OCaml<(OCamlException, String)> = (constructor, message).to_ocaml(cr);
    // SAFETY: an exception with one argument is laid out as that pair.
    let raw = unsafe { pair.raw() };
    // SAFETY: nothing has allocated since.
    Exception(unsafe { OCaml::new(cr, raw) }.root())
}

/// Sets a refusal, which is a result in OCaml, apart from the errors that are exceptions.
pub(crate) fn answered<T>(outcome: Result<T>) -> Result<std::result::Result<T, Answer>> {
    match outcome {
        Err(Error::Refused(answer)) => Ok(Err(answer)),
        other => other.map(Ok),
    }
}

/// The result or the exception that OCaml should get, from a kernel that is [`answered`].
pub(crate) fn settle<T>(
    cr: &mut OCamlRuntime,
    kernel: impl FnOnce(&mut OCamlRuntime) -> Result<T>,
) -> std::result::Result<T, Exception> {
    match catch_unwind(AssertUnwindSafe(|| kernel(cr))) {
        Ok(Ok(result)) => Ok(result),
        Ok(Err(Error::Refused(_))) => unreachable!("a refusal is a result"),
        Ok(Err(Error::Raised(raised))) => Err(raised),
        Ok(Err(Error::Invalid(why))) => Err(exception(cr, c"nx_array.Invalid_argument", Some(why))),
        Ok(Err(Error::OutOfMemory)) => Err(exception(cr, c"nx_array.Out_of_memory", None)),
        Err(payload) => {
            let why = format!("a kernel panicked: {}", panic_message(&*payload));
            Err(exception(cr, c"nx_array.Failure", Some(why)))
        }
    }
}

pub(crate) fn raw_answer(outcome: std::result::Result<(), Answer>) -> RawOCaml {
    ((outcome.err().unwrap_or(Answer::Done) as RawOCaml) << 1) | 1
}

/// Runs a kernel inside a function exported with `ocaml-interop`, and gives its outcome as an
/// OCaml `(Nx_array.answer, exn) result`. A panic becomes `Failure`.
///
/// The OCaml side raises the exception, since raising here would skip the caller's destructors.
/// See [`claim`](crate::claim()) for an example.
pub fn catch(
    cr: &mut OCamlRuntime,
    kernel: impl FnOnce(&mut OCamlRuntime) -> Result<()>,
) -> OCaml<'_, std::result::Result<Answer, OCamlException>> {
    let outcome: std::result::Result<BoxRoot<Answer>, _> =
        match settle(cr, |cr| answered(kernel(cr))) {
            // SAFETY: an answer is the constant constructor of that number.
            Ok(answer) => Ok(unsafe { OCaml::new(cr, raw_answer(answer)) }.root()),
            Err(Exception(raised)) => Err(raised),
        };
    outcome.to_ocaml(cr)
}
