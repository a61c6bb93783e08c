//! The loop for a definition that takes tens of instructions.
//!
//! It has no scalar copy for the end of a run, which would be slow and as much code again. The end
//! is padded to a whole block instead.

use crate::Level;
use crate::blocks::Inputs;
use crate::simd::{CACHE_LINE, prefetch};
use nx_array_core::element::Scalar;
use std::mem::MaybeUninit;

/// Four registers of AVX-512, whose chains of dependent instructions can then overlap.
const BLOCK_BYTES: usize = 256;
const AHEAD: usize = 2048;
const MOST_RUNS: usize = 3;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Block([MaybeUninit<u8>; BLOCK_BYTES]);

/// Stores `usual` of the inputs, `runs[1..]`, in the output, `runs[0]`; or `rare` of those for
/// which `is_rare` holds.
///
/// # Safety
/// Each run has `blocks` blocks of aligned elements, all as wide as an `O`. The output is an input
/// or apart from it.
#[inline(always)]
pub unsafe fn whole_blocks<I: Inputs, O: Scalar>(
    level: Level,
    runs: &[*mut u8],
    blocks: usize,
    usual: impl Fn(I) -> O,
    (is_rare, rare): (impl Fn(I) -> bool, impl Fn(I) -> O),
) {
    let (output, inputs) = (runs[0].cast::<[u8; BLOCK_BYTES]>(), I::runs(&runs[1..]));
    let streams = [runs[0], runs[1]];
    level.run_wide(
        #[inline(always)]
        // SAFETY: every index is inside a block of the runs, and a block is filled before it is
        // stored.
        move || unsafe {
            let len = BLOCK_BYTES / size_of::<O>();
            for block in 0..blocks {
                // The processor's own prefetching follows the loads, and those are too slow here.
                for run in streams {
                    let later = run.wrapping_add(block * BLOCK_BYTES + AHEAD);
                    (0..BLOCK_BYTES)
                        .step_by(CACHE_LINE)
                        .for_each(|k| prefetch(later.wrapping_add(k)));
                }
                let mut results = Block([MaybeUninit::uninit(); BLOCK_BYTES]);
                let (slots, mut has_rare) = (results.0.as_mut_ptr().cast::<O>(), false);
                for i in 0..len {
                    let given = I::read(inputs, block * len + i);
                    slots.add(i).write(usual(given));
                    has_rare |= is_rare(given);
                }
                for i in 0..if has_rare { len } else { 0 } {
                    let given = I::read(inputs, block * len + i);
                    if is_rare(given) {
                        slots.add(i).write(rare(given));
                    }
                }
                output.add(block).write(slots.cast::<[u8; BLOCK_BYTES]>().read());
            }
        },
    );
}

/// Runs a loop that was made by [`whole_blocks`] over so many bytes.
///
/// # Safety
/// As for that function.
pub unsafe fn padded(
    level: Level,
    whole: unsafe fn(Level, &[*mut u8], usize),
    runs: &[*mut u8],
    bytes: usize,
) {
    let (blocks, rest) = (bytes / BLOCK_BYTES, bytes % BLOCK_BYTES);
    // SAFETY: the caller's promise, and the copies are of whole blocks with a value in each byte.
    unsafe {
        whole(level, runs, blocks);
        if rest > 0 {
            let mut copies = [Block([MaybeUninit::new(0); BLOCK_BYTES]); MOST_RUNS];
            let copies = copies.each_mut().map(|block| block.0.as_mut_ptr().cast::<u8>());
            (1..runs.len()).for_each(|k| copies[k].copy_from(runs[k].add(bytes - rest), rest));
            whole(level, &copies[..runs.len()], 1);
            runs[0].add(bytes - rest).copy_from(copies[0], rest);
        }
    }
}
