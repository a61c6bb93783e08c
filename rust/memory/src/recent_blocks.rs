//! The last few middle-sized blocks that a thread has freed, ahead of the shared cache.
//!
//! After a minor collection every domain frees its temporaries at the same moment. Waiting for the
//! shared cache's lock would take longer than computing such an array does.

use crate::allocation::Allocation;
use crate::cache::Shelf;
use std::cell::RefCell;
use std::collections::VecDeque;

/// For each thread.
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Recent {
    /// The warmest is the last.
    blocks: VecDeque<(Shelf, Allocation)>,
    bytes: usize,
}

thread_local! {
    static RECENT: RefCell<Recent> =
        const { RefCell::new(Recent { blocks: VecDeque::new(), bytes: 0 }) };
}

/// It does nothing in a thread that is ending, or inside an allocation of its own.
#[inline(always)]
fn with_recent<T>(visit: impl FnOnce(&mut Recent) -> Option<T>) -> Option<T> {
    RECENT.try_with(|recent| visit(&mut *recent.try_borrow_mut().ok()?)).ok()?
}

#[inline]
pub(crate) fn take(size: usize) -> Option<Allocation> {
    with_recent(|Recent { blocks, bytes }| {
        let (_, block) = blocks.remove(blocks.iter().rposition(|it| it.0.size == size)?)?;
        *bytes -= size;
        Some(block)
    })
}

/// `pass_on` is given this block if it cannot be kept, and any older ones that make room for it.
#[inline]
pub(crate) fn put(shelf: Shelf, block: Allocation, pass_on: impl Fn(Shelf, Allocation)) {
    let mut block = Some(block);
    with_recent(|Recent { blocks, bytes }| {
        (shelf.size <= MOST_BYTES / 4 && blocks.try_reserve(1).is_ok()).then_some(())?;
        blocks.push_back((shelf, block.take()?));
        *bytes += shelf.size;
        while *bytes > MOST_BYTES {
            let (shelf, oldest) = blocks.pop_front()?;
            *bytes -= shelf.size;
            pass_on(shelf, oldest);
        }
        Some(())
    });
    block.into_iter().for_each(|block| pass_on(shelf, block));
}

/// Frees this thread's.
pub(crate) fn free_all() {
    with_recent(|recent| Some(std::mem::take(recent)));
}
