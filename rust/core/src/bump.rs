//! Handing out one block of addresses, front to back.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Blocks start on a page, so that what fits does not depend on where the block landed.
pub const BLOCK_ALIGNMENT: usize = 4096;

/// Too little room. `wanted` includes the alignment padding only if the bytes would fit without it.
#[derive(Debug, PartialEq)]
pub struct Full {
    pub wanted: usize,
    pub available: usize,
}

/// The arithmetic of an arena, which touches no byte.
pub struct Bump {
    address: usize,
    len: usize,
    used: AtomicUsize,
}

impl Bump {
    pub fn new(address: usize, len: usize) -> Bump {
        Bump { address, len, used: AtomicUsize::new(0) }
    }

    pub fn available(&self) -> usize {
        self.len - self.used.load(Relaxed)
    }

    /// The offset of `len` bytes whose address is a multiple of `alignment`, a power of two.
    pub fn take(&self, len: usize, alignment: usize) -> Result<usize, Full> {
        let padding = |used: usize| (self.address + used).wrapping_neg() & (alignment - 1);
        let end = |used: usize| (used + padding(used)).checked_add(len).filter(|&e| e <= self.len);
        match self.used.fetch_update(Relaxed, Relaxed, end) {
            Ok(used) => Ok(used + padding(used)),
            Err(used) => {
                let available = self.len - used;
                let wanted = if len > available { len } else { len + padding(used) };
                Err(Full { wanted, available })
            }
        }
    }
}
