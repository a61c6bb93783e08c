//! Sharing work between threads.

use nx_array_core::Result;
use nx_array_core::panics::lock;
use nx_array_loops::Context;
use std::ops::Range;
use std::sync::Mutex;

/// Part k of `0..len`, when that is cut into so many parts as evenly as can be.
#[inline]
pub(crate) fn even_part(len: i64, k: usize, parts: usize) -> Range<i64> {
    let (each, spare) = (len / parts as i64, len % parts as i64);
    let edge = |k: usize| k as i64 * each + spare.min(k as i64);
    edge(k)..edge(k + 1)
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
