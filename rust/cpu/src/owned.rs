//! A kernel's private elements.

use nx_array_core::Result;
use nx_array_core::element::Scalar;
use nx_array_memory::host::{Contents, DEFAULT_ALIGNMENT, HostBlock};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// A slice in a block of the library's cache, which spares a large one its page faults.
pub(crate) struct Owned<T>(HostBlock, PhantomData<T>);

impl<T: Scalar> Owned<T> {
    pub(crate) fn zeros(len: usize) -> Result<Owned<T>> {
        let block = HostBlock::new(len * size_of::<T>(), DEFAULT_ALIGNMENT, Contents::Unspecified)?;
        // SAFETY: the block has that many bytes.
        unsafe { block.as_ptr().write_bytes(0, block.size()) };
        Ok(Owned(block, PhantomData))
    }
}

impl<T: Scalar> Deref for Owned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the bytes are aligned, initialised and this value's alone, and any are a `T`.
        unsafe {
            std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.size() / size_of::<T>())
        }
    }
}

impl<T: Scalar> DerefMut for Owned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let len = self.len();
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_ptr().cast(), len) }
    }
}
