//! A block's way from a dying memory, through the shipped cache, to its next owner or the system.
//!
//! The block's bytes are a cell of loom's. So a next owner that can write while an earlier one
//! still reads fails the model, and so does a block that two owners get.

use cache::{Cache, Shelf};
use loom::cell::UnsafeCell;
use loom::thread::spawn;
use state::{ClaimState, Last};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

#[path = "../src/cache.rs"]
#[allow(dead_code, reason = "the models use a part")]
mod cache;
#[path = "../src/memory/state.rs"]
#[allow(dead_code, reason = "the models use a part")]
mod state;

mod sync {
    pub use loom::sync::atomic::AtomicU64;
    use loom::sync::{Mutex, MutexGuard};
    use std::cell::{Cell, OnceCell};

    /// Loom's mutex, which cannot be made in a `const fn`, is made on first use.
    pub struct Lock<T>(Cell<Option<T>>, OnceCell<Mutex<T>>);

    impl<T> Lock<T> {
        pub const fn new(data: T) -> Lock<T> {
            Lock(Cell::new(Some(data)), OnceCell::new())
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.1.get_or_init(|| Mutex::new(self.0.take().unwrap())).lock().unwrap()
        }
    }

    pub fn forks() -> u64 {
        0
    }
}

const SIZE: usize = 1 << 20;

/// One block, and the memory that first owns it. The counts order nothing that loom can see.
struct World {
    memory: ClaimState,
    cache: Cache<()>,
    bytes: UnsafeCell<u32>,
    times_freed: AtomicUsize,
    is_watched: AtomicBool,
}

// SAFETY: loom runs one thread at a time, and checks each access to the cell.
unsafe impl Sync for World {}

impl World {
    fn write(&self) {
        assert_eq!(self.times_freed.load(Relaxed), 0, "the block is used after it was freed");
        // SAFETY: loom has just checked the access.
        self.bytes.with_mut(|bytes| unsafe { *bytes += 1 });
    }

    fn put(&self, user: usize) {
        if self.cache.put(Shelf { size: SIZE, user }, ()) {
            assert!(!self.is_watched.swap(true, Relaxed), "the reaper is asked twice");
        }
    }

    fn settle(&self, last: Last) {
        if last.0 {
            self.put(0);
        }
    }

    fn free(&self, blocks: Vec<()>) {
        for () in blocks {
            self.write();
            self.times_freed.fetch_add(1, Relaxed);
        }
    }
}

fn kernel(world: &World) {
    if world.memory.claim().is_ok() {
        world.write();
        world.settle(world.memory.release());
    }
}

fn end_of_tidy(world: &World) {
    world.settle(world.memory.free().unwrap());
}

fn next_owner<const USER: usize>(world: &World) {
    if world.cache.take(Shelf { size: SIZE, user: USER }).is_some() {
        world.write();
        world.put(USER);
    }
}

fn reaper(world: &World) {
    for _ in 0..2 {
        if world.is_watched.swap(false, Relaxed) && world.cache.free_stale(|it| world.free(it)) {
            assert!(!world.is_watched.swap(true, Relaxed), "the reaper is asked twice");
        }
    }
}

fn out_of_memory(world: &World) {
    world.cache.free_all(|blocks| world.free(blocks));
}

fn check(others: [fn(&World); 3]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let world = Arc::new(World {
            memory: ClaimState::new(),
            cache: Cache::new(),
            bytes: UnsafeCell::new(0),
            times_freed: AtomicUsize::new(0),
            is_watched: AtomicBool::new(false),
        });
        // It makes both locks.
        out_of_memory(&world);
        let threads = others.map(|run| {
            let world = world.clone();
            spawn(move || run(&world))
        });
        end_of_tidy(&world);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        reaper(&world);
        assert_eq!(world.times_freed.load(Relaxed), 1, "an idle block goes back once");
    });
}

#[test]
fn a_block_has_one_owner_at_a_time() {
    check([kernel, next_owner::<0>, next_owner::<1>]);
}

#[test]
fn a_block_is_reused_or_freed_but_not_both() {
    check([kernel, next_owner::<1>, reaper]);
    check([out_of_memory, next_owner::<0>, reaper]);
}
