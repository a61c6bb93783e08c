//! NumPy's formats: one array in an npy file, and several in an npz archive.

pub mod archive;
mod directory;
mod header;

use crate::file::Wait;
use crate::load::{self, Mode};
use crate::writer::Writer;
use header::{Elements, Header};
use nx_array_core::host::{Contents, DEFAULT_ALIGNMENT, HostBlock};
use nx_array_core::{Array, Dtype, Error, LayoutBuf, Result, require};
use std::io;
use std::path::Path;

/// A failure to read is the file's fault, unless the system reported it. A seek to an offset that
/// the file made up gives `EINVAL`.
fn read_error(path: &Path, context: &str, cause: &io::Error) -> Error {
    match cause.raw_os_error() {
        None | Some(libc::EINVAL) => Error::bad_file(path, format!("{context}{cause}")),
        Some(_) => Error::system(path, cause),
    }
}

/// A copy takes no more memory than its dtype needs, whatever the file gave each element.
fn packed(array: Array) -> Result<Array> {
    if !array.dtype().is_packed() {
        return Ok(array);
    }
    let (dtype, layout) = (array.dtype(), LayoutBuf::contiguous(array.layout().shape())?);
    let block = HostBlock::new(dtype.bytes(layout.numel()), DEFAULT_ALIGNMENT, Contents::Zeros)?;
    let copy = Array::new(dtype, layout, block.into())?;
    crate::transfer(copy.view(&copy.buffer().claim()?), array.view(&array.buffer().claim()?))?;
    Ok(copy)
}

/// `wanted` names the dtype where the file only says "raw bytes".
pub fn load(path: &Path, mode: Mode, wanted: Option<Dtype>, wait: Wait) -> Result<Array> {
    let file = mode.open(path)?;
    let header =
        Header::read(&mut file.reader(wait)).map_err(|cause| read_error(path, "", &cause))?;
    let (name, descr) = (path.display(), &header.descr);
    let dtype = match (header.elements, wanted) {
        (Elements::Known(dtype), _) => {
            let wanted = wanted.unwrap_or(dtype);
            require!(wanted == dtype, "{name} holds {dtype}, not {wanted}: load it, then cast it");
            dtype
        }
        (Elements::Raw(width), Some(dtype)) => {
            require!(
                dtype.width() == width && dtype != Dtype::Bit,
                "{name} holds {descr:?}, elements of {width} raw bytes, which cannot be {dtype}"
            );
            dtype
        }
        (Elements::Raw(_), None) => {
            let reason = format!("{descr:?} only says raw bytes: pass ~dtype to name them");
            return Err(Error::bad_file(path, reason));
        }
    };
    let stored = header.stored(dtype, file.size()).map_err(|error| Error::bad_file(path, error))?;
    require!(
        !(stored.is_big_endian && mode == Mode::OpenInPlace),
        "{name} is big-endian ({descr:?}), so it cannot be opened in place: load it, then save it"
    );
    let array = load::arrays(file, mode, vec![stored], None, wait)?.remove(0);
    if mode == Mode::Copy { packed(array) } else { Ok(array) }
}

/// Starts a file of one array, in C order.
pub fn writer(path: &Path, dtype: Dtype, shape: &[i64]) -> Result<Writer> {
    let (header, stored) = header::encode(dtype, shape)?;
    Writer::new(path, &header, vec![stored])
}
