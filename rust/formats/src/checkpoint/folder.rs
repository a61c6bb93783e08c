//! Finding the model in a folder.

use nx_array_core::{Error, Result};
use nx_array_memory::headroom::gather;
use std::path::{Path, PathBuf};

/// The names that `transformers` looks for, in its order.
const USUAL_NAMES: [&str; 2] = ["model.safetensors", "model.safetensors.index.json"];
/// Other libraries choose other names. The first of these endings that any file has decides.
const ENDINGS: [&str; 3] = [".safetensors.index.json", ".safetensors", ".npz"];
const MOST_LISTED: usize = 4;

pub(super) fn model_in(folder: &Path) -> Result<PathBuf> {
    let is_there = |path: &PathBuf| path.symlink_metadata().is_ok();
    if let Some(path) = USUAL_NAMES.iter().map(|name| folder.join(name)).find(is_there) {
        return Ok(path);
    }
    let failed = |cause| Error::system(folder, &cause);
    let listing = folder.read_dir().map_err(failed)?;
    let mut names = gather(listing.map(|entry| Ok(entry.map_err(failed)?.file_name())))?;
    // Hidden files include the "._" twin that macOS gives each file on a foreign disk.
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort_unstable();
    let ending_in = |ending: &str| {
        let found =
            names.iter().filter(|name| name.as_encoded_bytes().ends_with(ending.as_bytes()));
        found.take(MOST_LISTED).collect::<Vec<_>>()
    };
    let found = ENDINGS.into_iter().map(ending_in).find(|found| !found.is_empty());
    let reason = match &found.unwrap_or_default()[..] {
        [] => "the folder has no safetensors file, no index of them, and no npz file. Its \
               subfolders are not searched, and PyTorch's pickles are not read"
            .into(),
        [first, ..] if is_numbered_shard(&first.to_string_lossy()) => {
            format!("the folder has the shard {first:?}, but not {}", USUAL_NAMES[1])
        }
        [only] => return Ok(folder.join(only)),
        several => format!("the folder has several models, such as {several:?}: name one"),
    };
    Err(Error::bad_file(folder, reason))
}

/// As "model-00001-of-00003.safetensors" is. The one shard of "00001-of-00001" is a whole model.
fn is_numbered_shard(name: &str) -> bool {
    let count = name.rsplit_once("-of-").and_then(|(_, rest)| rest.strip_suffix(ENDINGS[1]));
    count.is_some_and(|count| count.parse::<u32>().is_ok_and(|count| count > 1))
}
