//! What reading an npy file and reading an archive's member share.

use nx_array_core::{Error, LayoutBuf, Result};
use nx_array_loops::Context;
use nx_array_memory::Array;
use nx_array_memory::host::{Contents, DEFAULT_ALIGNMENT, HostBlock};
use std::io;
use std::path::Path;
use zip::result::ZipError;

/// A failure to read is the file's fault, unless the system reported it. A seek to an offset that
/// the file made up gives `EINVAL`.
pub(super) fn read_error(path: &Path, context: &str, cause: &io::Error) -> Error {
    match cause.raw_os_error() {
        None | Some(libc::EINVAL) => Error::bad_file(path, format!("{context}{cause}")),
        Some(_) => Error::system(path, cause),
    }
}

pub(super) fn io_error(error: ZipError) -> io::Error {
    match error {
        ZipError::Io(cause) => cause,
        other => io::Error::other(other),
    }
}

pub(super) fn unreadable_archive(path: &Path, error: ZipError) -> Error {
    read_error(path, "not a readable npz archive: ", &io_error(error))
}

/// Packs a sub-byte array, which npy stores as one element in each byte. Any other is returned as
/// it is.
pub(super) fn packed(context: &Context, array: Array) -> Result<Array> {
    if !array.dtype().is_packed() {
        return Ok(array);
    }
    let (dtype, layout) = (array.dtype(), LayoutBuf::contiguous(array.layout().shape())?);
    let block = HostBlock::new(dtype.bytes(layout.numel()), DEFAULT_ALIGNMENT, Contents::Zeros)?;
    let copy = Array::new(dtype, layout, block.into())?;
    copy.with_view(|dst| array.with_view(|src| context.copy(dst, src)))?;
    Ok(copy)
}
