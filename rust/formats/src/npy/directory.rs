//! Finding damage to a zip archive's directory, which no checksum covers.
//!
//! The crate `zip` has a stricter check, but that also refuses sound archives, such as one in which
//! Python has replaced a member.

use std::io::{self, Read, Seek, SeekFrom};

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

/// Checks that each member repeats the name in its entry, and that no entry follows those that were
/// counted. `starts` has the offsets of each entry and of its member.
pub(super) fn check_directory(
    file: &mut (impl Read + Seek),
    directory_start: u64,
    starts: &[(u64, u64)],
) -> io::Result<()> {
    let mut end = directory_start;
    for &(entry, member) in starts {
        let (listed, entry_end) = DIRECTORY_ENTRY.read(file, entry)?;
        let (own, _) = MEMBER_HEADER.read(file, member)?;
        if listed != own {
            let (listed, own) = (listed.escape_ascii(), own.escape_ascii());
            return Err(io::Error::other(format!("it has \"{listed}\" for the member \"{own}\"")));
        }
        end = end.max(entry_end);
    }
    if read_at(file, end, ENTRY_SIGNATURE.len())? == ENTRY_SIGNATURE {
        return Err(io::Error::other(format!(
            "it has more entries than the {} it counts",
            starts.len()
        )));
    }
    Ok(())
}
