//! Aligned blocks of host memory.

pub use crate::allocation::DEFAULT_ALIGNMENT;
pub use crate::idle_blocks::{free_idle_blocks, stop_caching};

use crate::allocation::Allocation;
use crate::cache::Shelf;
use crate::idle_blocks::{self, LEAST_SHARED, is_scarce, scratch_shelf_for, shelf_for};
use crate::reaper;
use nx_array_core::{Error, Result, require};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// From this size on, getting or returning a block is too slow for OCaml's domain lock.
pub const LARGE: usize = 1 << 20;
const MAX_ALIGNMENT: i64 = 1 << 30;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Bytes that are [`Counted`].
#[inline]
pub fn live_bytes() -> usize {
    LIVE_BYTES.load(Relaxed)
}

/// Bytes of the host's that a collection could give back. They pace collections until this drops.
pub struct Counted(usize);

impl Counted {
    #[inline]
    pub fn new(bytes: usize) -> Counted {
        LIVE_BYTES.fetch_add(bytes, Relaxed);
        Counted(bytes)
    }
}

impl Drop for Counted {
    #[inline]
    fn drop(&mut self) {
        LIVE_BYTES.fetch_sub(self.0, Relaxed);
    }
}

pub fn check_alignment(alignment: i64) -> Result<usize> {
    require!(
        (1..=MAX_ALIGNMENT).contains(&alignment) && alignment.count_ones() == 1,
        "alignment {alignment} is not a power of two from 1 to 2^30"
    );
    Ok(alignment as usize)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    Unspecified,
    Zeros,
}

/// Its bytes may be uninitialised, so it lends no slice.
pub struct HostBlock {
    allocation: ManuallyDrop<Allocation>,
    len: usize,
    /// Small scratch is not counted. It is soon gone, and threads would contend for the count.
    counted: Option<Counted>,
    /// Where it goes when it is dropped, if it is cached.
    shelf: Option<Shelf>,
}

impl HostBlock {
    #[inline]
    fn over(allocation: Allocation, len: usize, shelf: Option<Shelf>) -> HostBlock {
        HostBlock { allocation: ManuallyDrop::new(allocation), len, counted: None, shelf }
    }

    #[inline(always)]
    fn counted(mut self) -> HostBlock {
        self.counted = Some(Counted::new(self.len));
        self
    }

    /// An idle block, if one fits. This is quick at any size.
    #[inline(always)]
    pub fn reused(len: usize, alignment: usize, contents: Contents) -> Option<HostBlock> {
        // The system gives many zeros for nothing until they are touched.
        let wants_zeros = contents == Contents::Zeros;
        let shelf = shelf_for(len, alignment).filter(|_| !wants_zeros || len < LARGE)?;
        let block = HostBlock::over(idle_blocks::take(shelf)?, len, Some(shelf)).counted();
        if wants_zeros {
            // SAFETY: the block has `len` bytes, and nobody else has it.
            unsafe { block.as_ptr().write_bytes(0, len) };
        }
        Some(block)
    }

    /// `alignment` is a power of two.
    #[inline]
    pub fn new(len: usize, alignment: usize, contents: Contents) -> Result<HostBlock> {
        match HostBlock::reused(len, alignment, contents) {
            Some(block) => Ok(block),
            None => HostBlock::allocated((len, shelf_for(len, alignment)), alignment, contents)
                .map(HostBlock::counted),
        }
    }

    /// One with unspecified contents, which this thread will soon drop.
    #[inline]
    pub fn scratch(len: usize) -> Result<HostBlock> {
        let Some(shelf) = scratch_shelf_for(len) else {
            return HostBlock::new(len, DEFAULT_ALIGNMENT, Contents::Unspecified);
        };
        match idle_blocks::take(shelf) {
            Some(idle) => Ok(HostBlock::over(idle, len, Some(shelf))),
            None => {
                HostBlock::allocated((len, Some(shelf)), DEFAULT_ALIGNMENT, Contents::Unspecified)
            }
        }
    }

    #[cold]
    fn allocated(
        (len, shelf): (usize, Option<Shelf>),
        alignment: usize,
        contents: Contents,
    ) -> Result<HostBlock> {
        if len >= LEAST_SHARED {
            let surplus = idle_blocks::take_surplus();
            // Whoever asks for a small block may hold OCaml's domain lock.
            if len < LARGE && !surplus.is_empty() {
                reaper::defer(Box::new(surplus));
            }
        }
        let (size, alignment) = shelf.map_or((len, alignment), |it| (it.size, DEFAULT_ALIGNMENT));
        let allocate = || Allocation::new(size, alignment, contents == Contents::Zeros);
        let allocation = allocate().or_else(|| {
            stop_caching();
            allocate()
        });
        Ok(HostBlock::over(allocation.ok_or(Error::OutOfMemory)?, len, shelf))
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.allocation.start
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }
}

/// It is quick at any size, so a finaliser may do it.
impl Drop for HostBlock {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let allocation = unsafe { ManuallyDrop::take(&mut self.allocation) };
        match self.shelf.filter(|_| !is_scarce()) {
            Some(shelf) => idle_blocks::put(shelf, allocation),
            None if self.size() >= LARGE => reaper::defer(Box::new(allocation)),
            None => {}
        }
    }
}

/// A block whose bytes all have a value, and so can be a slice.
pub struct InitialisedBlock(HostBlock);

impl InitialisedBlock {
    pub fn zeroed(len: usize) -> Result<InitialisedBlock> {
        HostBlock::new(len, DEFAULT_ALIGNMENT, Contents::Zeros).map(InitialisedBlock)
    }

    /// # Safety
    /// Every byte of `block` has been written.
    pub unsafe fn assume(block: HostBlock) -> InitialisedBlock {
        InitialisedBlock(block)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are initialised, and only this value reaches them.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_ptr(), self.0.size()) }
    }

    pub fn into_block(self) -> HostBlock {
        self.0
    }
}
