//! The index of a sharded model: JSON whose `weight_map` gives each tensor's file.

use crate::file::OpenFile;
use crate::json::{self, Text, once, or_stop, parsed_by};
use crate::safetensors::header::MAX_HEADER_BYTES;
use crate::services::Wait;
use nx_array_core::error::Quoted;
use nx_array_core::fallible::try_push;
use nx_array_core::{Error, Result};
use nx_array_memory::headroom;
use serde::de::{Error as _, IgnoredAny, MapAccess};
use std::path::Path;

const MAX_BYTES: u64 = MAX_HEADER_BYTES;
/// Linux's `PATH_MAX`.
const MAX_PATH_BYTES: usize = 4096;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Placement {
    /// A path inside the index's folder, with no needless `./`.
    pub shard: String,
    pub name: String,
}

#[derive(Default)]
struct WeightMap(Vec<Placement>);

#[derive(Default)]
struct Index(Option<WeightMap>);

/// Only the text counts, and links are followed: Hugging Face's cache keeps each file elsewhere.
fn inside_folder(path: &str) -> Result<String, &'static str> {
    if path.len() > MAX_PATH_BYTES {
        return Err("is too long a path");
    }
    let parts: Vec<&str> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
    if path.starts_with('/') || parts.contains(&"..") {
        return Err("is absolute or has a \"..\", so it may leave the index's folder");
    }
    Ok(parts.join("/"))
}

parsed_by! {
    WeightMap "an object of tensors and their files" {
        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<WeightMap, A::Error> {
            while let Some((Text(name), Text(path))) = map.next_entry()? {
                let refuse = |why| A::Error::custom(format!("the shard {} {why}", Quoted(&path)));
                let shard = inside_folder(&path).map_err(refuse)?;
                or_stop(try_push(&mut self.0, Placement { shard, name }))?;
            }
            Ok(self)
        }
    }

    Index "an object with a weight_map" {
        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Index, A::Error> {
            while let Some(Text(key)) = map.next_key()? {
                match key.as_str() {
                    "weight_map" => once(&mut self.0, "weight_map", &mut map)?,
                    _ => _ = map.next_value::<IgnoredAny>()?,
                }
            }
            Ok(self)
        }
    }
}

/// Sorted, so that the order of the index's keys makes no difference.
pub(super) fn read(path: &Path, wait: Wait) -> Result<Vec<Placement>> {
    let bad = |reason: String| Error::bad_file(path, reason);
    let file = OpenFile::open(path, false)?;
    let size = file.size();
    if size > MAX_BYTES {
        return Err(bad(format!("an index of {size} bytes is above the limit of {MAX_BYTES}")));
    }
    let mut bytes = file.read_block(0, size, wait)?;
    // Decoding aborts if its result does not fit.
    headroom::probe(3 * size as usize + 1)?;
    let (text, ..) = encoding_rs::UTF_8.decode(bytes.bytes_mut());
    let Index(map) =
        json::parse(text.as_bytes())?.map_err(|error| bad(format!("invalid index: {error}")))?;
    let WeightMap(mut placements) =
        map.ok_or_else(|| bad("it has no weight_map, so it is no index of shards".into()))?;
    placements.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    placements.dedup();
    if let Some([a, b]) = placements.windows(2).find(|pair| pair[0].name == pair[1].name) {
        let [name, one, other] = [&a.name, &a.shard, &b.shard].map(|text| Quoted(text));
        return Err(bad(format!("it puts {name} both in {one} and in {other}")));
    }
    placements.sort_unstable();
    Ok(placements)
}
