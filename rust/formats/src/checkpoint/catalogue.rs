//! Which arrays a checkpoint has, and the shard that each is in.

use super::shard::{Entry, Listing, Shard};
use super::{conversion, folder, index, nearest};
use crate::load::Mode;
use crate::services::Loader;
use nx_array_core::error::Quoted;
use nx_array_core::fallible::{try_collect, try_push};
use nx_array_core::{Dtype, Error, Result, invalid};
use nx_array_memory::Array;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub struct Checkpoint {
    /// As the user gave it.
    path: PathBuf,
    shards: Vec<Shard>,
    /// Each with the number of its shard, in the order of the shards and then of their headers.
    entries: Vec<(Entry, usize)>,
    /// Positions in `entries`, sorted by name.
    by_name: Vec<usize>,
    metadata: Vec<(String, String)>,
}

impl Checkpoint {
    pub fn open(path: &Path, mode: Mode, loader: Loader) -> Result<Checkpoint> {
        let (shards, entries, by_name, metadata) = Default::default();
        let mut checkpoint = Checkpoint { path: path.into(), shards, entries, by_name, metadata };
        let file = if path.is_dir() { folder::model_in(path)? } else { path.into() };
        if file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
            checkpoint.add_index(&file, mode, loader)?;
        } else {
            checkpoint.add(Shard::open(&file, mode, loader)?, |_| true)?;
        }
        checkpoint.drop_repeated_metadata()?;
        checkpoint.sort_names()?;
        Ok(checkpoint)
    }

    fn add(&mut self, listing: Listing, mut is_wanted: impl FnMut(&str) -> bool) -> Result<()> {
        for entry in listing.entries.into_iter().filter(|entry| is_wanted(&entry.name)) {
            try_push(&mut self.entries, (entry, self.shards.len()))?;
        }
        self.metadata.try_reserve(listing.metadata.len())?;
        self.metadata.extend(listing.metadata);
        try_push(&mut self.shards, listing.shard)
    }

    fn add_index(&mut self, path: &Path, mode: Mode, loader: Loader) -> Result<()> {
        for placed in index::read(path, loader.wait)?.chunk_by(|a, b| a.shard == b.shard) {
            let shard = &placed[0].shard;
            let bad =
                |reason| Error::bad_file(path, format!("the shard {} {reason}", Quoted(shard)));
            let shard_path = path.with_file_name(shard);
            if !shard_path.is_file() {
                return Err(bad("is missing".into()));
            }
            let mut awaited = HashSet::new();
            awaited.try_reserve(placed.len())?;
            awaited.extend(placed.iter().map(|it| it.name.as_str()));
            self.add(Shard::open(&shard_path, mode, loader)?, |name| awaited.remove(name))?;
            if let Some(name) = awaited.iter().min() {
                return Err(bad(format!("lacks {}, which the index puts there", Quoted(name))));
            }
        }
        Ok(())
    }

    /// Shards repeat their metadata, and the first value of each key stands.
    fn drop_repeated_metadata(&mut self) -> Result<()> {
        let mut seen = HashSet::new();
        seen.try_reserve(self.metadata.len())?;
        let mut firsts =
            try_collect(self.metadata.iter().map(|(key, _)| seen.insert(key)))?.into_iter();
        self.metadata.retain(|_| firsts.next() == Some(true));
        Ok(())
    }

    fn name(&self, position: usize) -> &str {
        &self.entries[position].0.name
    }

    fn sort_names(&mut self) -> Result<()> {
        let mut by_name = try_collect(0..self.entries.len())?;
        by_name.sort_unstable_by_key(|&k| self.name(k));
        if let Some(pair) = by_name.windows(2).find(|pair| self.name(pair[0]) == self.name(pair[1]))
        {
            let reason = format!("two arrays are named {}", Quoted(self.name(pair[0])));
            return Err(Error::bad_file(&self.path, reason));
        }
        self.by_name = by_name;
        Ok(())
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.entries.len()).map(|k| self.name(k))
    }

    pub fn metadata(&self) -> &[(String, String)] {
        &self.metadata
    }

    fn entry(&self, name: &str) -> Result<(&Entry, &Shard)> {
        let Ok(k) = self.by_name.binary_search_by_key(&name, |&k| self.name(k)) else {
            let nearest = nearest::names(name, self.names());
            let listed: Vec<String> = nearest.iter().map(|it| Quoted(it).to_string()).collect();
            let hint = match listed[..] {
                [] => "It has no arrays".into(),
                _ => format!("The nearest names are {}", listed.join(", ")),
            };
            return Err(invalid!("{} has no {}. {hint}", self.path.display(), Quoted(name)));
        };
        let (entry, shard) = &self.entries[self.by_name[k]];
        Ok((entry, &self.shards[*shard]))
    }

    /// The dtype as the file spells it, and the shape.
    pub fn describe(&self, name: &str) -> Result<(&str, Vec<i64>)> {
        self.entry(name)?.0.describe()
    }

    /// The array as it is stored. Before any read, it fails if that may not be cast to `wanted`.
    pub fn find(&self, name: &str, wanted: Option<Dtype>, loader: Loader) -> Result<Array> {
        let (entry, shard) = self.entry(name)?;
        shard.find(entry, loader, |dtype| conversion::check(name, dtype, wanted.unwrap_or(dtype)))
    }
}
