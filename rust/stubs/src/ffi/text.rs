//! OCaml's strings, which may hold any bytes, as Rust's.

use super::value::{from_values, or_unwind};
use nx_array_core::fallible::try_to_string;
use nx_array_core::{Error, Result, invalid};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Messages copy a label or a path freely, so neither may be longer.
const MAX_BYTES: usize = 64 << 10;

fn start_of(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(MAX_BYTES)]
}

/// Text that is only ever shown, such as a reason or a kernel's name. It may have been cut short.
pub(crate) struct Label(pub String);

fn exact(bytes: &[u8]) -> Result<String> {
    let not_utf8 = |_| invalid!("\"{}\" is not UTF-8", start_of(bytes).escape_ascii());
    try_to_string(str::from_utf8(bytes).map_err(not_utf8)?)
}

fn path(bytes: &[u8]) -> Result<PathBuf> {
    let path = PathBuf::from(OsStr::from_bytes(start_of(bytes)));
    if bytes.len() > MAX_BYTES {
        return Err(Error::system(&path, &std::io::Error::from_raw_os_error(libc::ENAMETOOLONG)));
    }
    Ok(path)
}

from_values! {
    ['a] Label = |rt, value| {
        Label(String::from_utf8_lossy(start_of(<&[u8]>::from_value(rt, value))).into_owned())
    };
    ['a] String = |rt, value| or_unwind(exact(<&[u8]>::from_value(rt, value)));
    ['a] PathBuf = |rt, value| or_unwind(path(<&[u8]>::from_value(rt, value)));
}
