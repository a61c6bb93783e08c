//! The shipped store of a sub-byte element, raced by its neighbours' stores.

use loom::sync::atomic::{AtomicU8, Ordering::Relaxed};
use nx_array_core::{put_masked, subbyte::locate};
use std::sync::Arc;

/// Each thread stores its values in turn to its own element of one byte, and reads each back.
fn check(bits: usize, before: u8, threads: &'static [(i64, &'static [u8])], after: u8) {
    let mut model = loom::model::Builder::new();
    // Every interleaving of three threads would take minutes.
    model.preemption_bound = (threads.len() > 2).then_some(2);
    model.check(move || {
        let byte = Arc::new(AtomicU8::new(before));
        let start = |&(position, values): &(i64, &'static [u8])| {
            let (byte, (_, shift, mask)) = (byte.clone(), locate(bits, position));
            loom::thread::spawn(move || {
                for value in values {
                    put_masked!(byte, mask << shift, value << shift);
                    assert_eq!((byte.load(Relaxed) >> shift) & mask, value & mask);
                }
            })
        };
        let running: Vec<_> = threads.iter().map(start).collect();
        running.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(byte.load(Relaxed), after);
    });
}

#[test]
fn neighbouring_nibbles_lose_nothing() {
    check(4, 0x5A, &[(0, &[0xF3, 0x0C]), (1, &[0x07, 0x09])], 0x9C);
}

#[test]
fn neighbouring_bits_lose_nothing() {
    check(1, 0b0101_0010, &[(0, &[0xFF]), (1, &[0]), (7, &[1])], 0b1101_0001);
}
