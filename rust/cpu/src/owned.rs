//! A kernel's private elements, and sharing slices between threads.

use nx_array_core::Result;
use nx_array_core::element::Scalar;
use nx_array_core::panics::lock;
use nx_array_loops::Context;
use nx_array_memory::host::{Contents, DEFAULT_ALIGNMENT, HostBlock};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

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

/// Does `work` on each item. Each of `tasks` tasks takes the next one as it falls idle.
pub(crate) fn share<I: Iterator + Send>(
    context: &Context,
    tasks: usize,
    items: I,
    work: impl Fn(I::Item) -> Result<()> + Sync,
) -> Result<()> {
    let items = Mutex::new(items);
    let next = || lock(&items).next();
    context.run_tasks(tasks.max(1), &|_| std::iter::from_fn(next).try_for_each(&work))
}

/// Does `work` on chunks of the slice, in parallel, with the index of each one's first element.
pub(crate) fn each_chunk<T: Send>(
    context: &Context,
    elements: &mut [T],
    work: impl Fn(usize, &mut [T]) + Sync,
) -> Result<()> {
    let tasks = context.tasks_for(2 * size_of_val(elements));
    let len = elements.len().div_ceil(tasks).max(1);
    share(context, tasks, elements.chunks_mut(len).enumerate(), |(k, chunk)| {
        work(k * len, chunk);
        Ok(())
    })
}
