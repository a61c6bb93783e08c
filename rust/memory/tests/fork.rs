//! What a forked child inherits of the locks that other threads were using.

use nx_array_memory::process::Lock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[test]
fn a_child_finds_every_lock_free_and_its_data_whole() {
    let (outer, inner, is_over) = (Lock::new(0u64), Lock::new(0u64), AtomicBool::new(false));
    let statuses: Vec<i32> = std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    let mut first = outer.lock();
                    *first += 1;
                    std::thread::yield_now();
                    *inner.lock() += 1;
                }
            });
        }
        // SAFETY: the child only takes the two locks, and exits.
        let fork_and_compare = || unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::alarm(5);
                let first = *outer.lock();
                libc::_exit((first != *inner.lock()).into());
            }
            libc::waitpid(child, &mut status, 0);
            status
        };
        let statuses = (0..50).map(|_| fork_and_compare()).take_while(|&s| s == 0).collect();
        is_over.store(true, Relaxed);
        statuses
    });
    assert_eq!(statuses.len(), 50, "a child hung, or saw half of a critical section");
}
