//! The JSON of a header.
//!
//! The crate `safetensors` has a type for it, but that forgets the order of the tensors, drops a
//! repeated name without a word, refuses a dtype newer than itself, and aborts if memory runs out.

use crate::json::{Text, once, or_stop, parsed_by};
use nx_array_core::error::Quoted;
use nx_array_core::fallible::try_push;
use serde::de::{Error, IgnoredAny, MapAccess, SeqAccess};
use serde::ser::{SerializeMap, Serializer};

pub(super) const METADATA: &str = "__metadata__";

/// Keys and values, in the file's order.
#[derive(Default)]
pub struct Metadata(pub Vec<(String, String)>);

/// A tensor as the header has it. Its dtype may be one that we lack.
pub(crate) struct TensorInfo {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub data_offsets: (usize, usize),
}

#[derive(Default)]
pub(crate) struct Header {
    pub metadata: Metadata,
    pub tensors: Vec<(String, TensorInfo)>,
}

#[derive(Default)]
struct Extents(Vec<usize>);

#[derive(Default)]
struct Count(usize);

#[derive(Default)]
struct Entry(Option<TensorInfo>);

parsed_by! {
    Count "usize" {
        fn visit_u64<E: Error>(self, count: u64) -> Result<Count, E> {
            Ok(Count(count as usize))
        }
    }

    Extents "a sequence" {
        fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Extents, A::Error> {
            while let Some(Count(extent)) = list.next_element()? {
                or_stop(try_push(&mut self.0, extent))?;
            }
            Ok(self)
        }
    }

    Entry "an object of dtype, shape and data_offsets" {
        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entry, A::Error> {
            let (mut dtype, mut shape, mut offsets) = (None, None, None);
            while let Some(Text(key)) = map.next_key()? {
                match key.as_str() {
                    "dtype" => once(&mut dtype, "dtype", &mut map)?,
                    "shape" => once(&mut shape, "shape", &mut map)?,
                    "data_offsets" => once(&mut offsets, "data_offsets", &mut map)?,
                    _ => _ = map.next_value::<IgnoredAny>()?,
                }
            }
            let Text(dtype) = dtype.ok_or_else(|| Error::missing_field("dtype"))?;
            let Extents(shape) = shape.ok_or_else(|| Error::missing_field("shape"))?;
            let Extents(offsets) = offsets.ok_or_else(|| Error::missing_field("data_offsets"))?;
            let [start, end] = offsets[..] else {
                return Err(Error::invalid_length(offsets.len(), &"two data_offsets"));
            };
            Ok(Entry(Some(TensorInfo { dtype, shape, data_offsets: (start, end) })))
        }
    }

    Metadata "an object of strings" {
        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Metadata, A::Error> {
            while let Some((Text(key), Text(value))) = map.next_entry()? {
                or_stop(try_push(&mut self.0, (key, value)))?;
            }
            Ok(self)
        }
    }

    Header "an object of tensors" {
        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Header, A::Error> {
            while let Some(Text(name)) = map.next_key()? {
                let locate = |error| A::Error::custom(format!("in {}: {error}", Quoted(&name)));
                if name == METADATA {
                    let metadata = map.next_value::<Option<_>>().map_err(locate)?;
                    self.metadata = metadata.unwrap_or_default();
                } else if let Entry(Some(info)) = map.next_value().map_err(locate)? {
                    or_stop(try_push(&mut self.tensors, (name, info)))?;
                }
            }
            Ok(self)
        }
    }
}

impl serde::Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl serde::Serialize for TensorInfo {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("dtype", &self.dtype)?;
        map.serialize_entry("shape", &self.shape)?;
        map.serialize_entry("data_offsets", &self.data_offsets)?;
        map.end()
    }
}

impl Header {
    pub(super) fn print(&self, sink: impl std::io::Write) -> serde_json::Result<()> {
        let mut json = serde_json::Serializer::new(sink);
        let mut map = json.serialize_map(None)?;
        if !self.metadata.0.is_empty() {
            map.serialize_entry(METADATA, &self.metadata)?;
        }
        self.tensors.iter().try_for_each(|(name, info)| map.serialize_entry(name, info))?;
        map.end()
    }
}
