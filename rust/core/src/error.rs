//! The answers of the door, which admits a kernel's operands, and every other error.

use std::path::Path;

/// What the door, or a kernel behind it, says. The codes are those of `nx_array.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
#[non_exhaustive]
pub enum Answer {
    /// The kernel ran.
    Done,
    /// The kernel does not compute this case.
    Declined,
    /// An operand is not of the dtype that the kernel named.
    WrongDtype,
    /// An operand was freed or donated, or has outlived its scope.
    DeadBuffer,
    /// An operand is not in host memory.
    OffHost,
    /// Someone else holds an operand's memory exclusively.
    HeldExclusive,
    /// A written operand is read-only.
    ReadOnly,
    /// Two indices of a written operand may be one element.
    RepeatedElements,
    /// A written operand shares a byte with another operand.
    Overlapping,
    /// The operands' shapes do not fit together.
    ShapeMismatch,
}

/// Every answer, in code order.
pub const ANSWERS: [Answer; 10] = [
    Answer::Done,
    Answer::Declined,
    Answer::WrongDtype,
    Answer::DeadBuffer,
    Answer::OffHost,
    Answer::HeldExclusive,
    Answer::ReadOnly,
    Answer::RepeatedElements,
    Answer::Overlapping,
    Answer::ShapeMismatch,
];

/// Each variant becomes an OCaml exception. The stubs add the name of the function that failed.
///
/// A variant holds one pointer at most, so that a small `Result` stays in registers. One that goes
/// through memory costs a call on a small array several nanoseconds at each step.
#[derive(Debug, Clone, PartialEq)]
pub enum Error {
    Invalid(Message),
    Refused(Box<(Answer, String)>),
    Lost(Message),
    /// The path and the reason.
    BadFile(Box<(Vec<u8>, String)>),
    System(Message),
    /// A `System` error that collecting unreachable files may cure.
    TooManyFiles(Message),
    /// A `System` error in setting a device up. No work has failed, so it never becomes `Lost`.
    SetUp(Message),
    OutOfMemory,
    /// A signal handler or a finaliser raised during a wait. Whoever ran it holds the exception.
    Interrupted,
}

const _: () = assert!(size_of::<Result<()>>() == 2 * size_of::<usize>());

/// Text behind a single pointer.
#[derive(Debug, Clone, PartialEq)]
#[allow(clippy::box_collection)]
pub struct Message(Box<String>);

impl<T: Into<String>> From<T> for Message {
    #[cold]
    fn from(text: T) -> Message {
        Message(Box::new(text.into()))
    }
}

impl std::ops::Deref for Message {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An [`Error::Invalid`] with a formatted message.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*).into()) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::invalid!($($message)*).into());
        }
    };
}

/// Prints a user's text in quotes. A message has no use for more than its start.
pub struct Quoted<'a>(pub &'a str);

impl std::fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0.char_indices().nth(1000) {
            Some((end, _)) => write!(f, "{:?}...", &self.0[..end]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

/// What a refusal says of one operand.
pub struct OperandReport {
    pub description: String,
    pub death: Option<String>,
}

impl Error {
    pub fn system(path: &Path, cause: &std::io::Error) -> Error {
        let message = format!("{}: {cause}", path.display()).into();
        match cause.raw_os_error() {
            Some(libc::EMFILE) => Error::TooManyFiles(message),
            _ if cause.kind() == std::io::ErrorKind::OutOfMemory => Error::OutOfMemory,
            _ => Error::System(message),
        }
    }

    pub fn bad_file(path: &Path, reason: impl ToString) -> Error {
        let path = path.as_os_str().as_encoded_bytes().to_vec();
        Error::BadFile(Box::new((path, reason.to_string())))
    }

    #[cold]
    pub fn refusal(answer: Answer, message: impl Into<String>) -> Error {
        Error::Refused(Box::new((answer, message.into())))
    }

    /// A refusal that says which shape is wrong, and what was wanted.
    #[cold]
    pub fn mismatch(details: std::fmt::Arguments) -> Error {
        let answer = Answer::ShapeMismatch;
        Error::refusal(answer, format!("{}: {details}.", wording(answer).0))
    }

    /// The refusal of `count` operands. Past the first few, only the first dead one is listed.
    #[cold]
    pub fn refused(answer: Answer, count: usize, report: impl Fn(usize) -> OperandReport) -> Error {
        let listed = count.min(crate::MAX_OPERANDS);
        let late_death = (listed..count)
            .take_while(|_| answer == Answer::DeadBuffer)
            .map(&report)
            .find(|operand| operand.death.is_some());
        let mut operands: Vec<String> = (0..listed)
            .map(&report)
            .chain(late_death)
            .map(|OperandReport { description, death }| match death {
                Some(why) => format!("{description} is dead: {why}"),
                None => description,
            })
            .collect();
        if count > operands.len() {
            operands.push(format!("and {} more", count - operands.len()));
        }
        let (reason, advice) = wording(answer);
        let message = match count {
            0 => format!("{reason}.{advice}"),
            _ => format!("{reason} ({}).{advice}", operands.join(", ")),
        };
        Error::refusal(answer, message)
    }
}

fn wording(answer: Answer) -> (&'static str, &'static str) {
    match answer {
        Answer::Done => ("nothing was refused", ""),
        Answer::Declined => ("the kernel does not compute this case", ""),
        Answer::WrongDtype => ("an operand has the wrong dtype", " Cast it first."),
        Answer::DeadBuffer => ("an operand's buffer is dead", ""),
        Answer::OffHost => ("an operand is not in host memory", " Move it with to_device first."),
        Answer::HeldExclusive => ("an operand's memory is held exclusively", ""),
        Answer::ReadOnly => ("the output is read-only", " Write to a copy."),
        Answer::RepeatedElements => {
            ("the output repeats elements, as a broadcast does", " Write to a copy.")
        }
        Answer::Overlapping => ("the output shares memory with an input", " Copy the input first."),
        Answer::ShapeMismatch => ("the shapes do not match", ""),
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Error::Invalid(message)
            | Error::Lost(message)
            | Error::TooManyFiles(message)
            | Error::SetUp(message)
            | Error::System(message) => f.write_str(message),
            Error::Refused(refusal) => f.write_str(&refusal.1),
            Error::BadFile(bad) => write!(f, "{}: {}", String::from_utf8_lossy(&bad.0), bad.1),
            Error::OutOfMemory => f.write_str("out of memory"),
            Error::Interrupted => f.write_str("interrupted"),
        }
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Error {
        Error::OutOfMemory
    }
}
