//! Reading a zip archive's directory, and finding damage to it, which no checksum covers.
//!
//! The crate `zip` can build the table of members itself, but aborts if that does not fit in
//! memory. It has a stricter check too, but that also refuses sound archives, such as one in which
//! Python has replaced a member.

use super::reading::{read_error, unreadable_archive};
use nx_array_core::fallible::try_collect;
use nx_array_core::{Error, Result};
use nx_array_memory::headroom::{gather, probe};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use zip::read::{Config, ZipFileEntry};
use zip::unstable::read::ZipIterable;

type Entry = ZipFileEntry<'static>;

/// The fixed part of a record: its size, and where the length of the name that follows it is.
struct Record {
    bytes: usize,
    name_length_at: usize,
}

const DIRECTORY_ENTRY: Record = Record { bytes: 46, name_length_at: 28 };
const MEMBER_HEADER: Record = Record { bytes: 30, name_length_at: 26 };
const ENTRY_SIGNATURE: [u8; 4] = *b"PK\x01\x02";

fn read_at(file: &mut (impl Read + Seek), start: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

impl Record {
    /// The name, and where the record ends.
    fn read(&self, file: &mut (impl Read + Seek), start: u64) -> io::Result<(Vec<u8>, u64)> {
        let fixed = read_at(file, start, self.bytes)?;
        // The name's length, the extra field's and, in a directory entry, the comment's.
        let lengths = fixed[self.name_length_at..].as_chunks().0.iter().take(3);
        let lengths: Vec<usize> = lengths.map(|&pair| u16::from_le_bytes(pair).into()).collect();
        let name = read_at(file, start + self.bytes as u64, lengths[0])?;
        Ok((name, start + (self.bytes + lengths.iter().sum::<usize>()) as u64))
    }
}

/// The most bytes that the zip64 end record may have, by any locator near the end of the file.
fn longest_end_record(file: &mut (impl Read + Seek)) -> io::Result<u64> {
    // The locator, the plain end record, and the longest comment.
    const TAIL: u64 = 20 + 22 + 0xFFFF;
    let len = file.seek(SeekFrom::End(0))?;
    let start = len.saturating_sub(TAIL);
    let tail = read_at(file, start, (len - start) as usize)?;
    let locators = (start..).zip(tail.windows(16)).filter(|(_, it)| it.starts_with(b"PK\x06\x07"));
    let claimed_start = |it: &[u8]| u64::from_le_bytes(it[8..].try_into().expect("eight bytes"));
    Ok(locators.map(|(end, it)| end.saturating_sub(claimed_start(it))).max().unwrap_or(0))
}

/// The entries, in the archive's order.
pub(super) fn read(path: &Path, file: &mut (impl Read + Seek)) -> Result<Vec<Entry>> {
    let unreadable = |error| unreadable_archive(path, error);
    let damaged = |cause| read_error(path, "the directory is damaged: ", &cause);
    // `zip` reads that record whole, and aborts if it does not fit.
    probe(longest_end_record(file).map_err(damaged)?.max(1) as usize)?;
    let mut archive =
        ZipIterable::try_new(BufReader::new(&mut *file), Config::default()).map_err(unreadable)?;
    let listed = archive.files().map_err(unreadable)?;
    let start = listed.reader_mut().stream_position().map_err(damaged)?;
    // The count is the file's own claim, so no room is reserved by it.
    let entries = gather(std::iter::from_fn(|| Some(listed.next()?.map_err(unreadable))))?;

    let mut names = try_collect(entries.iter().map(Entry::name_raw))?;
    names.sort_unstable();
    if names.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(Error::bad_file(path, "two members have one name"));
    }
    // Members that share their bytes could expand without limit.
    let mut spans = gather(entries.iter().filter(|it| it.compressed_size() > 0).map(|entry| {
        let (_, first) = MEMBER_HEADER.read(file, entry.header_start()).map_err(damaged)?;
        Ok((first, first.saturating_add(entry.compressed_size())))
    }))?;
    spans.sort_unstable();
    let ends_late = spans.last().is_some_and(|last| last.1 > start);
    if ends_late || spans.windows(2).any(|pair| pair[0].1 > pair[1].0) {
        return Err(Error::bad_file(path, "members overlap, or claim more than the archive holds"));
    }
    check_names_and_count(file, start, &entries).map_err(damaged)?;
    Ok(entries)
}

/// Checks that each member repeats the name in its entry, and that no entry follows those that were
/// counted.
fn check_names_and_count(
    file: &mut (impl Read + Seek),
    directory_start: u64,
    entries: &[Entry],
) -> io::Result<()> {
    let mut end = directory_start;
    for entry in entries {
        let (listed, entry_end) = DIRECTORY_ENTRY.read(file, entry.central_header_start())?;
        let (own, _) = MEMBER_HEADER.read(file, entry.header_start())?;
        if listed != own {
            let (listed, own) = (listed.escape_ascii(), own.escape_ascii());
            return Err(io::Error::other(format!("it has \"{listed}\" for the member \"{own}\"")));
        }
        end = entry_end;
    }
    if read_at(file, end, ENTRY_SIGNATURE.len())? == ENTRY_SIGNATURE {
        let count = entries.len();
        return Err(io::Error::other(format!("it has more entries than the {count} it counts")));
    }
    Ok(())
}
