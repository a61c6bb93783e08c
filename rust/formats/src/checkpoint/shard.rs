//! One file of a checkpoint. It is open only while an array is read, or lies in it.

use crate::file::OpenFile;
use crate::load::{Mode, Stored};
use crate::npy::{self, Member};
use crate::safetensors::{self, TensorInfo};
use crate::services::Loader;
use nx_array_core::fallible::try_collect;
use nx_array_core::{Dtype, Error, Result, require};
use nx_array_memory::headroom::gather;
use nx_array_memory::process::Lock;
use nx_array_memory::{Array, Memory, Pin};
use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

pub(super) struct Entry {
    pub name: String,
    source: Source,
}

enum Source {
    /// With the offset of the file's data.
    Tensor(TensorInfo, u64),
    Member(Box<Member>),
}

/// What tells a file from another at the same path. The inode alone does not: the system reuses
/// that of a deleted file at once, and `cp` keeps its destination's.
#[derive(PartialEq)]
struct Stamp {
    inode: (u64, u64),
    len: u64,
    created: Option<SystemTime>,
    modified: Option<SystemTime>,
}

/// The mapping or the descriptor that a shard's live arrays share. There may be more of them than
/// the system allows of either.
#[derive(Default)]
struct Shared {
    whole_file: Weak<Memory>,
    /// The offsets that have been handed out of a private mapping, and so may have been written.
    handed_out: HashSet<u64>,
}

pub(super) struct Shard {
    /// Absolute, in case the program changes its working folder.
    path: PathBuf,
    mode: Mode,
    stamp: Stamp,
    shared: Lock<Shared>,
}

/// A shard, and what its headers say.
pub(super) struct Listing {
    pub shard: Shard,
    pub entries: Vec<Entry>,
    pub metadata: Vec<(String, String)>,
}

impl Stamp {
    fn of(file: &Metadata, mode: Mode) -> Stamp {
        Stamp {
            inode: (file.dev(), file.ino()),
            len: file.len(),
            created: file.created().ok(),
            // The checkpoint's own arrays modify a file that is opened in place.
            modified: file.modified().ok().filter(|_| mode != Mode::OpenInPlace),
        }
    }
}

impl Entry {
    pub(super) fn describe(&self) -> Result<(&str, Vec<i64>)> {
        match &self.source {
            Source::Member(member) => Ok(member.describe()),
            Source::Tensor(info, _) => {
                // The greatest `int` of OCaml's.
                let extent = |&n: &usize| n.min((1 << 62) - 1) as i64;
                Ok((&info.dtype, try_collect(info.shape.iter().map(extent))?))
            }
        }
    }
}

fn members(file: &OpenFile, mode: Mode, loader: Loader) -> Result<Vec<Entry>> {
    let (path, members) = (file.path(), Member::list(file, loader.wait)?);
    if members.iter().any(|(name, _)| name.ends_with("/data.pkl")) {
        let reason = "it is a PyTorch pickle, which is never unpickled: save it as safetensors";
        return Err(Error::bad_file(path, reason));
    }
    require!(
        mode != Mode::OpenInPlace,
        "{} cannot be opened in place: a write would spoil an npz member's checksum",
        path.display()
    );
    let entry = |(name, member)| Ok(Entry { name, source: Source::Member(Box::new(member)) });
    gather(members.into_iter().map(entry))
}

impl Shard {
    pub(super) fn open(path: &Path, mode: Mode, loader: Loader) -> Result<Listing> {
        let file = mode.open(path)?;
        // Otherwise a pending write would change the stamp.
        (loader.wait)(file.span(0, file.size()))?;
        let stamp = Stamp::of(&file.metadata()?, mode);
        let mut start = [0; 6];
        file.read_at(&mut start[..file.size().min(6) as usize], 0)?;
        let (entries, metadata) = match &start {
            // The length of a safetensors header is below 2^32, and a zip's version is not 0.
            [b'P', b'K', 3, 4, 1..=255, _] | [b'P', b'K', 5, 6, ..] => {
                (members(&file, mode, loader)?, Vec::new())
            }
            npy::MAGIC => {
                return Err(Error::bad_file(path, "an npy file is one array: use Npy.load"));
            }
            _ => {
                let (header, data) = safetensors::header::read(&file, loader.wait)?;
                let entry = |(name, info)| Entry { name, source: Source::Tensor(info, data) };
                (try_collect(header.tensors.into_iter().map(entry))?, header.metadata.0)
            }
        };
        let path = std::path::absolute(path).map_err(|cause| file.error(&cause))?;
        Ok(Listing {
            shard: Shard { path, mode, stamp, shared: Lock::default() },
            entries,
            metadata,
        })
    }

    fn reopen(&self) -> Result<OpenFile> {
        let changed = |how| Error::bad_file(&self.path, format!("{how} since it was opened"));
        let file = self.mode.open(&self.path).map_err(|error| match self.path.try_exists() {
            Ok(false) => changed("it has been removed"),
            _ => error,
        })?;
        if Stamp::of(&file.metadata()?, self.mode) != self.stamp {
            return Err(changed("it has been replaced or changed"));
        }
        Ok(file)
    }

    /// `check` may refuse the array's dtype before anything is read.
    pub(super) fn find(
        &self,
        entry: &Entry,
        loader: Loader,
        check: impl FnOnce(Dtype) -> Result<()>,
    ) -> Result<Array> {
        let mut stored = match &entry.source {
            Source::Member(member) => member.stored(&self.path)?,
            Source::Tensor(info, data) => info.stored_in(&self.path, &entry.name, *data)?,
        };
        check(stored.dtype)?;
        let file = self.reopen()?;
        if let Source::Member(member) = &entry.source {
            let Some(start) = member.plain_start().filter(|_| self.mode != Mode::Copy) else {
                let (dtype, layout, buffer) = *member.copy(&file, loader)?.into_parts();
                let buffer = if self.mode.is_writable() { buffer } else { buffer.read_only() };
                return Array::new(dtype, layout, buffer);
            };
            stored.offset += start;
        }
        let memory = match stored.copy_if_needed(&file, self.mode, loader)? {
            Some(copy) => copy,
            None => stored.part_of(&self.whole_file(file, &stored)?, None),
        };
        stored.into_array(memory, self.mode)
    }

    /// The file as a memory that has `stored` as the file does.
    fn whole_file(&self, file: OpenFile, stored: &Stored) -> Result<Pin> {
        let mut shared = self.shared.lock();
        let is_private = self.mode == Mode::MapPrivate && stored.bytes() > 0;
        let may_be_written = is_private && shared.handed_out.contains(&stored.offset);
        let live = (!may_be_written).then(|| shared.whole_file.upgrade()).flatten();
        let whole = match live {
            Some(whole) => whole,
            None => {
                let whole = self.mode.whole(file)?.memory().clone();
                *shared = Shared { whole_file: Arc::downgrade(&whole), ..Shared::default() };
                whole
            }
        };
        if is_private {
            shared.handed_out.try_reserve(1)?;
            shared.handed_out.insert(stored.offset);
        }
        Ok(whole.claim().expect("only its parts are handed out").pin())
    }
}
