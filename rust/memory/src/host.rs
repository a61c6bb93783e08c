//! Aligned blocks of host memory.

use crate::allocation::Allocation;
use crate::cache::{Cache, Shelf, size_class};
use crate::process::{Lock, holds_a_lock};
use crate::reaper::{self, Chore};
use crate::small_blocks;
use nx_array_core::{Error, Result, require};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub const DEFAULT_ALIGNMENT: usize = 64;
/// From this size on, getting or returning a block is too slow for OCaml's domain lock.
pub const LARGE: usize = 1 << 20;
const MAX_ALIGNMENT: i64 = 1 << 30;
/// Smaller blocks stay with the thread that frees them, which needs no lock.
const LEAST_SHARED: usize = 32 << 10;
/// So do a task's scratch blocks, up to this size. All the threads ask for theirs at once.
const MOST_OWN_SCRATCH: usize = 256 << 10;
/// The user of a shelf of [`small_blocks`].
const UNSHARED: usize = 0;
/// Before a new block is allocated, the idle ones beyond this many bytes are freed.
const IDLE_WHILE_GROWING: usize = 128 << 20;
const SCARCITY: Duration = Duration::from_secs(10);

static IDLE: Cache<Allocation> = Cache::new();
static SCARCE_UNTIL: Lock<Option<Instant>> = Lock::new(None);
/// Whether `SCARCE_UNTIL` is set, which saves taking its lock.
static MAY_BE_SCARCE: AtomicBool = AtomicBool::new(false);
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

/// Where this thread caches such a block, or `None` if such a block is not cached.
#[inline]
fn shelf_for(len: usize, alignment: usize) -> Option<Shelf> {
    thread_local!(static THIS_THREAD: u8 = const { 0 });
    let user = || THIS_THREAD.with(|it| std::ptr::from_ref(it).addr());
    match len {
        _ if alignment > DEFAULT_ALIGNMENT => None,
        ..LEAST_SHARED => Some(Shelf { size: small_blocks::size_for(len), user: UNSHARED }),
        _ => Some(Shelf { size: size_class(len, DEFAULT_ALIGNMENT)?, user: user() }),
    }
}

pub fn free_idle_blocks() {
    small_blocks::free_all();
    IDLE.free_all(drop);
}

/// Frees every idle block, since memory has run out. It may run out next for OCaml's heap or for
/// another library, which cannot ask for these blocks, so none is cached for a while.
pub fn stop_caching() {
    *SCARCE_UNTIL.lock() = Some(Instant::now() + SCARCITY);
    MAY_BE_SCARCE.store(true, Relaxed);
    free_idle_blocks();
}

/// [`stop_caching`], from inside an allocator. It does nothing if that might deadlock.
#[cold]
pub(crate) fn stop_caching_if_unlocked() {
    if !holds_a_lock() {
        stop_caching();
    }
}

#[inline]
fn is_scarce() -> bool {
    MAY_BE_SCARCE.load(Relaxed) && {
        let mut until = SCARCE_UNTIL.lock();
        until.take_if(|until| *until < Instant::now());
        MAY_BE_SCARCE.store(until.is_some(), Relaxed);
        until.is_some()
    }
}

impl Chore for Cache<Allocation> {
    fn free_stale(&'static self) -> bool {
        Cache::free_stale(self, drop)
    }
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
        let idle =
            if shelf.user == UNSHARED { small_blocks::take(shelf.size) } else { IDLE.take(shelf) };
        let block = HostBlock::over(idle?, len, Some(shelf)).counted();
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
        let size = match len {
            ..LEAST_SHARED => small_blocks::size_for(len),
            LEAST_SHARED..=MOST_OWN_SCRATCH => len.next_multiple_of(LEAST_SHARED),
            _ => return HostBlock::new(len, DEFAULT_ALIGNMENT, Contents::Unspecified),
        };
        let shelf = Some(Shelf { size, user: UNSHARED });
        match small_blocks::take(size) {
            Some(idle) => Ok(HostBlock::over(idle, len, shelf)),
            None => HostBlock::allocated((len, shelf), DEFAULT_ALIGNMENT, Contents::Unspecified),
        }
    }

    #[cold]
    fn allocated(
        (len, shelf): (usize, Option<Shelf>),
        alignment: usize,
        contents: Contents,
    ) -> Result<HostBlock> {
        if len >= LEAST_SHARED {
            let surplus = IDLE.take_beyond(IDLE_WHILE_GROWING);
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
            Some(shelf) if shelf.user == UNSHARED => small_blocks::put(shelf.size, allocation),
            Some(shelf) => {
                let needs_watching = IDLE.put(shelf, allocation);
                if needs_watching {
                    reaper::repeat(&IDLE);
                }
            }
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
