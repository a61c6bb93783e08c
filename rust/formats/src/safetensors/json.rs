//! The JSON of a header.
//!
//! The crate `safetensors` has a type for it, but that forgets the order of the tensors, drops a
//! repeated name without a word, and aborts if memory runs out.

use nx_array_core::error::Quoted;
use nx_array_core::fallible::{try_push, try_to_string};
use nx_array_memory::headroom;
use safetensors::tensor::TensorInfo;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::ser::{SerializeMap, Serializer};
use std::cell::Cell;
use std::fmt;

pub(super) const METADATA: &str = "__metadata__";

/// Keys and values, in the file's order.
#[derive(Default)]
pub struct Metadata(pub Vec<(String, String)>);

#[derive(Default)]
pub(super) struct Header {
    pub metadata: Metadata,
    pub tensors: Vec<(String, TensorInfo)>,
}

thread_local! {
    /// Says that a parse was stopped for lack of memory, which serde's errors have no way to.
    static RAN_OUT: Cell<bool> = const { Cell::new(false) };
}

fn or_stop<T, E: Error>(allocated: nx_array_core::Result<T>) -> Result<T, E> {
    headroom::secure().and(allocated).map_err(|cause| {
        RAN_OUT.set(true);
        E::custom(cause)
    })
}

#[derive(Default)]
struct Text(String);

#[derive(Default)]
struct Extents(Vec<usize>);

/// Makes a type its own visitor.
macro_rules! parsed_by {
    ($($T:ident $deserialize:ident $expected:literal { $visit:item })*) => {$(
        impl<'de> Deserialize<'de> for $T {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.$deserialize($T::default())
            }
        }

        impl<'de> Visitor<'de> for $T {
            type Value = $T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str($expected)
            }

            $visit
        }
    )*};
}

#[derive(Default)]
struct Entry(Option<TensorInfo>);

/// Reads the value of a field that must come once.
fn once<'de, T: Deserialize<'de>, A: MapAccess<'de>>(
    slot: &mut Option<T>,
    name: &'static str,
    map: &mut A,
) -> Result<(), A::Error> {
    slot.replace(map.next_value()?).map_or(Ok(()), |_| Err(Error::duplicate_field(name)))
}

parsed_by! {
    Text deserialize_str "a string" {
        fn visit_str<E: Error>(self, text: &str) -> Result<Text, E> {
            or_stop(try_to_string(text)).map(Text)
        }
    }

    Extents deserialize_seq "a sequence" {
        fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Extents, A::Error> {
            while let Some(extent) = list.next_element()? {
                or_stop(try_push(&mut self.0, extent))?;
            }
            Ok(self)
        }
    }

    Entry deserialize_map "an object of dtype, shape and data_offsets" {
        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entry, A::Error> {
            let (mut dtype, mut shape, mut offsets) = (None, None::<Extents>, None);
            while let Some(Text(key)) = map.next_key()? {
                match key.as_str() {
                    "dtype" => once(&mut dtype, "dtype", &mut map)?,
                    "shape" => once(&mut shape, "shape", &mut map)?,
                    "data_offsets" => once(&mut offsets, "data_offsets", &mut map)?,
                    _ => _ = map.next_value::<IgnoredAny>()?,
                }
            }
            Ok(Entry(Some(TensorInfo {
                dtype: dtype.ok_or_else(|| Error::missing_field("dtype"))?,
                shape: shape.ok_or_else(|| Error::missing_field("shape"))?.0,
                data_offsets: offsets.ok_or_else(|| Error::missing_field("data_offsets"))?,
            })))
        }
    }

    Metadata deserialize_map "an object of strings" {
        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Metadata, A::Error> {
            while let Some((Text(key), Text(value))) = map.next_entry()? {
                or_stop(try_push(&mut self.0, (key, value)))?;
            }
            Ok(self)
        }
    }

    Header deserialize_map "an object of tensors" {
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

impl Header {
    /// The outer error is `OutOfMemory`.
    pub(super) fn parse(text: &[u8]) -> nx_array_core::Result<serde_json::Result<Header>> {
        let parsed = serde_json::from_slice(text);
        if RAN_OUT.take() { Err(nx_array_core::Error::OutOfMemory) } else { Ok(parsed) }
    }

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
