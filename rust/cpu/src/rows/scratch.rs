//! A task's private memory.

use super::state::Vector;
use nx_array_core::Result;
use nx_array_memory::host::{DEFAULT_ALIGNMENT, HostBlock};

/// Equal pieces of it.
pub(super) struct Scratch {
    /// Unless the pieces are empty.
    block: Option<HostBlock>,
    piece: usize,
}

/// Arrays that are a multiple of a page apart make loads wait for stores to other addresses.
fn skewed(bytes: usize) -> usize {
    bytes.next_multiple_of(DEFAULT_ALIGNMENT)
        + if bytes >= 4096 { 5 * DEFAULT_ALIGNMENT } else { 0 }
}

impl Scratch {
    #[inline(always)]
    pub(super) fn new(count: usize, bytes: usize) -> Result<Scratch> {
        let piece = skewed(bytes);
        let block = || HostBlock::scratch(count * piece);
        Ok(Scratch { block: (count * piece > 0).then(block).transpose()?, piece })
    }

    #[inline(always)]
    pub(super) fn piece(&self, k: usize) -> *mut u8 {
        assert!((k + 1) * self.piece <= self.block.as_ref().map_or(0, HostBlock::size));
        let start = self.block.as_ref().map_or(std::ptr::null_mut(), HostBlock::as_ptr);
        start.wrapping_add(k * self.piece)
    }
}

/// Room for a state: how many fields it has, and the width of the widest.
#[derive(Clone, Copy)]
pub(super) struct Room(pub usize, pub usize);

impl Room {
    #[inline(always)]
    pub(super) fn for_any(states: &[&[usize]]) -> Room {
        let mut room = Room(0, 0);
        for widths in states {
            room = Room(room.0.max(widths.len()), widths.iter().copied().fold(room.1, usize::max));
        }
        room
    }
}

pub(super) struct Vectors {
    scratch: Scratch,
    field_bytes: usize,
}

impl Vectors {
    /// So many vectors, each of `len` states.
    #[inline(always)]
    pub(super) fn new(count: usize, len: usize, Room(fields, width): Room) -> Result<Vectors> {
        let field_bytes = skewed(len * width);
        Ok(Vectors { scratch: Scratch::new(count, fields * field_bytes)?, field_bytes })
    }

    pub(super) fn get(&self, k: usize) -> Vector {
        Vector { start: self.scratch.piece(k), field_bytes: self.field_bytes }
    }

    /// # Safety
    /// Both are vectors of this size, and no other thread writes either.
    pub(super) unsafe fn copy(&self, to: Vector, from: Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.start.copy_from(from.start, self.scratch.piece) };
    }
}
