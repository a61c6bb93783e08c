//! The safetensors format: a length, a JSON header, then the tensors with no gaps.

use crate::file::{OpenFile, Wait};
use crate::load::{self, Mode, Stored};
use crate::writer::{Writer, require_distinct_names};
use nx_array_core::{Array, Dtype, Error, LayoutBuf, Result, Shape, invalid, require};
use safetensors::Dtype as Format;
use safetensors::tensor::TensorInfo;
use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, Visitor};
use serde::ser::{SerializeMap, Serializer};
use std::path::Path;

/// The reference reader's limit.
pub const MAX_HEADER_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;
const METADATA: &str = "__metadata__";

const FORMATS: [(Dtype, Format); 17] = [
    (Dtype::Float64, Format::F64),
    (Dtype::Float32, Format::F32),
    (Dtype::Float16, Format::F16),
    (Dtype::Bfloat16, Format::BF16),
    (Dtype::Float8E4m3fn, Format::F8_E4M3),
    (Dtype::Float8E5m2, Format::F8_E5M2),
    (Dtype::Float4E2m1fn, Format::F4),
    (Dtype::Int64, Format::I64),
    (Dtype::Uint64, Format::U64),
    (Dtype::Int32, Format::I32),
    (Dtype::Uint32, Format::U32),
    (Dtype::Int16, Format::I16),
    (Dtype::Uint16, Format::U16),
    (Dtype::Int8, Format::I8),
    (Dtype::Uint8, Format::U8),
    (Dtype::Complex64, Format::C64),
    (Dtype::Bool, Format::BOOL),
];

/// Keys and values, in the file's order.
#[derive(Default)]
pub struct Metadata(pub Vec<(String, String)>);

/// The crate's own header type forgets the order, and drops a repeated name without a word.
#[derive(Default)]
struct Header {
    metadata: Metadata,
    tensors: Vec<(String, TensorInfo)>,
}

impl<'de> Visitor<'de> for Metadata {
    type Value = Metadata;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Metadata, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Metadata::default())
    }
}

impl serde::Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Visitor<'de> for Header {
    type Value = Header;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Header, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            let locate = |error| A::Error::custom(format!("in {name:?}: {error}"));
            if name == METADATA {
                self.metadata = map.next_value::<Option<_>>().map_err(locate)?.unwrap_or_default();
            } else {
                let info = map.next_value().map_err(locate)?;
                self.tensors.push((name, info));
            }
        }
        Ok(self)
    }
}

/// The header, checked against the file's size, and the offset of the data.
fn read_header(file: &OpenFile, wait: Wait) -> Result<(Header, u64)> {
    let bad = |reason: String| Error::bad_file(file.path(), reason);
    let size = file.size();
    if size < LENGTH_BYTES {
        return Err(bad(format!("truncated: {size} bytes are too few for a safetensors file")));
    }
    let mut length = [0; LENGTH_BYTES as usize];
    wait(file.span(0, LENGTH_BYTES))?;
    file.read_at(&mut length, 0)?;
    let len = u64::from_le_bytes(length);
    if len > MAX_HEADER_BYTES {
        return Err(bad(format!(
            "not a safetensors file: it starts with \"{}\", which would be a header of {len} bytes, \
             above the limit of {MAX_HEADER_BYTES}",
            length.escape_ascii()
        )));
    }
    let data = LENGTH_BYTES + len;
    if data > size {
        return Err(bad(format!("truncated: the header ends at byte {data}, the file at {size}")));
    }
    let mut text = nx_array_core::host::InitialisedBlock::zeroed(len as usize)?;
    // An entry of 55 bytes becomes about 1.5 KB of strings, layouts and memories.
    nx_array_core::memory::headroom::expect(32 * len as usize)?;
    wait(file.span(LENGTH_BYTES, len))?;
    file.read_at(text.bytes_mut(), LENGTH_BYTES)?;
    let mut json = serde_json::Deserializer::from_slice(text.bytes_mut());
    let header = (json.deserialize_map(Header::default()))
        .and_then(|header| json.end().map(|()| header))
        .map_err(|error| bad(format!("invalid safetensors header: {error}")))?;
    header.check_ranges(size - data).map_err(bad)?;
    Ok((header, data))
}

impl Header {
    fn check_ranges(&self, available: u64) -> Result<(), String> {
        require_distinct_names("tensors", self.tensors.iter().map(|(name, _)| name))
            .map_err(|error| error.to_string())?;
        let mut ranges: Vec<_> =
            self.tensors.iter().map(|(name, t)| (t.data_offsets, name)).collect();
        ranges.sort_unstable();
        let mut reached = 0;
        for ((start, end), name) in ranges {
            if start != reached || end < start {
                return Err(format!(
                    "tensor {name:?} has offsets {start} to {end}, but the one before ends at {reached}"
                ));
            }
            if end as u64 > available {
                return Err(format!(
                    "truncated: tensor {name:?} ends at byte {end} of {available} bytes of data"
                ));
            }
            reached = end;
        }
        match available - reached as u64 {
            0 => Ok(()),
            extra => Err(format!("{extra} bytes after the last tensor belong to none")),
        }
    }

