//! One fixed block of any device, handed out front to back.

use crate::buffer::Buffer;
use crate::family::Family;
use crate::memory::Pin;
use nx_array_core::Result;
use nx_array_core::bump::{Bump, Full};
use std::sync::Arc;

/// Each part that it hands out is a memory of its own, which dies with the arena.
pub struct Arena {
    block: Pin,
    bump: Bump,
    family: Arc<Family>,
}

impl Arena {
    /// Takes over a fresh allocation.
    pub fn new(block: Buffer) -> Result<Arena> {
        let pin = block.claim()?.pin();
        // Kill the block now: only pins keep it, so its bytes go back with the last of them.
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
