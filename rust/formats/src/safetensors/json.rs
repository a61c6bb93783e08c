//! The JSON of a header.
//!
//! The crate `safetensors` has a type for it, but that forgets the order of the tensors, drops a
//! repeated name without a word, and aborts if memory runs out.

use nx_array_core::error::Quoted;
use nx_array_core::fallible::{try_push, try_to_string};
use nx_array_memory::headroom;
use safetensors::tensor::TensorInfo;
use serde::de::{
    Deserialize, Deserializer, Error, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess,
    Unexpected, Visitor,
};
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

/// As much of a text as a message quotes.
fn start_of(text: &str) -> &str {
    text.char_indices().nth(200).map_or(text, |(end, _)| &text[..end])
}

#[derive(Default)]
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Text::default())
    }
}

impl Visitor<'_> for Text {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Text, E> {
        or_stop(try_to_string(text)).map(Text)
    }
}

#[derive(Default)]
struct Extents(Vec<usize>);

#[derive(Default)]
struct Count(usize);

/// Makes a type its own visitor. It takes any value, and words its own complaint about a string:
/// serde's would quote all of it.
macro_rules! parsed_by {
    ($($T:ident $expected:literal { $visit:item })*) => {$(
        impl<'de> Deserialize<'de> for $T {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any($T::default())
            }
        }

        impl<'de> Visitor<'de> for $T {
            type Value = $T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str($expected)
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<$T, E> {
                Err(E::invalid_type(Unexpected::Str(start_of(text)), &self))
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
            let dtype = Deserialize::deserialize(start_of(&dtype).into_deserializer())?;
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

/// The most that serde_json holds in its scratch buffer: a string that has an escape, or one byte
/// for each bracket that is open in a value which it skips.
fn scratch_bytes(text: &[u8]) -> usize {
    let (mut longest, mut brackets, mut bytes) = (0, 0, text.iter());
    while let Some(&byte) = bytes.next() {
        brackets += usize::from(byte == b'[' || byte == b'{');
        let (left, mut has_escape) = (bytes.len(), false);
        while byte == b'"' && bytes.find(|&&it| it == b'"' || it == b'\\') == Some(&b'\\') {
            has_escape = true;
            bytes.next();
        }
        longest = longest.max(if has_escape { left - bytes.len() } else { 0 });
    }
    longest.max(brackets)
}

impl Header {
    /// The outer error is `OutOfMemory`.
    pub(super) fn parse(text: &[u8]) -> nx_array_core::Result<serde_json::Result<Header>> {
        // That buffer aborts if it cannot grow, and doubling it takes three times its size.
        headroom::probe(3 * scratch_bytes(text) + 1)?;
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
