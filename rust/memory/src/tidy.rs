//! Scopes that free a computation's temporaries at once.
//!
//! A memory names the tidy that will free it, and that tidy lists it weakly. The name decides: a
//! memory leaves a tidy by taking another name, and stays on the list to no effect.

use crate::family::drop_gone;
use crate::memory::Memory;
use crate::process::Lock;
use nx_array_core::fallible::try_push;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

const EPITAPH: &str = "the tidy that made it has ended: Nx_array.keep saves an array for later";
/// The name of no tidy.
const NONE: u64 = 0;

thread_local! {
    /// The tidies that this thread is in, the innermost last.
    static ENTERED: RefCell<Vec<Arc<Tidy>>> = const { RefCell::new(Vec::new()) };
}

/// A thread that is ending is in no tidy.
#[inline]
fn with_entered<T: Default>(visit: impl FnOnce(&mut Vec<Arc<Tidy>>) -> T) -> T {
    ENTERED.try_with(|entered| visit(&mut entered.borrow_mut())).unwrap_or_default()
}

pub struct Tidy {
    name: u64,
    made: Lock<Vec<Weak<Memory>>>,
}

/// What a tidy that has ended is yet to free.
#[must_use]
pub struct Temporaries {
    name: u64,
    made: Vec<Weak<Memory>>,
}

/// Gives a fresh memory to the thread's innermost tidy, if there is one.
#[inline]
pub fn adopt(memory: &Arc<Memory>) {
    with_entered(|entered| {
        if let Some(tidy) = entered.last() {
            tidy.take(memory, NONE);
        }
    });
}

pub fn is_entered() -> bool {
    with_entered(|entered| !entered.is_empty())
}

/// Gives `heir` to the tidy that has `donor`, if this thread is in it.
pub(crate) fn inherit(donor: &Memory, heir: &Arc<Memory>) {
    let name = donor.tidy.load(Relaxed);
    with_entered(|entered| {
        entered.iter().filter(|tidy| tidy.name == name).for_each(|tidy| tidy.take(heir, NONE));
    });
}

/// Takes the memory out of its tidy for good.
pub fn keep(memory: &Arc<Memory>) {
    memory.each_with_lenders(|memory| memory.tidy.store(NONE, Relaxed));
}

impl Tidy {
    pub fn new() -> Arc<Tidy> {
        static NEXT: AtomicU64 = AtomicU64::new(NONE + 1);
        Arc::new(Tidy { name: NEXT.fetch_add(1, Relaxed), made: Lock::default() })
    }

    /// Takes the memory if `from` has it. With no room to list it, it is left to the collector.
    fn take(&self, memory: &Arc<Memory>, from: u64) {
        if rename(memory, from, self.name) {
            let mut made = self.made.lock();
            drop_gone(&mut made);
            _ = try_push(&mut made, Arc::downgrade(memory));
        }
    }

    /// Makes it the thread's innermost tidy.
    pub fn enter(self: Arc<Self>) {
        with_entered(|entered| entered.push(self));
    }

    /// Takes the thread out of it, and out of any inside it. It does nothing if the thread is not
    /// in it, so a caller that was interrupted need not know how far it got.
    pub fn leave(&self) {
        with_entered(|entered| {
            if let Some(depth) = entered.iter().rposition(|tidy| tidy.name == self.name) {
                entered.truncate(depth);
            }
        });
    }

    /// Leaves it, and passes those of `results` that are its own to the enclosing tidy.
    pub fn end<'a>(&self, results: impl Iterator<Item = &'a Arc<Memory>>) -> Temporaries {
        self.leave();
        let enclosing = with_entered(|entered| entered.last().cloned());
        for result in results {
            result.each_with_lenders(|memory| match &enclosing {
                Some(tidy) => tidy.take(memory, self.name),
                None => _ = rename(memory, self.name, NONE),
            });
        }
        Temporaries { name: self.name, made: std::mem::take(&mut *self.made.lock()) }
    }
}

/// It never undoes a `keep` that another thread is doing.
fn rename(memory: &Memory, from: u64, to: u64) -> bool {
    memory.tidy.compare_exchange(from, to, Relaxed, Relaxed).is_ok()
}

impl Temporaries {
    /// Whether freeing them takes too long to do with OCaml's domain lock held.
    pub fn are_many(&self) -> bool {
        self.made.len() > 256
    }

    pub fn free(self) {
        (self.made.iter().filter_map(Weak::upgrade))
            .filter(|memory| memory.tidy.load(Relaxed) == self.name)
            .for_each(|memory| memory.kill_unless_held(EPITAPH));
    }
}
