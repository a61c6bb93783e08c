//! One fixed block, handed out front to back.

use crate::family::Family;
use crate::memory::Pin;
use crate::{Buffer, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Blocks start on a page, so that what fits does not depend on where the block landed.
pub const BLOCK_ALIGNMENT: usize = 4096;

/// Too little room. `wanted` counts the padding when that is what does not fit.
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

/// Memories of their own over one block of any device. They die with the arena.
pub struct Arena {
    block: Pin,
    bump: Bump,
    family: Arc<Family>,
}

impl Arena {
    /// Takes over a fresh allocation.
    pub fn new(block: Buffer) -> Result<Arena> {
        let pin = block.claim()?.pin();
        // Dead from the start, so that the bytes go back as soon as the last part lets go.
        block.memory().kill("it became an arena");
        let bump = Bump::new(block.address(), block.size());
        Ok(Arena { block: pin, bump, family: Family::new("its arena has ended") })
    }

    pub fn available(&self) -> usize {
        self.bump.available()
    }

    pub fn take(&self, len: usize, alignment: usize) -> Result<Buffer, Full> {
        let first = if len == 0 { 0 } else { self.bump.take(len, alignment)? };
        Ok(Buffer::whole(self.block.part(first, len, Some(&self.family)), true))
    }

    pub fn end(&self) {
        self.family.end();
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.end();
    }
}
