//! Writing a file so that its path always names the old contents or the whole new ones.

use crate::file::{OpenFile, require_regular};
use crate::load::{self, Mode, Stored};
use nx_array_core::{Array, Error, Result, View};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A temporary file beside its destination. Dropping it removes it.
pub(crate) struct Draft {
    pub temporary: NamedTempFile,
    /// As the caller wrote it, for messages.
    path: PathBuf,
    destination: PathBuf,
}

impl Draft {
    pub(crate) fn new(path: &Path) -> Result<Draft> {
        let error = |cause: io::Error| Error::system(path, &cause);
        // As with a plain write, a link is followed and the old file's permissions stay.
        let destination =
            fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(error)?;
        let old = fs::metadata(&destination).ok();
        old.iter().try_for_each(|old| require_regular(path, old))?;
        let temporary = tempfile::Builder::new()
            .prefix(".nx_array-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(destination.parent().unwrap_or(&destination))
            .map_err(error)?;
        if let Some(old) = old {
            temporary.as_file().set_permissions(old.permissions()).map_err(error)?;
        }
        Ok(Draft { temporary, path: path.into(), destination })
    }

    pub(crate) fn error(&self, cause: &io::Error) -> Error {
        Error::system(&self.path, cause)
    }

    pub(crate) fn commit(self) -> Result<()> {
        let renamed = self.temporary.persist(&self.destination);
        renamed.map(drop).map_err(|failure| Error::system(&self.path, &failure.error))
    }
}

/// A draft with its header written, and off-host arrays over the rest. They die with it.
pub struct Writer {
    draft: Option<Draft>,
    arrays: Vec<Array>,
}

impl Writer {
    pub(crate) fn new(path: &Path, header: &[u8], entries: Vec<Stored>) -> Result<Writer> {
        let draft = Draft::new(path)?;
        let ends = entries.iter().map(|entry| entry.offset + entry.bytes() as u64);
        let handle = draft.temporary.as_file();
        let sized = handle.set_len(ends.max().unwrap_or(header.len() as u64));
        let file = sized.and_then(|()| handle.try_clone()).map_err(|cause| draft.error(&cause))?;
        let file = OpenFile::new(file, path, true)?;
        file.write_at(header, 0)?;
        Ok(Writer { draft: Some(draft), arrays: load::arrays(file, Mode::OpenInPlace, entries)? })
    }

    pub fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    /// Copies one source into each array, and commits.
    pub fn save<'a>(self, sources: impl IntoIterator<Item = View<'a>>) -> Result<()> {
        for (array, source) in self.arrays.iter().zip(sources) {
            crate::transfer(array.view(&array.buffer().claim()?), source)?;
        }
        self.commit()
    }

    pub fn commit(mut self) -> Result<()> {
        self.draft.take().expect("only `commit` takes the draft").commit()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        for array in &self.arrays {
            array.buffer().memory().kill("the writing of its file has ended");
        }
    }
}
