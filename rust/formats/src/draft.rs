//! Writing a file so that its path always names the old contents or the whole new ones.
//!
//! A draft is a temporary file beside the destination, which a rename puts in its place. Otherwise
//! it behaves as opening the path for writing would: links are followed, a file that may not be
//! written is an error, and the owner and the permissions stay.

use crate::file::require_regular;
use nx_array_core::{Error, Result};
use std::ffi::CString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Linux's limit on the links in a path.
const MAX_LINKS: usize = 40;

/// Dropping it removes the temporary file.
pub(crate) struct Draft {
    /// Shared, and not duplicated: a network file system reports a failed write only to the first
    /// `close`, which has to be the one that `flush` checks.
    file: Arc<File>,
    /// `None` once it has been renamed.
    temporary: Option<PathBuf>,
    /// As the caller wrote it, for messages.
    path: PathBuf,
    destination: PathBuf,
    /// A forked child inherits the draft, but must leave the file to this process.
    creator: u32,
}

fn succeeded(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Where the links at `path` lead, whether or not anything is there.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

fn require_writable(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    succeeded(unsafe {
        libc::faccessat(libc::AT_FDCWD, path.as_ptr(), libc::W_OK, libc::AT_EACCESS)
    })
}

fn inherit_access(file: &File, old: &Metadata) -> io::Result<()> {
    // Only root may give a file away, but any member of the group may keep that.
    let _ = fchown(file, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(file, None, Some(old.gid())));
    file.set_permissions(old.permissions())
}

impl Draft {
    pub(crate) fn new(path: &Path) -> Result<Draft> {
        let error = |cause: io::Error| Error::system(path, &cause);
        let old = match fs::metadata(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            found => Some(found.map_err(error)?),
        };
        if let Some(old) = &old {
            require_regular(path, old)?;
            require_writable(path).map_err(error)?;
        }
        let destination = follow_links(path).map_err(error)?;
        // Nobody else may open it before it has the old file's permissions.
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let (file, temporary) = tempfile::Builder::new()
            .prefix(".nx_array-")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(destination.parent().unwrap_or(&destination))
            .and_then(|temporary| Ok(temporary.keep()?))
            .map_err(error)?;
        let (temporary, creator) = (Some(temporary), std::process::id());
        let draft = Draft { file: file.into(), temporary, path: path.into(), destination, creator };
        old.iter().try_for_each(|old| inherit_access(&draft.file, old)).map_err(error)?;
        Ok(draft)
    }

    pub(crate) fn file(&self) -> &Arc<File> {
        &self.file
    }

    pub(crate) fn error(&self, cause: &io::Error) -> Error {
        Error::system(&self.path, cause)
    }

    /// Allocates the file's blocks in one step, which makes writing them faster.
    #[cfg(target_os = "linux")]
    pub(crate) fn reserve(&self, len: u64) -> Result<()> {
        use std::os::fd::AsRawFd;
        // SAFETY: the descriptor is open, and no memory is passed.
        match succeeded(unsafe { libc::fallocate(self.file.as_raw_fd(), 0, 0, len as i64) }) {
            Err(cause)
                if matches!(
                    cause.raw_os_error(),
                    Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG | libc::EIO)
                ) =>
            {
                Err(self.error(&cause))
            }
            // Any other failure only says that this file system does not reserve.
            _ => Ok(()),
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn reserve(&self, _len: u64) -> Result<()> {
        Ok(())
    }

    /// Reports the writes that failed after their calls had returned.
    fn flush(&self, replaces_a_file: bool) -> io::Result<()> {
        // Without this, a crash soon after the rename could leave neither the old contents nor the
        // new.
        if replaces_a_file {
            self.file.sync_all()?;
        }
        // Arrays may still hold the descriptor, and closing a duplicate flushes just as well.
        let duplicate = self.file.try_clone()?.into_raw_fd();
        // SAFETY: the duplicate is this function's own.
        succeeded(unsafe { libc::close(duplicate) })
    }

    /// Whether this is a forked child, and the parent may yet commit the draft or give it up.
    fn is_anothers(&self) -> bool {
        // SAFETY: signal 0 only asks whether the process exists.
        self.creator != std::process::id() && unsafe { libc::kill(self.creator as i32, 0) } == 0
    }

    fn rename(&mut self) -> io::Result<()> {
        self.flush(self.destination.exists())?;
        if !self.is_anothers() {
            fs::rename(self.temporary.as_ref().expect("committed once"), &self.destination)?;
        }
        self.temporary = None;
        Ok(())
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        self.rename().map_err(|cause| self.error(&cause))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(temporary) =
            self.temporary.take().filter(|_| self.creator == std::process::id())
        {
            let _ = fs::remove_file(temporary);
        }
    }
}
