//! Files as memory: mapped on the host, or opened off it.

mod mapping;

use crate::services::Wait;
use nx_array_core::{Error, Result};
use nx_array_memory::host::{InitialisedBlock, LARGE};
use nx_array_memory::ledger::Span;
use nx_array_memory::quota::{OPEN_FILES, Share};
use nx_array_memory::{Backing, Buffer, FileId, Memory, Site};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The most that every system moves in one call.
const MAX_CALL_BYTES: usize = 1 << 30;

/// A regular file, and what its errors need.
pub struct OpenFile {
    file: Arc<File>,
    path: PathBuf,
    id: FileId,
    len: u64,
    writable: bool,
    _descriptor: Share,
}

impl OpenFile {
    pub fn open(path: &Path, writable: bool) -> Result<OpenFile> {
        // Without `O_NONBLOCK`, opening a named pipe would hang before it could be refused.
        let opened =
            File::options().read(true).write(writable).custom_flags(libc::O_NONBLOCK).open(path);
        OpenFile::new(opened.map_err(|cause| Error::system(path, &cause))?.into(), path, writable)
    }

    pub(crate) fn new(file: Arc<File>, path: &Path, writable: bool) -> Result<OpenFile> {
        let metadata = file.metadata().map_err(|cause| Error::system(path, &cause))?;
        require_regular(path, &metadata)?;
        Ok(OpenFile {
            file,
            path: path.into(),
            id: FileId::of(&metadata),
            len: metadata.len(),
            writable,
            _descriptor: OPEN_FILES.take(1),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn size(&self) -> u64 {
        self.len
    }

    pub(crate) fn metadata(&self) -> Result<std::fs::Metadata> {
        self.file.metadata().map_err(|cause| self.error(&cause))
    }

    /// These bytes, for reading.
    pub(crate) fn span(&self, start: u64, len: u64) -> Span {
        let end = start.saturating_add(len);
        Span { start, end, ..Site::opened(&self.id).span(0, false) }
    }

    /// A reader that starts at byte 0. Each read first waits for the writes that are pending on its
    /// bytes.
    pub(crate) fn reader<'a>(&'a self, wait: Wait<'a>) -> Reader<'a> {
        Reader { file: self, wait, position: 0 }
    }

    pub(crate) fn error(&self, cause: &io::Error) -> Error {
        Error::system(&self.path, cause)
    }

    /// Repeats `call(done, most)`, a read or a write, until it has moved `len` bytes. `offset` is
    /// only for the error.
    fn move_all(
        &self,
        len: usize,
        offset: u64,
        call: impl Fn(usize, usize) -> isize,
    ) -> Result<()> {
        let mut done = 0;
        while done < len {
            match call(done, (len - done).min(MAX_CALL_BYTES)) {
                0 => return Err(self.cut_short(offset + len as u64)),
                moved @ 1.. => done += moved as usize,
                _ => match io::Error::last_os_error() {
                    cause if cause.kind() == io::ErrorKind::Interrupted => {}
                    cause => return Err(self.error(&cause)),
                },
            }
        }
        Ok(())
    }

    /// Takes a pointer, since an array's bytes may be uninitialised or shared, and so are no slice.
    ///
    /// # Safety
    /// `len` bytes at `dst` may be written.
    pub(crate) unsafe fn read_raw(&self, dst: *mut u8, len: usize, offset: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        self.move_all(len, offset, |done, most| unsafe {
            libc::pread(
                self.file.as_raw_fd(),
                dst.add(done).cast(),
                most,
                offset as i64 + done as i64,
            )
        })
    }

    /// # Safety
    /// `len` bytes at `src` are valid.
    pub(crate) unsafe fn write_raw(&self, src: *const u8, len: usize, offset: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        self.move_all(len, offset, |done, most| unsafe {
            libc::pwrite(
                self.file.as_raw_fd(),
                src.add(done).cast(),
                most,
                offset as i64 + done as i64,
            )
        })
    }

    pub(crate) fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        // SAFETY: they are a slice.
        unsafe { self.read_raw(bytes.as_mut_ptr(), bytes.len(), offset) }
    }

    /// A copy of these bytes, once the writes that are pending on them have ended.
    pub(crate) fn read_block(&self, start: u64, len: u64, wait: Wait) -> Result<InitialisedBlock> {
        let mut block = InitialisedBlock::zeroed(len as usize)?;
        wait(self.span(start, len))?;
        self.read_at(block.bytes_mut(), start)?;
        Ok(block)
    }

    pub(crate) fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        // SAFETY: they are a slice.
        unsafe { self.write_raw(bytes.as_ptr(), bytes.len(), offset) }
    }

    /// Writing past the end of a file that was cut short would hide the loss behind zeros.
    pub(crate) fn require_size(&self, end: u64) -> Result<()> {
        if self.metadata()?.len() < end { Err(self.cut_short(end)) } else { Ok(()) }
    }

    fn cut_short(&self, end: u64) -> Error {
        self.error(&io::Error::other(format!("the file was cut short, and ends before byte {end}")))
    }

    /// The whole file, off the host.
    pub fn into_buffer(self) -> Buffer {
        let (site, len, writable) = (Site::opened(&self.id), self.len as usize, self.writable);
        // SAFETY: the site is off the host, so its bytes are reached only through system calls.
        Buffer::whole(unsafe { Memory::backed(site, len, Box::new(self)) }, writable)
    }
}

pub(crate) struct Reader<'a> {
    file: &'a OpenFile,
    wait: Wait<'a>,
    position: u64,
}

impl io::Read for Reader<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (self.wait)(self.file.span(self.position, bytes.len() as u64))
            .map_err(|error| io::Error::other(error.to_string()))?;
        let len = self.file.file.read_at(bytes, self.position)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl io::Seek for Reader<'_> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let position = match to {
            io::SeekFrom::Start(position) => Some(position),
            io::SeekFrom::Current(step) => self.position.checked_add_signed(step),
            io::SeekFrom::End(step) => self.file.len.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

pub(crate) fn require_regular(path: &Path, metadata: &std::fs::Metadata) -> Result<()> {
    let cause = match metadata.file_type() {
        kind if kind.is_file() => return Ok(()),
        kind if kind.is_dir() => io::Error::from_raw_os_error(libc::EISDIR),
        _ => io::Error::other("not a regular file"),
    };
    Err(Error::system(path, &cause))
}

impl Backing for OpenFile {
    /// Closing the last descriptor of a deleted file frees all its pages.
    fn is_slow_to_drop(&self) -> bool {
        self.len as usize >= LARGE
    }
}
