//! Scratch memory for kernels.

use allocator_api2::alloc::{AllocError, Allocator, Global, Layout};
use nx_array_core::bump::{BLOCK_ALIGNMENT, Bump};
use std::ptr::NonNull;

/// One fixed block of host memory. `&Arena` is an [`Allocator`] that takes constant time at any
/// alignment, and that threads may share. Room comes back only with [`Arena::reset`].
///
/// ```
/// use nx_array::Arena;
/// use nx_array::allocator_api2::vec::Vec;
///
/// let mut arena = Arena::new(1024).unwrap();
/// let mut sums: Vec<f64, _> = Vec::with_capacity_in(100, &arena);
/// sums.resize(100, 0.0);
/// assert_eq!(arena.available(), 224);
/// assert!(Vec::<f64, _>::new_in(&arena).try_reserve_exact(29).is_err());
/// drop(sums);
/// arena.reset();
/// assert_eq!(arena.available(), 1024);
/// ```
///
/// An allocation cannot outlive its arena:
///
/// ```compile_fail,E0597
/// let escaped = {
///     let arena = nx_array::Arena::new(64).unwrap();
///     nx_array::allocator_api2::boxed::Box::new_in(1, &arena)
/// };
/// ```
pub struct Arena {
    block: NonNull<u8>,
    layout: Layout,
    bump: Bump,
}

// SAFETY: it owns its block, and `Bump` gives each byte to one caller only.
unsafe impl Send for Arena {}
// SAFETY: as above.
unsafe impl Sync for Arena {}

impl Arena {
    /// An arena of so many bytes, if the system has them.
    pub fn new(bytes: usize) -> Result<Arena, AllocError> {
        let layout = Layout::from_size_align(bytes, BLOCK_ALIGNMENT).map_err(|_| AllocError)?;
        let block = Global.allocate(layout)?.cast::<u8>();
        Ok(Arena { block, layout, bump: Bump::new(block.addr().get(), bytes) })
    }

    /// The bytes that are left.
    pub fn available(&self) -> usize {
        self.bump.available()
    }

    /// Makes the whole block available again.
    pub fn reset(&mut self) {
        self.bump = Bump::new(self.block.addr().get(), self.layout.size());
    }
}

// SAFETY: allocations are disjoint parts of the block, which neither moves nor is reused while the
// arena is borrowed.
unsafe impl Allocator for &Arena {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let first = self.bump.take(layout.size(), layout.align()).map_err(|_| AllocError)?;
        // SAFETY: `take` stays inside the block.
        Ok(NonNull::slice_from_raw_parts(unsafe { self.block.add(first) }, layout.size()))
    }

    unsafe fn deallocate(&self, _: NonNull<u8>, _: Layout) {}
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: `new` allocated the block with this layout.
        unsafe { Global.deallocate(self.block, self.layout) }
    }
}
