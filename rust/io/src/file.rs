//! Files as memory: mapped on the host, or opened off it.

use memmap2::{MmapOptions, MmapRaw};
use nx_array_core::file_id::FileId;
use nx_array_core::memory::{Backing, Site};
use nx_array_core::{Buffer, Device, Error, Memory, Result};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// A regular file, and what its errors need.
pub struct OpenFile {
    file: File,
    path: PathBuf,
    id: FileId,
    len: u64,
    writable: bool,
}

impl OpenFile {
    pub fn open(path: &Path, writable: bool) -> Result<OpenFile> {
        // Without `O_NONBLOCK`, opening a named pipe would hang before it could be refused.
        let opened =
            File::options().read(true).write(writable).custom_flags(libc::O_NONBLOCK).open(path);
        OpenFile::new(opened.map_err(|cause| Error::system(path, &cause))?, path, writable)
    }

    pub(crate) fn new(file: File, path: &Path, writable: bool) -> Result<OpenFile> {
        let metadata = file.metadata().map_err(|cause| Error::system(path, &cause))?;
        require_regular(path, &metadata)?;
        Ok(OpenFile {
            file,
            path: path.into(),
            id: FileId::of(&metadata),
            len: metadata.len(),
            writable,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn size(&self) -> u64 {
        self.len
    }

    pub(crate) fn number(&self) -> u64 {
        self.id.number()
    }

    /// Reads on from where the last reader stopped: at first, from the start.
    pub(crate) fn reader(&self) -> impl io::Read + io::Seek {
        &self.file
    }

    pub(crate) fn error(&self, cause: &io::Error) -> Error {
        Error::system(&self.path, cause)
    }

    pub(crate) fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_exact_at(bytes, offset).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => self.cut_short(offset + bytes.len() as u64),
            _ => self.error(&cause),
        })
    }

    pub(crate) fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|cause| self.error(&cause))
    }

    /// Writing past the end of a file that was cut short would hide the loss behind zeros.
    pub(crate) fn require_size(&self, end: u64) -> Result<()> {
        let len = self.file.metadata().map_err(|cause| self.error(&cause))?.len();
        if len < end { Err(self.cut_short(end)) } else { Ok(()) }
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

    /// The whole file, on the host. Writes reach the file.
    pub fn map(self) -> Result<Buffer> {
        let mut options = MmapOptions::new();
        options.len(self.len as usize);
        let mapped = if self.writable {
            options.map_raw(&self.file)
        } else {
            options.map_raw_read_only(&self.file)
        };
        let map = mapped.map_err(|cause| self.error(&cause))?;
        let site = Site::mapped(&self.id, map.as_ptr() as usize);
        Ok(Mapping { map, _id: self.id }.into_buffer(site, self.writable))
    }

    /// The whole file, on the host. Writes stay in this process.
    pub(crate) fn map_private(self) -> Result<Buffer> {
        let mut options = MmapOptions::new();
        options.len(self.len as usize).no_reserve_swap();
        // SAFETY: the mapping becomes raw at once, and no reference into it is ever made.
        let map = MmapRaw::from(
            unsafe { options.map_copy(&self.file) }.map_err(|cause| self.error(&cause))?,
        );
        let site = Site::own(Device::Host, map.as_ptr() as usize);
        Ok(Mapping { map, _id: self.id }.into_buffer(site, true))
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
        self.len as usize >= nx_array_core::host::LARGE
    }
}

struct Mapping {
    map: MmapRaw,
    _id: FileId,
}

impl Mapping {
    fn into_buffer(self, site: Site, writable: bool) -> Buffer {
        // SAFETY: the site is the mapping's, which lasts until it is dropped.
        Buffer::whole(unsafe { Memory::backed(site, self.map.len(), Box::new(self)) }, writable)
    }
}

impl Backing for Mapping {
    fn is_slow_to_drop(&self) -> bool {
        self.map.len() >= nx_array_core::host::LARGE
    }
}
