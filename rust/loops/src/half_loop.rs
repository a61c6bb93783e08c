//! The loop for a light definition on `float16`, which converts in registers.

use crate::Level;
use crate::blocks::Inputs;
use crate::row_loop::{MOST_INPUTS, Row};
use crate::short_copy::copy_bytes;
use crate::simd::one_round_at_a_time;
use nx_array_core::element::Scalar;
use std::arch::x86_64::*;
use std::mem::transmute;

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
const BLOCK: usize = 32;

/// [`crate::row_loop::map`], where each `f32` that `f` takes or gives is a `float16` in the row.
///
/// # Safety
/// The level is a vector one. The inputs are `f32`, and the output is that or a byte.
#[inline(always)]
pub unsafe fn map<I: Inputs, O: Scalar>(level: Level, row: &Row, f: impl Fn(I) -> O) {
    // SAFETY: the caller's promise.
    unsafe { if level.is_wide() { with_masks(row, f) } else { with_padding(row, f) } }
}

#[inline(always)]
fn apply<I: Inputs, O: Scalar>(
    wide: &mut [[f32; BLOCK]; MOST_INPUTS],
    f: &impl Fn(I) -> O,
) -> [O; BLOCK] {
    assert!(I::COUNT <= MOST_INPUTS && I::WIDTHS.iter().all(|&it| it == size_of::<f32>()));
    let given = I::runs(&wide.each_mut().map(|own| own.as_mut_ptr().cast()));
    let mut results = [O::zeroed(); BLOCK];
    for (i, slot) in results.iter_mut().enumerate() {
        // SAFETY: each input has a block of elements of that width.
        *slot = f(unsafe { I::read(given, i) });
    }
    results
}

/// AVX2 has no masks for halves, so the end of a row is copied into a whole block.
#[target_feature(enable = "avx2,f16c,fma")]
unsafe fn with_padding<I: Inputs, O: Scalar>(row: &Row, f: impl Fn(I) -> O) {
    let whole = row.len / BLOCK * BLOCK;
    // SAFETY: the caller's promise.
    unsafe {
        whole_blocks(&Row { len: whole, ..*row }, &f);
        if whole < row.len {
            let each = |padded: &Row| whole_blocks(padded, &f);
            padded_end(row, I::COUNT, size_of::<O>().min(2), &each);
        }
    }
}

/// # Safety
/// The row has so many inputs of halves, and an output of that width.
#[inline(never)]
unsafe fn padded_end(row: &Row, inputs: usize, width: usize, each: &dyn Fn(&Row)) {
    let (first, rest) = (row.len / BLOCK * BLOCK, row.len % BLOCK);
    let mut blocks = [[0u16; BLOCK]; 1 + MOST_INPUTS];
    let runs = blocks.each_mut().map(|block| block.as_mut_ptr().cast::<u8>());
    // SAFETY: the row has `rest` elements from `first` on, and a block has room for them.
    unsafe {
        for (block, run) in runs[1..=inputs].iter().zip(row.at(first, &[2; MOST_INPUTS])) {
            copy_bytes(*block, run, 2 * rest);
        }
        each(&Row::of_runs(&runs, BLOCK));
        copy_bytes(row.output.add(first * width), runs[0], rest * width);
    }
}

#[inline(never)]
#[target_feature(enable = "avx2,f16c,fma")]
unsafe fn whole_blocks<I: Inputs, O: Scalar>(row: &Row, f: &impl Fn(I) -> O) {
    let row = Row { ..*row };
    for first in (0..row.len / BLOCK).map(|block| block * BLOCK) {
        one_round_at_a_time();
        let mut wide = [[0f32; BLOCK]; MOST_INPUTS];
        // SAFETY: the row has this block.
        unsafe {
            for (own, run) in wide.iter_mut().zip(row.at(first, &[2; MOST_INPUTS])).take(I::COUNT) {
                let eight = |k: usize| _mm256_cvtph_ps(_mm_loadu_si128(run.add(16 * k).cast()));
                *own = transmute::<[__m256; 4], [f32; BLOCK]>([
                    eight(0),
                    eight(1),
                    eight(2),
                    eight(3),
                ]);
            }
            let results = apply(&mut wide, f);
            if size_of::<O>() == 1 {
                row.output.add(first).cast::<[O; BLOCK]>().write(results);
                continue;
            }
            for k in 0..BLOCK / 8 {
                let eight = _mm256_loadu_ps(results.as_ptr().add(8 * k).cast());
                let to = row.output.add(2 * (first + 8 * k));
                _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<NEAREST>(eight));
            }
        }
    }
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
unsafe fn with_masks<I: Inputs, O: Scalar>(row: &Row, f: impl Fn(I) -> O) {
    let row @ Row { len, .. } = Row { ..*row };
    let (whole, rest) = (len / BLOCK * BLOCK, len % BLOCK);
    // SAFETY: the caller's promise, and each mask has only elements of the row.
    unsafe {
        // A constant mask makes plain loads, which are much faster from memory on AMD's processors.
        for first in (0..whole).step_by(BLOCK) {
            block(&row, first, u32::MAX, &f);
        }
        if rest > 0 {
            block(&row, whole, u32::MAX >> (BLOCK - rest), &f);
        }
    }
}

/// # Safety
/// As for [`map`], and the row has the elements of the mask from `first` on.
#[inline(always)]
unsafe fn block<I: Inputs, O: Scalar>(row: &Row, first: usize, mask: u32, f: &impl Fn(I) -> O) {
    let mut wide = [[0f32; BLOCK]; MOST_INPUTS];
    // SAFETY: the caller's promise, and each block has its values before it is read.
    unsafe {
        for (own, run) in wide.iter_mut().zip(row.at(first, &[2; MOST_INPUTS])).take(I::COUNT) {
            let halves = _mm512_maskz_loadu_epi16(mask, run.cast());
            let [low, high] = transmute::<__m512i, [__m256i; 2]>(halves);
            *own = transmute::<[__m512; 2], [f32; BLOCK]>([
                _mm512_cvtph_ps(low),
                _mm512_cvtph_ps(high),
            ]);
        }
        let results = apply(&mut wide, f);
        if size_of::<O>() == 1 {
            let bytes = results.as_ptr().cast::<__m256i>().read_unaligned();
            return _mm256_mask_storeu_epi8(row.output.add(first).cast(), mask, bytes);
        }
        let [low, high] = results.as_ptr().cast::<[__m512; 2]>().read_unaligned();
        let halves = [_mm512_cvtps_ph::<NEAREST>(low), _mm512_cvtps_ph::<NEAREST>(high)];
        let halves = transmute::<[__m256i; 2], __m512i>(halves);
        _mm512_mask_storeu_epi16(row.output.cast::<i16>().add(first), mask, halves);
    }
}
