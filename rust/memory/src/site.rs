//! Where a memory's bytes are.

use crate::file_id::FileId;
use crate::ledger::{Account, LEDGER, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Host,
    /// A GPU, by the number under which the ledger knows it.
    Gpu(u32),
    /// An opened file, by its [`FileId`].
    File(u64),
}

impl Location {
    #[inline]
    pub fn gpu(self) -> Option<u32> {
        if let Location::Gpu(number) = self { Some(number) } else { None }
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match *self {
            Location::Host => "the host",
            Location::Gpu(number) => LEDGER.timeline(number).name(),
            Location::File(_) => "a file",
        })
    }
}

#[derive(Clone, Copy)]
pub struct Site {
    pub location: Location,
    /// The first byte, as its device addresses it.
    pub address: usize,
    /// Bytes are the same bytes when they have the same `space` and the same `start` in it. The
    /// host is one space, and so is each GPU, and each file, whether mapped or opened.
    pub(crate) space: u64,
    pub(crate) start: u64,
    pub(crate) account: Account,
}

const FIRST_FILE_SPACE: u64 = 1 << 33;

impl Site {
    /// Memory that this library allocated, or mapped privately.
    #[inline]
    pub fn own(location: Location, address: usize) -> Site {
        let space = location.gpu().map_or(0, |number| 1 + u64::from(number));
        Site { location, address, space, start: address as u64, account: Account::at(address) }
    }

    /// Memory that foreign code allocated.
    pub fn foreign(location: Location, address: usize) -> Site {
        Site { account: Account::foreign(), ..Site::own(location, address) }
    }

    /// A whole file, mapped at `address`.
    pub fn mapped(file: &FileId, address: usize) -> Site {
        Site { location: Location::Host, address, ..Site::opened(file) }
    }

    /// A whole file, off the host.
    pub fn opened(file: &FileId) -> Site {
        let (location, space) = (Location::File(file.number()), FIRST_FILE_SPACE + file.number());
        Site { location, address: 0, space, start: 0, account: file.account() }
    }

    pub fn advanced(&self, bytes: usize) -> Site {
        Site { address: self.address + bytes, start: self.start + bytes as u64, ..*self }
    }

    /// The first `len` bytes, as the ledger records them.
    #[inline]
    pub fn span(&self, len: usize, written: bool) -> Span {
        let (account, gpu, start) = (self.account, self.location.gpu(), self.start);
        Span { account, gpu, start, end: start + len as u64, written }
    }

    #[inline]
    pub(crate) fn is_in_file(&self) -> bool {
        self.space >= FIRST_FILE_SPACE
    }
}
