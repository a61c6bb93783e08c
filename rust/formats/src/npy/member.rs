//! One member of an npz archive: what its header says, and reading it.

use super::directory;
use super::header::{self, Elements, Header};
use super::reading::{io_error, packed, read_error, unreadable_archive};
use crate::file::OpenFile;
use crate::load::Stored;
use crate::services::{Loader, Wait};
use nx_array_core::dtype::DTYPES;
use nx_array_core::{Dtype, Error, Result, invalid};
use nx_array_memory::Array;
use nx_array_memory::headroom::gather;
use nx_array_memory::host::InitialisedBlock;
use std::io::{self, BufReader, Read};
use std::path::Path;
use zip::CompressionMethod;
use zip::read::OwnedZipFileEntry;

pub(super) const SUFFIX: &str = ".npy";
/// A member's comment names the dtype that its header cannot. NumPy ignores comments.
pub(super) const DTYPE_COMMENT: &str = "dtype=";
/// Deflate spends at least 2 bits on 258 bytes, so no honest member expands further.
const MAX_EXPANSION: u64 = 1032;

pub(crate) struct Member {
    entry: OwnedZipFileEntry,
    /// Or why the member is no npy file.
    header: Result<Header>,
    /// Where the member starts in the archive, if it is not compressed.
    plain_start: Option<u64>,
}

fn named(entry: &OwnedZipFileEntry) -> String {
    format!("member {:?}: ", entry.name().unwrap_or_default())
}

impl Member {
    /// The members and the names of their arrays, in the archive's order.
    pub(crate) fn list(file: &OpenFile, wait: Wait) -> Result<Vec<(String, Member)>> {
        let (path, mut reader) = (file.path(), BufReader::new(file.reader(wait)));
        let entries = directory::read(path, &mut file.reader(wait))?;
        gather(entries.into_iter().filter(|entry| !entry.is_dir()).map(|entry| {
            let entry = OwnedZipFileEntry::from(entry);
            let name = entry.name().map_err(|error| unreadable_archive(path, error))?;
            let name = name.strip_suffix(SUFFIX).unwrap_or(&name).into();
            let (is_plain, mut plain_start) = (is_plain(&entry), None);
            let opened =
                entry.as_ref().with_reader(&mut reader, Default::default()).map_err(io_error);
            let header = opened.and_then(|mut member| {
                plain_start = member.data_start().filter(|_| is_plain);
                Header::read(&mut member)
            });
            match header.map_err(|cause| read_error(path, &named(&entry), &cause)) {
                header @ (Ok(_) | Err(Error::BadFile(_))) => {
                    Ok((name, Member { entry, header, plain_start }))
                }
                Err(failure) => Err(failure),
            }
        }))
    }

    /// The dtype as the archive spells it, and the shape. What is no npy file is so many bytes.
    pub(crate) fn describe(&self) -> (&str, Vec<i64>) {
        let Ok(header) = &self.header else { return ("bytes", vec![self.entry.size() as i64]) };
        let is_raw = |dtype: &Dtype| header::is_raw(*dtype);
        let commented = self.dtype(header).ok().filter(is_raw).map(Dtype::name);
        (commented.unwrap_or(&header.descr), header.shape.clone())
    }

    fn dtype(&self, header: &Header) -> Result<Dtype> {
        let width = match header::elements(&header.descr)? {
            Elements::Known(dtype) => return Ok(dtype),
            Elements::Raw(width) => width,
        };
        let named = self.entry.comment().strip_prefix(DTYPE_COMMENT);
        let mut candidates =
            DTYPES.into_iter().filter(|&d| header::is_raw(d) && d.width() == width);
        candidates.find(|dtype| named == Some(dtype.name())).ok_or_else(|| {
            invalid!(
                "{:?} only says raw bytes: unzip it, and pass ~dtype to Npy.load",
                header.descr
            )
        })
    }

    /// The array, with an offset from the start of the member.
    pub(crate) fn stored(&self, path: &Path) -> Result<Stored> {
        let bad = |reason: Error| Error::bad_file(path, format!("{}{reason}", named(&self.entry)));
        let (size, held) = (self.entry.size(), self.entry.compressed_size());
        let limit = if is_plain(&self.entry) { 1 } else { MAX_EXPANSION };
        if size > held.saturating_mul(limit) {
            return Err(bad(invalid!(
                "it claims to expand from {held} to {size} bytes, above the limit of {limit} to 1"
            )));
        }
        let header = self.header.as_ref().map_err(Error::clone)?;
        self.dtype(header).and_then(|dtype| header.stored(dtype, size)).map_err(bad)
    }

    pub(crate) fn plain_start(&self) -> Option<u64> {
        self.plain_start
    }

    /// Reads the array into fresh memory, and checks the member's checksum.
    pub(crate) fn copy(&self, file: &OpenFile, loader: Loader) -> Result<Array> {
        let stored = self.stored(file.path())?;
        let mut block = InitialisedBlock::zeroed(stored.bytes())?;
        let mut reader = BufReader::new(file.reader(loader.wait));
        let opened =
            self.entry.as_ref().with_reader(&mut reader, Default::default()).map_err(io_error);
        let read = opened.and_then(|mut member| {
            io::copy(&mut member.by_ref().take(stored.offset), &mut io::sink())?;
            member.read_exact(block.bytes_mut())?;
            // The checksum is checked at the end.
            io::copy(&mut member, &mut io::sink())
        });
        read.map_err(|cause| read_error(file.path(), &named(&self.entry), &cause))?;
        let block = stored.in_host_order(block);
        packed(&loader.context, Array::new(stored.dtype, *stored.layout, block.into())?)
    }
}

fn is_plain(entry: &OwnedZipFileEntry) -> bool {
    entry.compression() == CompressionMethod::Stored
}
