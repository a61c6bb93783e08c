//! Compiled kernels in the user's cache folder.
//!
//! An entry is a checksum, its whole key, and the binary, and it appears by a rename. So processes
//! may share the folder, and an entry that is damaged, or does not load, is only a miss. A folder
//! that cannot be used is no error either: the cache is disposable.

use nx_array_core::{Error, Result};
use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

fn checksum(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// An entry is code that this process will run, so only its user or root may have chosen it.
fn has_trusted_owner(metadata: &Metadata) -> bool {
    // SAFETY: it takes no argument, and cannot fail.
    [0, unsafe { libc::geteuid() }].contains(&metadata.uid())
}

fn is_private(metadata: &Metadata) -> bool {
    const WRITABLE_BY_OTHERS: u32 = 0o022;
    has_trusted_owner(metadata) && metadata.mode() & WRITABLE_BY_OTHERS == 0
}

/// `$XDG_CACHE_HOME/nx_array/kernels`, made if need be. `None` if it is another user's.
pub fn folder() -> Option<PathBuf> {
    let chosen =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder =
        chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("nx_array/kernels");
    // The owner of a parent could put another folder in its place. Under `sudo`, this also keeps
    // root from leaving a folder in a user's cache that the user cannot write.
    let mut parents = folder.ancestors().take(3).filter_map(|path| fs::metadata(path).ok());
    parents.all(|parent| has_trusted_owner(&parent)).then_some(())?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    is_private(&fs::metadata(&folder).ok()?).then_some(folder)
}

fn read(path: &Path, key: &[u8]) -> Option<Vec<u8>> {
    let (mut file, mut entry) = (File::open(path).ok()?, Vec::new());
    is_private(&file.metadata().ok()?).then_some(())?;
    file.read_to_end(&mut entry).ok()?;
    let (recorded, contents) = entry.split_first_chunk()?;
    let binary = contents.strip_prefix(key)?;
    (u64::from_le_bytes(*recorded) == checksum(contents)).then(|| binary.to_vec())
}

fn write(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().expect("in the folder"))?;
    draft.write_all(&checksum(contents).to_le_bytes())?;
    draft.write_all(contents)?;
    draft.persist(path)?;
    Ok(())
}

/// Loads the binary for `key`, which holds all that `compile` depends on. It is compiled unless the
/// cache has one that loads, and is kept only once it has loaded.
pub fn load<T>(
    key: &str,
    extension: &str,
    compile: impl FnOnce() -> Result<Vec<u8>>,
    load: impl Fn(&[u8]) -> Result<T>,
) -> Result<T> {
    let key = [key.as_bytes(), &[0]].concat();
    let path = || Some(folder()?.join(format!("{:016x}.{extension}", checksum(&key))));
    let cached = path().and_then(|path| read(&path, &key)).map(|binary| load(&binary));
    // After `OutOfMemory`, a fresh binary would not load either.
    if let Some(outcome @ (Ok(_) | Err(Error::OutOfMemory))) = cached {
        return outcome;
    }
    let binary = compile()?;
    let loaded = load(&binary)?;
    // The folder is looked up again, since it may have been deleted meanwhile.
    if let Some(path) = path() {
        let _ = write(&path, &[&key[..], &binary].concat());
    }
    Ok(loaded)
}
