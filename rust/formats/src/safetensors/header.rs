//! Reading a header from its file and checking it, and writing one.

use super::json::Header;
use crate::file::OpenFile;
use crate::json;
use crate::services::Wait;
use crate::writer::require_distinct_names;
use nx_array_core::error::Quoted;
use nx_array_core::fallible::try_collect;
use nx_array_core::{Error, Result, require};
use std::io;

/// The reference reader's limit.
pub(crate) const MAX_HEADER_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;

/// The header, checked against the file's size, and the offset of the data.
pub(crate) fn read(file: &OpenFile, wait: Wait) -> Result<(Header, u64)> {
    let bad = |reason: String| Error::bad_file(file.path(), reason);
    let size = file.size();
    if size < LENGTH_BYTES {
        return Err(bad(format!("truncated: {size} bytes are too few for a safetensors file")));
    }
    let mut length = [0; LENGTH_BYTES as usize];
    wait(file.span(0, LENGTH_BYTES))?;
    file.read_at(&mut length, 0)?;
    let len = u64::from_le_bytes(length);
    if &length == b"version " {
        return Err(bad("it is a Git LFS pointer, and not the file: run `git lfs pull`".into()));
    }
    if len > MAX_HEADER_BYTES {
        return Err(bad(format!(
            "not a safetensors file: it starts with \"{}\", which would be a header of \
             {len} bytes, above the limit of {MAX_HEADER_BYTES}",
            length.escape_ascii()
        )));
    }
    let data = LENGTH_BYTES + len;
    if data > size {
        return Err(bad(format!("truncated: the header ends at byte {data}, the file at {size}")));
    }
    let mut text = file.read_block(LENGTH_BYTES, len, wait)?;
    let header = json::parse(text.bytes_mut())?
        .map_err(|error| bad(format!("invalid safetensors header: {error}")))?;
    check_ranges(&header, size - data).map_err(|error| match error {
        Error::Invalid(reason) => bad(reason.to_string()),
        other => other,
    })?;
    Ok((header, data))
}

fn check_ranges(header: &Header, available: u64) -> Result<()> {
    require_distinct_names("tensors", header.tensors.iter().map(|(name, _)| name))?;
    let mut ranges = try_collect(header.tensors.iter().map(|(name, it)| (it.data_offsets, name)))?;
    ranges.sort_unstable();
    let mut reached = 0;
    for ((start, end), name) in ranges {
        let name = Quoted(name);
        require!(
            start == reached && start <= end,
            "tensor {name} has offsets {start} to {end}, but the one before ends at {reached}"
        );
        require!(
            end as u64 <= available,
            "truncated: tensor {name} ends at byte {end} of {available} bytes of data"
        );
        reached = end;
    }
    let extra = available - reached as u64;
    require!(extra == 0, "{extra} bytes after the last tensor belong to none");
    Ok(())
}

/// Counts what is written to it.
struct Meter(u64);

impl io::Write for Meter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The length and the JSON, padded so that the data is aligned.
pub(super) fn encode(header: &Header) -> Result<Vec<u8>> {
    let mut meter = Meter(0);
    header.print(&mut meter).expect("strings and integers always serialise");
    let len = meter.0.next_multiple_of(8);
    let whole = LENGTH_BYTES + len;
    require!(
        len <= MAX_HEADER_BYTES,
        "the header would take {whole} bytes, above the limit of {MAX_HEADER_BYTES}"
    );
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(whole as usize)?;
    bytes.extend(len.to_le_bytes());
    header.print(&mut bytes).expect("it has serialised once");
    bytes.resize(whole as usize, b' ');
    Ok(bytes)
}
