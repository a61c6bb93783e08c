//! A GPU's blocks, which go back to its cache.
//!
//! A block may come back, and go out again, while kernels on it are pending: the next user's
//! kernels are behind them in the queue, and its copies wait for them in the ledger.

use nx_array_core::{Error, Result};
use nx_array_device::{ALIGNMENT, Device, Queue};
use nx_array_memory::Backing;
use nx_array_memory::cache::{Cache, Shelf, size_class};
use nx_array_memory::reaper::{self, Chore};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Bytes in the blocks of all GPUs that have not been dropped.
#[inline]
pub fn live_bytes() -> usize {
    LIVE_BYTES.load(Relaxed)
}

/// An allocation, by its address and its size.
type Idle = (u64, usize);

/// One GPU's idle blocks. All threads count as one user, since they share the GPU's caches.
pub(crate) struct Blocks {
    device: &'static dyn Device,
    idle: Cache<Idle>,
}

impl Blocks {
    pub(crate) fn new(device: &'static dyn Device) -> Blocks {
        Blocks { device, idle: Cache::new() }
    }

    /// An idle block of at least `len` bytes, or else a new one from `allocate`.
    pub(crate) fn take(
        &'static self,
        len: usize,
        allocate: impl FnOnce(usize) -> Result<u64>,
    ) -> Result<Block> {
        let size = size_class(len, ALIGNMENT).ok_or(Error::OutOfMemory)?;
        let idle = self.idle.take(Shelf { size, user: 0 });
        let address = idle.map_or_else(|| allocate(size), |(address, _)| Ok(address))?;
        LIVE_BYTES.fetch_add(size, Relaxed);
        Ok(Block { blocks: self, address, size })
    }

    fn put(&'static self, (address, size): Idle) {
        if self.idle.put(Shelf { size, user: 0 }, (address, size)) {
            reaper::repeat(self);
        }
    }

    /// # Safety
    /// The kernels that were pending when the blocks came back have ended.
    unsafe fn free(&self, blocks: Vec<Idle>) -> Result<()> {
        // SAFETY: the caller's promise, and nobody holds an idle block.
        blocks.into_iter().try_for_each(|(address, _)| unsafe { self.device.free(address) })
    }

    /// It waits for the pending kernels.
    pub(crate) fn free_all(&self) -> Result<()> {
        self.idle.free_all(|blocks| {
            self.device.finish(Queue::MAIN)?;
            // SAFETY: they have just ended.
            unsafe { self.free(blocks) }
        })
    }
}

/// Freeing makes the device drain its queue, so a busy one keeps its blocks.
impl Chore for Blocks {
    fn free_stale(&'static self) -> bool {
        self.idle.free_stale(|blocks| {
            if blocks.is_empty() {
                return;
            }
            let patience = Duration::from_millis(1);
            match self.device.fence().and_then(|fence| self.device.has_passed(fence, patience)) {
                // SAFETY: every kernel before the fence has ended.
                Ok(true) => _ = unsafe { self.free(blocks) },
                // A device that has failed takes nothing back.
                Err(Error::Lost(_) | Error::SetUp(_)) => {}
                _ => blocks.into_iter().for_each(|block| self.put(block)),
            }
        })
    }
}

/// Dropping it asks nothing of the device, so a finaliser may.
pub(crate) struct Block {
    blocks: &'static Blocks,
    pub address: u64,
    size: usize,
}

impl Drop for Block {
    fn drop(&mut self) {
        LIVE_BYTES.fetch_sub(self.size, Relaxed);
        self.blocks.put((self.address, self.size));
    }
}

impl Backing for Block {
    fn is_slow_to_drop(&self) -> bool {
        false
    }
}
