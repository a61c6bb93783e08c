//! npy: one array in a file.

use super::header::{self, Elements, Header};
use super::reading::{packed, read_error};
use crate::load::{self, Mode};
use crate::services::Loader;
use crate::writer::Writer;
use nx_array_core::{Dtype, Error, Result, require};
use nx_array_memory::Array;
use std::path::Path;

/// `wanted` names the dtype where the file only says "raw bytes".
pub fn load(path: &Path, mode: Mode, wanted: Option<Dtype>, loader: Loader) -> Result<Array> {
    let file = mode.open(path)?;
    let header = Header::read(&mut file.reader(loader.wait))
        .map_err(|cause| read_error(path, "", &cause))?;
    let (name, descr) = (path.display(), &header.descr);
    let elements = header::elements(descr).map_err(|error| Error::bad_file(path, error))?;
    let dtype = match (elements, wanted) {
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
    let array = load::arrays(file, mode, vec![stored], None, loader)?.remove(0);
    if mode == Mode::Copy { packed(&loader.context, array) } else { Ok(array) }
}

/// Starts a file of one array, in C order.
pub fn writer(path: &Path, dtype: Dtype, shape: &[i64]) -> Result<Writer> {
    let (header, stored) = header::encode(dtype, shape)?;
    Writer::new(path, &header, vec![stored])
}
