//! The header of an npy file: a magic string, a version, a length, and a Python dictionary.
//!
//! `py_literal` parses the dictionary. (`npyz`, which is built on it, refuses the `<f1` that
//! ml_dtypes writes.)

use crate::excerpt::start_of;
use crate::load::Stored;
use nx_array_core::dtype::DTYPES;
use nx_array_core::error::Quoted;
use nx_array_core::{Dtype, LayoutBuf, Result, Shape, invalid, require};
use py_literal::Value;
use std::io::{self, Read};

pub(crate) const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// All that version 1 can hold. NumPy's own reader stops at 10,000.
const MAX_HEADER_BYTES: u64 = 65_535;
/// The limit on a header without its padding. One that we can use takes at most half of it. The
/// parser takes about a microsecond for each byte, and an archive compresses long headers to almost
/// nothing.
const MAX_PARSED_BYTES: usize = 512;
/// The limit on opening brackets, of which a header that we can use has two. The parser's time is
/// exponential in their nesting.
const MAX_BRACKETS: usize = 4;
/// NumPy starts the data on a multiple of this.
const DATA_ALIGNMENT: usize = 64;

/// NumPy's name for a dtype, less the byte order, if it has one.
fn type_code(dtype: Dtype) -> Option<&'static str> {
    Some(match dtype {
        Dtype::Float64 => "f8",
        Dtype::Float32 => "f4",
        Dtype::Float16 => "f2",
        Dtype::Int64 => "i8",
        Dtype::Uint64 => "u8",
        Dtype::Int32 => "i4",
        Dtype::Uint32 => "u4",
        Dtype::Int16 => "i2",
        Dtype::Uint16 => "u2",
        Dtype::Int8 => "i1",
        Dtype::Uint8 => "u1",
        Dtype::Complex128 => "c16",
        Dtype::Complex64 => "c8",
        Dtype::Bool | Dtype::Bit => "b1",
        _ => return None,
    })
}

/// Whether NumPy has no name for this dtype, so that a file stores it as raw bytes.
pub(super) fn is_raw(dtype: Dtype) -> bool {
    type_code(dtype).is_none()
}

/// The layout of elements that each have `dtype.width()` bytes. A packed one has the low bits of
/// its byte, so it needs no conversion: only a stride.
pub(super) fn stored_layout(dtype: Dtype, shape: &[i64], is_fortran: bool) -> Result<LayoutBuf> {
    let mut layout = LayoutBuf::contiguous(shape)?;
    if is_fortran {
        layout = LayoutBuf::contiguous(layout.transpose().shape())?.transpose();
    }
    let spacing = (dtype.width() * 8 / dtype.bits()) as i64;
    LayoutBuf::of_axes(0, layout.axes().map(|(extent, stride)| (extent, stride * spacing)))
}

/// The header of an array in C order, in version 1, and where its data goes.
pub(super) fn encode(dtype: Dtype, shape: &[i64]) -> Result<(Vec<u8>, Stored)> {
    let layout = Box::new(stored_layout(dtype, shape, false)?);
    let descr = match type_code(dtype) {
        Some(code) if dtype.width() == 1 => format!("|{code}"),
        Some(code) => format!("<{code}"),
        None => format!("<V{}", dtype.width()),
    };
    let extents: Vec<String> = shape.iter().map(i64::to_string).collect();
    let tuple = extents.join(", ") + if shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({tuple}), }}");
    let preamble = MAGIC.len() + 4;
    let end = (preamble + text.len() + 1).next_multiple_of(DATA_ALIGNMENT);
    let len = ((end - preamble) as u16).to_le_bytes();
    let mut bytes = [&MAGIC[..], &[1, 0], &len, text.as_bytes()].concat();
    bytes.resize(end - 1, b' ');
    bytes.push(b'\n');
    Ok((bytes, Stored { dtype, layout, offset: end as u64, is_big_endian: false }))
}

/// What a header says of the elements.
#[derive(Clone, Copy)]
pub(super) enum Elements {
    Known(Dtype),
    /// So many bytes each.
    Raw(usize),
}

pub(super) struct Header {
    /// The dtype as the file spells it. For records, that is Python's list of the fields.
    pub descr: String,
    is_fortran: bool,
    pub shape: Vec<i64>,
    /// Where the data starts.
    end: u64,
}

