//! Mapping a file on the host.

use super::OpenFile;
use memmap2::{MmapOptions, MmapRaw};
use nx_array_core::{Error, Result};
use nx_array_memory::host::LARGE;
use nx_array_memory::quota::{MAPPINGS, PRIVATE_BYTES, Share};
use nx_array_memory::{Backing, Buffer, FileId, Location, Memory, Site};
use std::io;

impl OpenFile {
    /// Some bytes of a writable file, mapped so that writes reach it.
    pub(crate) fn map_part(&self, offset: u64, len: usize) -> io::Result<MmapRaw> {
        MmapOptions::new().offset(offset).len(len).map_raw(&*self.file)
    }

    /// What a mapping holds, of which `private_bytes` are this process's own.
    fn mapping_shares(&self, private_bytes: usize) -> Result<[Share; 2]> {
        if MAPPINGS.is_spent() {
            return Err(Error::TooManyFiles(
                format!(
                    "{}: {} files are mapped, which is nearly all that vm.max_map_count allows",
                    self.path.display(),
                    MAPPINGS.limit()
                )
                .into(),
            ));
        }
        Ok([MAPPINGS.take(1), PRIVATE_BYTES.take(private_bytes)])
    }

    /// The whole file, on the host. Writes reach the file.
    pub fn map(self) -> Result<Buffer> {
        let _shares = self.mapping_shares(0)?;
        let mut options = MmapOptions::new();
        options.len(self.len as usize);
        let mapped = if self.writable {
            options.map_raw(&*self.file)
        } else {
            options.map_raw_read_only(&*self.file)
        };
        let map = mapped.map_err(|cause| self.error(&cause))?;
        let site = Site::mapped(&self.id, map.as_ptr() as usize);
        Ok(Mapping { map, _id: self.id, _shares }.into_buffer(site, self.writable))
    }

    /// The whole file, on the host. Writes stay in this process.
    pub(crate) fn map_private(self) -> Result<Buffer> {
        let _shares = self.mapping_shares(self.len as usize)?;
        let mut options = MmapOptions::new();
        options.len(self.len as usize).no_reserve_swap();
        // SAFETY: the mapping becomes raw at once, and no reference into it is ever made.
        let map = MmapRaw::from(
            unsafe { options.map_copy(&*self.file) }.map_err(|cause| self.error(&cause))?,
        );
        let site = Site::own(Location::Host, map.as_ptr() as usize);
        Ok(Mapping { map, _id: self.id, _shares }.into_buffer(site, true))
    }
}

struct Mapping {
    map: MmapRaw,
    _id: FileId,
    _shares: [Share; 2],
}

impl Mapping {
    fn into_buffer(self, site: Site, writable: bool) -> Buffer {
        // SAFETY: the site is the mapping's, which lasts until it is dropped.
        Buffer::whole(unsafe { Memory::backed(site, self.map.len(), Box::new(self)) }, writable)
    }
}

impl Backing for Mapping {
    fn is_slow_to_drop(&self) -> bool {
        self.map.len() >= LARGE
    }
}
