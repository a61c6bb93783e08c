//! A new file of arrays, whose header is known before its elements are.

use crate::draft::Draft;
use crate::file::OpenFile;
use crate::load::{self, Mode, Stored};
use crate::services::{Loader, Transfer};
use nx_array_core::error::Quoted;
use nx_array_core::{Result, View, invalid};
use nx_array_loops::{Context, Level, Serial};
use nx_array_memory::ledger::Span;
use nx_array_memory::process::Lock;
use nx_array_memory::{Array, Family, FileId};
use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) fn require_distinct_names<'a>(
    things: &str,
    mut names: impl ExactSizeIterator<Item = &'a String>,
) -> Result<()> {
    let mut seen = HashSet::new();
    seen.try_reserve(names.len())?;
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(invalid!("two {things} are named {}", Quoted(name))),
        None => Ok(()),
    }
}

/// A draft with its header written, and an array opened in place over each entry's bytes. The
/// arrays die when the writer is closed or dropped.
pub struct Writer {
    draft: Lock<Option<Draft>>,
    arrays: Vec<Array>,
    family: Arc<Family>,
    /// Keeps the file's losses on record, even once all its arrays have been freed.
    _id: FileId,
    whole: Span,
}

impl Writer {
    pub(crate) fn new(path: &Path, header: &[u8], entries: Vec<Stored>) -> Result<Writer> {
        let draft = Draft::new(path)?;
        let error = |cause: io::Error| draft.error(&cause);
        let ends = entries.iter().map(|entry| entry.offset + entry.bytes() as u64);
        let (handle, len) = (draft.file(), ends.max().unwrap_or(header.len() as u64));
        handle.set_len(len).map_err(error)?;
        let _id = FileId::of(&handle.metadata().map_err(error)?);
        let file = OpenFile::new(handle.clone(), path, true)?;
        file.write_at(header, 0)?;
        let (whole, family) = (file.span(0, len), Family::new("the writing of its file has ended"));
        // Nothing is pending on a new file, and opening its arrays in place reads none of it.
        let context = Context { level: Level::PORTABLE, workers: &Serial };
        let loader = Loader { context, wait: &|_| Ok(()) };
        let arrays = load::arrays(file, Mode::OpenInPlace, entries, Some(&family), loader)?;
        Ok(Writer { draft: Lock::new(Some(draft)), arrays, family, _id, whole })
    }

    pub fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    /// Copies one source into each array, and commits.
    pub fn save<'a>(
        self,
        transfer: Transfer,
        sources: impl IntoIterator<Item = View<'a>>,
    ) -> Result<()> {
        let draft = self.take_draft();
        draft.reserve(self.whole.end)?;
        for (array, source) in self.arrays.iter().zip(sources) {
            array.with_view(|dst| transfer(dst, source))?;
        }
        draft.commit()
    }

    /// Kills the arrays, so that no more work starts on them.
    pub fn close(&self) {
        self.family.end();
    }

    /// What to wait for between closing and committing.
    pub fn span(&self) -> Span {
        self.whole
    }

    fn take_draft(&self) -> Draft {
        self.draft.lock().take().expect("a file is committed once")
    }

    pub fn commit(&self) -> Result<()> {
        self.take_draft().commit()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.close();
    }
}