fn malformed(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

/// The next `len` bytes, which are part of the header.
fn read_part(source: &mut impl Read, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(len).read_to_end(&mut bytes)?;
    if (bytes.len() as u64) < len {
        return Err(malformed("truncated: the file ends before an npy header would"));
    }
    Ok(bytes)
}

impl Header {
    /// Leaves `source` at the data.
    pub(super) fn read(source: &mut impl Read) -> io::Result<Header> {
        let start = read_part(source, MAGIC.len() as u64 + 2)?;
        let length_bytes = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some(v) => return Err(malformed(format!("unknown npy version {}.{}", v[0], v[1]))),
            None => {
                let hint = if start.starts_with(b"PK") { ", as an npz archive does" } else { "" };
                let start = start.escape_ascii();
                return Err(malformed(format!(
                    "not an npy file: it starts with \"{start}\"{hint}"
                )));
            }
        };
        let length = read_part(source, length_bytes)?;
        let len = length.iter().rev().fold(0, |len, &byte| len << 8 | u64::from(byte));
        if len > MAX_HEADER_BYTES {
            return Err(malformed(format!(
                "the header takes {len} bytes, above the limit of {MAX_HEADER_BYTES}"
            )));
        }
        let text = read_part(source, len)?;
        let words: Vec<&[u8]> =
            text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
        let end = start.len() as u64 + length_bytes + len;
        Header::parse(&String::from_utf8_lossy(&words.join(&b' ')), end).map_err(malformed)
    }

    fn parse(text: &str, end: u64) -> Result<Header> {
        let excerpt = start_of(text);
        let (fields, text) = without_fields(text);
        let invalid_header = |why: &str| invalid!("invalid npy header {excerpt:?}: {why}");
        if text.matches(['{', '(', '[']).count() > MAX_BRACKETS {
            return Err(invalid_header("too many brackets"));
        }
        if text.len() > MAX_PARSED_BYTES {
            let why = format!("more than {MAX_PARSED_BYTES} bytes of it are not padding");
            return Err(invalid_header(&why));
        }
        let Ok(Value::Dict(entries)) = without_long_suffixes(&text).parse() else {
            return Err(invalid_header("not a Python dictionary"));
        };
        let entry = |name: &str| {
            let is_named = |key: &Value| key.as_string().is_some_and(|key| key == name);
            entries.iter().find(|(key, _)| is_named(key)).map(|(_, value)| value)
        };
        let (
            Some(Value::String(descr)),
            Some(Value::Boolean(is_fortran)),
            Some(Value::Tuple(shape)),
            3,
        ) = (entry("descr"), entry("fortran_order"), entry("shape"), entries.len())
        else {
            return Err(invalid_header("expected descr, fortran_order and shape, and no more"));
        };
        let extent = |value: &Value| i64::try_from(value.as_integer()?).ok();
        let shape = (shape.iter().map(extent).collect::<Option<_>>())
            .ok_or_else(|| invalid_header("an extent is not a 64-bit integer"))?;
        let descr = fields.unwrap_or(descr).into();
        Ok(Header { descr, is_fortran: *is_fortran, shape, end })
    }

    /// The data as `dtype`, which has its width, in a file of `size` bytes. As NumPy does, this
    /// ignores whatever follows it.
    pub(super) fn stored(&self, dtype: Dtype, size: u64) -> Result<Stored> {
        let layout = Box::new(stored_layout(dtype, &self.shape, self.is_fortran)?);
        let is_big_endian = self.descr.starts_with('>') && dtype.width() > 1;
        let stored = Stored { dtype, layout, offset: self.end, is_big_endian };
        require!(
            self.end + stored.bytes() as u64 <= size,
            "truncated: {dtype} {} takes {} bytes, but {} follow the header",
            Shape(&self.shape),
            stored.bytes(),
            size.saturating_sub(self.end)
        );
        Ok(stored)
    }
}

/// Takes a structured dtype's list of fields out of a header, and leaves a string in its place. The
/// list is never parsed, since it may nest deeply.
fn without_fields(text: &str) -> (Option<&str>, String) {
    let value = text.split_once("descr").map_or("", |(_, rest)| rest);
    let value = value.trim_start_matches(['\'', '"', ':', ' ']);
    match value.rfind(']').filter(|_| value.starts_with('[')) {
        Some(last) => {
            let before = &text[..text.len() - value.len()];
            (Some(&value[..=last]), format!("{before}''{}", &value[last + 1..]))
        }
        None => (None, text.into()),
    }
}

/// Python 2 wrote extents as `3L`.
fn without_long_suffixes(text: &str) -> String {
    let before = std::iter::once(' ').chain(text.chars());
    let kept = text.chars().zip(before).filter(|&(c, before)| c != 'L' || !before.is_ascii_digit());
    kept.map(|(c, _)| c).collect()
}

pub(super) fn elements(descr: &str) -> Result<Elements> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    if let Some(&dtype) = DTYPES.iter().find(|&&dtype| type_code(dtype) == Some(code)) {
        return Ok(Elements::Known(dtype));
    }
    let kind = match code.as_bytes() {
        b"f1" | b"V1" => return Ok(Elements::Raw(1)),
        b"V2" => return Ok(Elements::Raw(2)),
        [b'O', ..] => " (Python objects, which are never unpickled)",
        [b'S' | b'U' | b'a', ..] => " (strings)",
        [b'M' | b'm', ..] => " (dates or times)",
        [b'[', ..] => return Err(invalid!("nx_array has no structured dtype: {}", Quoted(descr))),
        _ => "",
    };
    Err(invalid!("nx_array has no dtype for {descr:?}{kind}"))
}