    fn to_bytes(&self) -> serde_json::Result<Vec<u8>> {
        let mut bytes = vec![0; LENGTH_BYTES as usize];
        let mut json = serde_json::Serializer::new(&mut bytes);
        let mut map = json.serialize_map(None)?;
        if !self.metadata.0.is_empty() {
            map.serialize_entry(METADATA, &self.metadata)?;
        }
        self.tensors.iter().try_for_each(|(name, info)| map.serialize_entry(name, info))?;
        map.end()?;
        bytes.resize(bytes.len().next_multiple_of(8), b' ');
        let len = bytes.len() as u64 - LENGTH_BYTES;
        bytes[..LENGTH_BYTES as usize].copy_from_slice(&len.to_le_bytes());
        Ok(bytes)
    }
}

fn whole_bytes(dtype: Dtype, shape: &[i64]) -> Result<usize> {
    let numel = nx_array_core::layout::count(shape)?;
    require!(
        (numel as usize * dtype.bits()).is_multiple_of(8),
        "{dtype} {} does not fill whole bytes, as the format requires",
        Shape(shape)
    );
    Ok(dtype.bytes(numel))
}

fn stored(info: &TensorInfo, data: u64) -> Result<Stored> {
    let known = FORMATS.iter().find(|(_, format)| *format == info.dtype);
    let &(dtype, _) = known.ok_or_else(|| invalid!("nx_array has no dtype for {}", info.dtype))?;
    let shape: Vec<i64> = info.shape.iter().map(|&n| n.try_into().unwrap_or(i64::MAX)).collect();
    let (needed, (start, end)) = (whole_bytes(dtype, &shape)?, info.data_offsets);
    require!(
        needed == end - start,
        "{} {} takes {needed} bytes, but its offsets span {}",
        info.dtype,
        Shape(&shape),
        end - start
    );
    Ok(Stored {
        dtype,
        layout: Box::new(LayoutBuf::contiguous(&shape)?),
        offset: data + start as u64,
        is_big_endian: false,
    })
}

pub fn metadata(path: &Path, wait: Wait) -> Result<Metadata> {
    Ok(read_header(&OpenFile::open(path, false)?, wait)?.0.metadata)
}

/// The tensors, in the header's order.
pub fn load(path: &Path, mode: Mode, wait: Wait) -> Result<Vec<(String, Array)>> {
    let file = mode.open(path)?;
    let (Header { tensors, .. }, data) = read_header(&file, wait)?;
    let entries = tensors.iter().map(|(name, info)| {
        stored(info, data)
            .map_err(|error| Error::bad_file(path, format!("tensor {name:?}: {error}")))
    });
    let arrays = load::arrays(file, mode, entries.collect::<Result<_>>()?, None, wait)?;
    Ok(tensors.into_iter().map(|(name, _)| name).zip(arrays).collect())
}

fn tensor_info(dtype: Dtype, shape: &[i64]) -> Result<TensorInfo> {
    let Some(&(_, format)) = FORMATS.iter().find(|(known, _)| *known == dtype) else {
        let way_out = match dtype {
            Dtype::Complex128 => "cast it to complex64, or bitcast it to float64",
            Dtype::Bit => "cast it to bool, or bitcast it to uint8",
            _ => "cast it to int8, or bitcast it to uint8",
        };
        return Err(invalid!("safetensors has no {dtype}: {way_out}"));
    };
    let data_offsets = (0, whole_bytes(dtype, shape)?);
    Ok(TensorInfo {
        dtype: format,
        shape: shape.iter().map(|&n| n as usize).collect(),
        data_offsets,
    })
}

/// Starts a file of these tensors. The header keeps their order; the data goes widest first, so
/// that every tensor is aligned with no gaps.
pub fn writer(
    path: &Path,
    metadata: Metadata,
    tensors: &[(String, Dtype, Vec<i64>)],
) -> Result<Writer> {
    require_distinct_names("tensors", tensors.iter().map(|(name, ..)| name))?;
    require_distinct_names("metadata entries", metadata.0.iter().map(|(key, _)| key))?;
    let mut header = Header { metadata, tensors: Vec::new() };
    for (name, dtype, shape) in tensors {
        require!(name != METADATA, "a tensor cannot be named {METADATA:?}");
        let info =
            tensor_info(*dtype, shape).map_err(|error| invalid!("tensor {name:?}: {error}"))?;
        header.tensors.push((name.clone(), info));
    }
    let mut widest_first: Vec<&mut TensorInfo> =
        header.tensors.iter_mut().map(|(_, t)| t).collect();
    widest_first.sort_by_key(|info| std::cmp::Reverse(info.dtype.bitsize()));
    let mut reached = 0;
    for info in widest_first {
        info.data_offsets = (reached, reached + info.data_offsets.1);
        reached = info.data_offsets.1;
        require!(reached < 1 << 62, "the tensors take more than 2^62 bytes");
    }
    let bytes = header.to_bytes().expect("strings and integers always serialise");
    let len = bytes.len() as u64;
    require!(
        len - LENGTH_BYTES <= MAX_HEADER_BYTES,
        "the header would take {len} bytes, above the limit of {MAX_HEADER_BYTES}"
    );
    let entries = header.tensors.iter().map(|(_, info)| stored(info, len));
    Writer::new(path, &bytes, entries.collect::<Result<_>>()?)
}
