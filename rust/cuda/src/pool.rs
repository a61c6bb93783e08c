//! GPU memory, pooled by size.
//!
//! A block may go back to the pool, and out again, while kernels on it are pending: the next user's
//! kernels are behind them in the stream, and its copies wait for them in the timeline.

use crate::Gpu;
use crate::timeline::Touch;
use nx_array_core::host::Contents;
use nx_array_core::memory::{Backing, Site};
use nx_array_core::{Buffer, Memory, Result};
use std::collections::BTreeMap;

/// What the driver aligns every allocation to.
const DRIVER_ALIGNMENT: usize = 256;

/// The addresses of idle blocks, by size.
pub(crate) type Idle = BTreeMap<usize, Vec<u64>>;

/// Dropping it calls no driver function, so a finaliser may.
pub(crate) struct Block {
    gpu: &'static Gpu,
    pub address: u64,
    size: usize,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.gpu.pool.lock().entry(self.size).or_default().push(self.address);
    }
}

impl Backing for Block {
    fn is_slow_to_drop(&self) -> bool {
        false
    }

    fn weight(&self) -> usize {
        self.size
    }
}

/// Sixteen sizes to each power of two: blocks are reused, and at most 6% is wasted.
fn size_class(len: usize) -> usize {
    len.max(1).next_multiple_of(((1 << len.max(1).ilog2()) / 16).max(DRIVER_ALIGNMENT))
}

impl Gpu {
    pub(crate) fn block(&'static self, len: usize) -> Result<Block> {
        let size = size_class(len);
        let idle = self.pool.lock().get_mut(&size).and_then(Vec::pop);
        let mut address = idle.unwrap_or(0);
        if idle.is_none() {
            // SAFETY: it writes one address.
            self.call(|driver| unsafe { (driver.cuMemAlloc_v2)(&mut address, size) })?;
        }
        Ok(Block { gpu: self, address, size })
    }

    pub(crate) fn empty_pool(&self) -> Result<()> {
        let idle = std::mem::take(&mut *self.pool.lock());
        let check = |status| self.driver.check(status);
        // SAFETY: nobody holds these blocks, and the kernels that did have ended by then.
        unsafe {
            check(self.status(|driver| (driver.cuStreamSynchronize)(0)))?;
            let free = |address| check(self.status(|driver| (driver.cuMemFree_v2)(address)));
            idle.into_values().flatten().try_for_each(free)
        }
    }

    pub fn clear(&self, address: u64, len: usize) -> Result<()> {
        let touch = Touch { start: address, end: address + len as u64, written: true };
        self.in_order([touch], || {
            // SAFETY: the callers' ranges are inside their blocks.
            self.call(|driver| unsafe { (driver.cuMemsetD8Async)(address, 0, len, 0) })
        })
    }

    pub fn allocate(
        &'static self,
        len: usize,
        alignment: usize,
        contents: Contents,
    ) -> Result<Buffer> {
        let block = self.block(len + alignment.saturating_sub(DRIVER_ALIGNMENT))?;
        let address = block.address.next_multiple_of(alignment as u64);
        if contents == Contents::Zeros && len > 0 {
            self.clear(address, len)?;
        }
        let site = Site::own(self.device(), address as usize);
        // SAFETY: the block holds `len` bytes from the aligned address.
        Ok(Buffer::whole(unsafe { Memory::backed(site, len, Box::new(block)) }, true))
    }
}
