//! npz: a zip archive of npy files, stored or deflated.

use super::header;
use super::member::{DTYPE_COMMENT, Member, SUFFIX};
use super::reading::io_error;
use crate::draft::Draft;
use crate::file::OpenFile;
use crate::services::{Loader, Transfer};
use crate::writer::require_distinct_names;
use nx_array_core::error::Quoted;
use nx_array_core::{Result, View, require};
use nx_array_memory::host::InitialisedBlock;
use nx_array_memory::{Array, headroom};
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;
use zip::read::ZipFileEntry;
use zip::write::FullFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// A member's whole entry has to fit in 64 KiB.
const MAX_NAME_BYTES: usize = 65_000;
/// The most of an array that is held on the host on its way into an archive.
const STAGING_BYTES: usize = 4 << 20;

/// The arrays, in the archive's order.
pub fn load(path: &Path, loader: Loader) -> Result<Vec<(String, Array)>> {
    let file = OpenFile::open(path, false)?;
    let array = |(name, member): (String, Member)| Ok((name, member.copy(&file, loader)?));
    headroom::gather(Member::list(&file, loader.wait)?.into_iter().map(array))
}

/// A file that reports only its first failure. A `ZipWriter` goes on writing as it is dropped, and
/// would print a second one.
struct Sink<'a> {
    file: &'a File,
    has_failed: bool,
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.has_failed {
            self.file.seek_relative(bytes.len() as i64)?;
        } else {
            self.file.write_all(bytes).inspect_err(|_| self.has_failed = true)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Sink<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

/// Gives `emit` the bytes that an npy file has for `array`, in order.
fn in_c_order(
    transfer: Transfer,
    array: View,
    staging: &mut [u8],
    emit: &mut impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let dtype = array.dtype();
    let len = array.numel() as usize * dtype.width();
    if len <= staging.len() {
        let layout = header::stored_layout(dtype, array.shape(), false)?;
        transfer(View::of_bytes_mut(staging, dtype, &layout), array)?;
        return emit(&staging[..len]);
    }
    let axis = array.shape().iter().position(|&extent| extent > 1).expect("several elements");
    let extent = array.shape()[axis];
    for half in [0..extent / 2, extent / 2..extent] {
        array.with_part(axis, half, |half| in_c_order(transfer, half, staging, emit))?;
    }
    Ok(())
}

pub fn save(
    transfer: Transfer,
    path: &Path,
    compress: bool,
    arrays: &[(&String, View)],
) -> Result<()> {
    require_distinct_names("arrays", arrays.iter().map(|(name, _)| *name))?;
    for (name, _) in arrays {
        require!(
            !name.contains('\0'),
            "the name {} has a NUL, where Python would cut it",
            Quoted(name)
        );
        let len = name.len();
        require!(
            len <= MAX_NAME_BYTES,
            "a name takes {len} bytes, above the limit of {MAX_NAME_BYTES}"
        );
    }
    let draft = Draft::new(path)?;
    let failed = |cause: io::Error| draft.error(&cause);
    let sink = Sink { file: draft.file(), has_failed: false };
    let mut archive = ZipWriter::new(BufWriter::new(sink));
    for (count, &(name, array)) in arrays.iter().enumerate() {
        headroom::secure()?;
        // The writer aborts if its table of members cannot double, which it does at such counts.
        if count.is_multiple_of(256) {
            headroom::probe(2 * count * size_of::<(ZipFileEntry, [usize; 4])>())?;
        }
        let (header, stored) = header::encode(array.dtype(), array.shape())?;
        let method = if compress { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        // Well short of 4 GiB, since deflate may enlarge.
        let is_large = stored.bytes() >= 1 << 31;
        let mut options =
            FullFileOptions::default().compression_method(method).large_file(is_large);
        if header::is_raw(array.dtype()) {
            options = options.with_file_comment(format!("{DTYPE_COMMENT}{}", array.dtype()));
        }
        archive.start_file(format!("{name}{SUFFIX}"), options).map_err(io_error).map_err(failed)?;
        archive.write_all(&header).map_err(failed)?;
        // Zeroed, for the bits that packed elements leave unwritten.
        let mut staging = InitialisedBlock::zeroed(stored.bytes().min(STAGING_BYTES))?;
        in_c_order(transfer, array, staging.bytes_mut(), &mut |bytes| {
            archive.write_all(bytes).map_err(failed)
        })?;
    }
    archive.finish().map_err(io_error).and_then(|mut file| file.flush()).map_err(failed)?;
    draft.commit()
}
