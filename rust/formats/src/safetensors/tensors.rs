//! Between a header's entries and arrays.

use super::header;
use super::json::{Header, METADATA, Metadata, TensorInfo};
use crate::excerpt::start_of;
use crate::file::OpenFile;
use crate::load::{self, Mode, Stored};
use crate::services::Loader;
use crate::writer::{Writer, require_distinct_names};
use nx_array_core::error::Quoted;
use nx_array_core::fallible::{try_collect, try_to_string};
use nx_array_core::layout::check_rank;
use nx_array_core::{Dtype, Error, LayoutBuf, Result, Shape, invalid, require};
use nx_array_memory::Array;
use nx_array_memory::headroom::gather;
use std::path::Path;

const FORMATS: [(Dtype, &str); 18] = [
    (Dtype::Float64, "F64"),
    (Dtype::Float32, "F32"),
    (Dtype::Float16, "F16"),
    (Dtype::Bfloat16, "BF16"),
    (Dtype::Float8E4m3fn, "F8_E4M3"),
    (Dtype::Float8E5m2, "F8_E5M2"),
    (Dtype::Float8E8m0fnu, "F8_E8M0"),
    (Dtype::Float4E2m1fn, "F4"),
    (Dtype::Int64, "I64"),
    (Dtype::Uint64, "U64"),
    (Dtype::Int32, "I32"),
    (Dtype::Uint32, "U32"),
    (Dtype::Int16, "I16"),
    (Dtype::Uint16, "U16"),
    (Dtype::Int8, "I8"),
    (Dtype::Uint8, "U8"),
    (Dtype::Complex64, "C64"),
    (Dtype::Bool, "BOOL"),
];

fn whole_bytes(dtype: Dtype, shape: &[i64]) -> Result<usize> {
    let numel = nx_array_core::layout::count(shape)?;
    require!(
        (numel as usize * dtype.bits()).is_multiple_of(8),
        "{dtype} {} does not fill whole bytes, as the format requires",
        Shape(shape)
    );
    Ok(dtype.bytes(numel))
}

fn in_tensor(name: &str, error: Error) -> String {
    format!("tensor {}: {error}", Quoted(name))
}

impl TensorInfo {
    fn known_dtype(&self) -> Option<Dtype> {
        FORMATS.iter().find(|(_, format)| *format == self.dtype).map(|&(dtype, _)| dtype)
    }

    /// [`TensorInfo::stored`], with an error that blames the file and names the tensor.
    pub(crate) fn stored_in(&self, path: &Path, name: &str, data: u64) -> Result<Stored> {
        self.stored(data).map_err(|error| Error::bad_file(path, in_tensor(name, error)))
    }

    /// `data` is where the file's data starts. The error does not name the tensor.
    fn stored(&self, data: u64) -> Result<Stored> {
        let spelling = start_of(&self.dtype).escape_debug();
        let dtype =
            self.known_dtype().ok_or_else(|| invalid!("nx_array has no dtype for {spelling}"))?;
        check_rank(self.shape.len())?;
        let extent = |&n: &usize| n.try_into().unwrap_or(i64::MAX);
        let shape: Vec<i64> = self.shape.iter().map(extent).collect();
        let (needed, (start, end)) = (whole_bytes(dtype, &shape)?, self.data_offsets);
        require!(
            needed == end - start,
            "{spelling} {} takes {needed} bytes, but its offsets span {}",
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
}

pub fn metadata(path: &Path, loader: Loader) -> Result<Metadata> {
    Ok(header::read(&OpenFile::open(path, false)?, loader.wait)?.0.metadata)
}

/// The tensors, in the header's order.
pub fn load(path: &Path, mode: Mode, loader: Loader) -> Result<Vec<(String, Array)>> {
    let file = mode.open(path)?;
    let (Header { tensors, .. }, data) = header::read(&file, loader.wait)?;
    let entries = tensors.iter().map(|(name, info)| info.stored_in(path, name, data));
    let arrays = load::arrays(file, mode, gather(entries)?, None, loader)?;
    try_collect(tensors.into_iter().map(|(name, _)| name).zip(arrays))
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
        dtype: format.into(),
        shape: shape.iter().map(|&n| n as usize).collect(),
        data_offsets,
    })
}

/// Starts a file of these tensors. The header keeps their order; the data goes widest first, so
/// that every tensor is aligned with no gaps.
pub fn writer<'a>(
    path: &Path,
    metadata: &[(String, String)],
    tensors: impl ExactSizeIterator<Item = (&'a String, Dtype, &'a [i64])> + Clone,
) -> Result<Writer> {
    require_distinct_names("tensors", tensors.clone().map(|(name, ..)| name))?;
    require_distinct_names("metadata entries", metadata.iter().map(|(key, _)| key))?;
    let pair = |(key, value): &(String, String)| Ok((try_to_string(key)?, try_to_string(value)?));
    let entry = |(name, dtype, shape): (&String, Dtype, &[i64])| {
        require!(name != METADATA, "a tensor cannot be named {METADATA:?}");
        let locate = |error| invalid!("{}", in_tensor(name, error));
        Ok((try_to_string(name)?, tensor_info(dtype, shape).map_err(locate)?))
    };
    let metadata = Metadata(gather(metadata.iter().map(pair))?);
    let mut header = Header { metadata, tensors: gather(tensors.map(entry))? };
    let mut widest_first = try_collect(header.tensors.iter_mut().map(|(_, it)| it).enumerate())?;
    let bits = |info: &TensorInfo| info.known_dtype().map(Dtype::bits);
    widest_first.sort_unstable_by_key(|(k, info)| (std::cmp::Reverse(bits(info)), *k));
    let mut reached = 0;
    for (_, info) in widest_first {
        info.data_offsets = (reached, reached + info.data_offsets.1);
        reached = info.data_offsets.1;
        require!(reached < 1 << 62, "the tensors take more than 2^62 bytes");
    }
    let bytes = header::encode(&header)?;
    let entries = header.tensors.iter().map(|(_, info)| info.stored(bytes.len() as u64));
    Writer::new(path, &bytes, gather(entries)?)
}
