//! Parsing JSON of any size, with an error and not an abort if memory runs out.

use nx_array_core::fallible::try_to_string;
use nx_array_memory::headroom;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error, MapAccess, Visitor};
use std::cell::Cell;
use std::fmt;

thread_local! {
    /// Says that a parse was stopped for lack of memory, which serde's errors have no way to.
    static RAN_OUT: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn or_stop<T, E: Error>(allocated: nx_array_core::Result<T>) -> Result<T, E> {
    headroom::secure().and(allocated).map_err(|cause| {
        RAN_OUT.set(true);
        E::custom(cause)
    })
}

#[derive(Default)]
pub(crate) struct Text(pub String);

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

/// Makes a type its own visitor. It takes any value, and words its own complaint about a string:
/// serde's would quote all of it.
macro_rules! parsed_by {
    ($($T:ident $expected:literal { $visit:item })*) => {$(
        impl<'de> serde::Deserialize<'de> for $T {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any($T::default())
            }
        }

        impl<'de> serde::de::Visitor<'de> for $T {
            type Value = $T;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str($expected)
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$T, E> {
                let found = serde::de::Unexpected::Str($crate::excerpt::start_of(text));
                Err(E::invalid_type(found, &self))
            }

            $visit
        }
    )*};
}
pub(crate) use parsed_by;

/// Reads the value of a field that must come once.
pub(crate) fn once<'de, T: Deserialize<'de>, A: MapAccess<'de>>(
    slot: &mut Option<T>,
    name: &'static str,
    map: &mut A,
) -> Result<(), A::Error> {
    slot.replace(map.next_value()?).map_or(Ok(()), |_| Err(Error::duplicate_field(name)))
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

/// The outer error is `OutOfMemory`.
pub(crate) fn parse<T: DeserializeOwned>(
    text: &[u8],
) -> nx_array_core::Result<serde_json::Result<T>> {
    // That buffer aborts if it cannot grow, and doubling it takes three times its size.
    headroom::probe(3 * scratch_bytes(text) + 1)?;
    let parsed = serde_json::from_slice(text);
    if RAN_OUT.take() { Err(nx_array_core::Error::OutOfMemory) } else { Ok(parsed) }
}
