//! A GPU's idle memory, by size.
//!
//! A block may come back, and go out again, while kernels on it are pending: the next user's
//! kernels are behind them in the queue, and its copies wait for them in the ledger.

use nx_array_core::Result;
use nx_array_device::ALIGNMENT;
use nx_array_memory::Backing;
use nx_array_memory::process::Lock;
use std::collections::BTreeMap;

#[derive(Default)]
pub(crate) struct BlockCache(Lock<BTreeMap<usize, Vec<u64>>>);

/// Dropping it asks nothing of the device, so a finaliser may.
pub(crate) struct Block {
    cache: &'static BlockCache,
    pub address: u64,
    size: usize,
}

/// Sixteen sizes to each power of two: blocks are reused, and at most 6% is wasted.
fn size_class(len: usize) -> usize {
    len.max(1).next_multiple_of(((1 << len.max(1).ilog2()) / 16).max(ALIGNMENT))
}

impl BlockCache {
    /// An idle block of at least `len` bytes, or else a new one from `allocate`.
    pub(crate) fn take(
        &'static self,
        len: usize,
        allocate: impl FnOnce(usize) -> Result<u64>,
    ) -> Result<Block> {
        let size = size_class(len);
        let idle = self.0.lock().get_mut(&size).and_then(Vec::pop);
        Ok(Block { cache: self, address: idle.map_or_else(|| allocate(size), Ok)?, size })
    }

    /// The addresses of the idle blocks, which are now the caller's.
    pub(crate) fn drain(&self) -> impl Iterator<Item = u64> {
        std::mem::take(&mut *self.0.lock()).into_values().flatten()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.cache.0.lock().entry(self.size).or_default().push(self.address);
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
