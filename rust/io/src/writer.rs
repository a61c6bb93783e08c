//! Writing a file so that its path always names the old contents or the whole new ones.

use crate::file::{OpenFile, require_regular};
use crate::load::{self, Mode, Stored};
use nx_array_core::family::Family;
use nx_array_core::file_id::FileId;
use nx_array_core::ledger::Span;
use nx_array_core::memory::Site;
use nx_array_core::process::lock;
use nx_array_core::{Array, Error, Result, View, invalid};
use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use tempfile::NamedTempFile;

pub(crate) fn require_distinct_names<'a>(
    things: &str,
    mut names: impl Iterator<Item = &'a String>,
) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(invalid!("two {things} are named {name:?}")),
        None => Ok(()),
    }
}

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

    /// Writing is faster into blocks that were allocated in one step. If this fails, the writes
    /// will say why.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    fn reserve(&self, len: u64) {
        #[cfg(target_os = "linux")]
        // SAFETY: the descriptor is open, and no memory is passed.
        unsafe {
            libc::fallocate(std::os::fd::AsRawFd::as_raw_fd(&self.temporary), 0, 0, len as i64)
        };
    }

    pub(crate) fn commit(self) -> Result<()> {
        let renamed = self.temporary.persist(&self.destination);
        renamed.map(drop).map_err(|failure| Error::system(&self.path, &failure.error))
    }
}

/// A draft with its header written, and off-host arrays over the rest. They die with it.
pub struct Writer {
    draft: Mutex<Option<Draft>>,
    arrays: Vec<Array>,
    family: Arc<Family>,
    /// Keeps the file's losses on record, even once all its arrays have been freed.
    id: FileId,
    len: u64,
}

impl Writer {
    pub(crate) fn new(path: &Path, header: &[u8], entries: Vec<Stored>) -> Result<Writer> {
        let draft = Draft::new(path)?;
        let error = |cause: io::Error| draft.error(&cause);
        let ends = entries.iter().map(|entry| entry.offset + entry.bytes() as u64);
        let (handle, len) = (draft.temporary.as_file(), ends.max().unwrap_or(header.len() as u64));
        handle.set_len(len).map_err(error)?;
        let id = FileId::of(&handle.metadata().map_err(error)?);
        let file = OpenFile::new(handle.try_clone().map_err(error)?, path, true)?;
        file.write_at(header, 0)?;
        let family = Family::new("the writing of its file has ended");
        let arrays = load::arrays(file, Mode::OpenInPlace, entries, Some(&family))?;
        Ok(Writer { draft: Mutex::new(Some(draft)), arrays, family, id, len })
    }

    pub fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    /// Copies one source into each array, and commits.
    pub fn save<'a>(self, sources: impl IntoIterator<Item = View<'a>>) -> Result<()> {
        lock(&self.draft).iter().for_each(|draft| draft.reserve(self.len));
        for (array, source) in self.arrays.iter().zip(sources) {
            crate::transfer(array.view(&array.buffer().claim()?), source)?;
        }
        self.commit()
    }

    /// Kills the arrays, so that no more work starts on them.
    pub fn close(&self) {
        self.family.end();
    }

    /// What to wait for between closing and committing.
    pub fn span(&self) -> Span {
        Span { queue: Site::opened(&self.id).queue, start: 0, end: self.len, written: false }
    }

    pub fn commit(&self) -> Result<()> {
        lock(&self.draft).take().expect("a file is committed once").commit()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.close();
    }
}
