//! A GPU's blocks, which go back to its cache.
//!
//! A block may come back, and go out again, while kernels on it are pending: the next user's
//! kernels are behind them in the queue, and its copies wait for them in the ledger.

use nx_array_core::{Error, Result};
use nx_array_device::ALIGNMENT;
use nx_array_memory::Backing;
use nx_array_memory::cache::{Cache, size_class};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Bytes in the blocks of all GPUs that have not been dropped.
#[inline]
pub fn live_bytes() -> usize {
    LIVE_BYTES.load(Relaxed)
}

/// Dropping it asks nothing of the device, so a finaliser may.
pub(crate) struct Block {
    cache: &'static Cache<u64>,
    pub address: u64,
    size: usize,
}

impl Block {
    /// An idle block of at least `len` bytes, or else a new one from `allocate`.
    pub(crate) fn new(
        cache: &'static Cache<u64>,
        len: usize,
        allocate: impl FnOnce(usize) -> Result<u64>,
    ) -> Result<Block> {
        let size = size_class(len, ALIGNMENT).ok_or(Error::OutOfMemory)?;
        let address = cache.take(size).map_or_else(|| allocate(size), Ok)?;
        LIVE_BYTES.fetch_add(size, Relaxed);
        Ok(Block { cache, address, size })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        LIVE_BYTES.fetch_sub(self.size, Relaxed);
        self.cache.put(self.size, self.address);
    }
}

impl Backing for Block {
    fn is_slow_to_drop(&self) -> bool {
        false
    }
}
