//! Compiled kernels in the user's cache folder.
//!
//! An entry is a checksum, its whole key, and the binary, and it appears by a rename. So processes
//! may share the folder, and a damaged or foreign entry is only a miss. A folder that cannot be
//! written is no error either: the cache is disposable.

use nx_array_core::Result;
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

fn checksum(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// `$XDG_CACHE_HOME/nx_array/kernels`, made if need be.
pub(crate) fn folder() -> Option<PathBuf> {
    let chosen =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder =
        chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("nx_array/kernels");
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    Some(folder)
}

fn read(path: &Path, key: &[u8]) -> Option<Vec<u8>> {
    let entry = std::fs::read(path).ok()?;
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

/// The binary for `key`, which holds all that `compile` depends on.
pub fn compiled(
    key: &str,
    extension: &str,
    compile: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let key = [key.as_bytes(), &[0]].concat();
    let path = folder().map(|folder| folder.join(format!("{:016x}.{extension}", checksum(&key))));
    if let Some(binary) = path.as_ref().and_then(|path| read(path, &key)) {
        return Ok(binary);
    }
    let binary = compile()?;
    if let Some(path) = path {
        let _ = write(&path, &[&key[..], &binary].concat());
    }
    Ok(binary)
}
