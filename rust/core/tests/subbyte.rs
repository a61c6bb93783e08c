//! Runs of 1-bit and 4-bit elements against one element at a time.

mod common;

use common::{element, set_element};
use nx_array_core::subbyte;
use std::sync::atomic::AtomicU8;

#[test]
fn copy_run_at_every_phase_step_and_short_length() {
    let mut rng = fastrand::Rng::with_seed(3);
    let (mut src, mut before) = ([0; 256], [0; 32]);
    rng.fill(&mut src);
    rng.fill(&mut before);
    // Miri is a thousand times slower, so it takes a sample.
    let sparsely = |step| if cfg!(miri) { step } else { 1 };
    for (bits, step) in [1, 4].into_iter().flat_map(|bits| (-3..=3).map(move |step| (bits, step))) {
        for (to, from) in (0..9)
            .step_by(sparsely(5))
            .flat_map(|to| (200..209).step_by(sparsely(5)).map(move |from| (to, from)))
        {
            for len in (0..50).step_by(sparsely(11)) {
                let (mut actual, mut expected) = (before, before);
                for i in 0..len {
                    set_element(&mut expected, bits, to + i, element(&src, bits, from + i * step));
                }
                let (dst, src) = ((actual.as_mut_ptr(), to), (src.as_ptr(), from, step));
                // SAFETY: both runs are inside their arrays.
                unsafe { subbyte::copy_run(dst, src, len as usize, bits) };
                assert_eq!(actual, expected, "{:?}", (bits, to, from, step, len));
            }
        }
    }
}

#[test]
fn threads_that_write_neighbours_lose_nothing() {
    for bits in [1, 4] {
        let byte = &AtomicU8::new(0);
        std::thread::scope(|scope| {
            for p in 0..2 {
                scope.spawn(move || {
                    for round in 0..if cfg!(miri) { 200 } else { 500_000u32 } {
                        let value = round as u8 & ((1 << bits) - 1);
                        // SAFETY: both elements are in the byte.
                        let stored = unsafe {
                            subbyte::store(byte.as_ptr(), bits, p, value);
                            subbyte::load(byte.as_ptr(), bits, p)
                        };
                        assert_eq!(stored, value);
                    }
                });
            }
        });
    }
}
