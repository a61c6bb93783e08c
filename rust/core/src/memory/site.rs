//! Where a memory's bytes are.

use crate::file_id::FileId;
use crate::ledger::Queue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Host,
    Cuda(u32),
    /// An opened file, by its [`FileId`].
    File(u64),
}

#[derive(Clone, Copy)]
pub struct Site {
    pub device: Device,
    /// The first byte, as the device addresses it.
    pub address: usize,
    /// Bytes are the same bytes when they have the same `space` and the same place in it. The
    /// host is one space, each GPU another, and each file, mapped or opened, a third kind.
    pub space: u64,
    pub start: u64,
    pub queue: Queue,
}

const FIRST_FILE_SPACE: u64 = 1 << 33;

impl Site {
    /// Memory of a device that this library allocated or mapped privately.
    #[inline]
    pub fn own(device: Device, address: usize) -> Site {
        let space = match device {
            Device::Cuda(index) => 1 + u64::from(index),
            _ => 0,
        };
        Site { device, address, space, start: address as u64, queue: Queue::at(address) }
    }

    /// Host memory that foreign code allocated.
    pub fn foreign(address: usize) -> Site {
        Site { queue: Queue::foreign(), ..Site::own(Device::Host, address) }
    }

    /// A whole file, mapped at `address`.
    pub fn mapped(file: &FileId, address: usize) -> Site {
        Site { device: Device::Host, address, ..Site::opened(file) }
    }

    /// A whole file, off the host.
    pub fn opened(file: &FileId) -> Site {
        let (device, space) = (Device::File(file.number()), FIRST_FILE_SPACE + file.number());
        Site { device, address: 0, space, start: 0, queue: file.queue() }
    }

    pub fn advanced(&self, bytes: usize) -> Site {
        Site { address: self.address + bytes, start: self.start + bytes as u64, ..*self }
    }

    #[inline]
    pub(super) fn is_in_file(&self) -> bool {
        self.space >= FIRST_FILE_SPACE
    }

    pub(super) fn is_foreign(&self) -> bool {
        self.queue.is_foreign()
    }
}
