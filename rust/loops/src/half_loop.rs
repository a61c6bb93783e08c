//! The loop for a light definition on `float16`, which converts in registers. It needs AVX-512,
//! whose masks also cover the end of a run.

use crate::blocks::Inputs;
use crate::row_loop::{MOST_INPUTS, Row};
use nx_array_core::element::Scalar;
use std::arch::x86_64::*;
use std::mem::transmute;

const BLOCK: usize = 32;

/// [`crate::row_loop::map`], where each `f32` that `f` takes or gives is a `float16` in the row.
///
/// # Safety
/// The level is wide. The inputs are `f32`, and the output is that or a byte.
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
pub unsafe fn map<I: Inputs, O: Scalar>(row: &Row, f: impl Fn(I) -> O) {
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
        let given = I::runs(&wide.each_mut().map(|own| own.as_mut_ptr().cast()));
        let mut results = [O::zeroed(); BLOCK];
        for (i, slot) in results.iter_mut().enumerate() {
            *slot = f(I::read(given, i));
        }
        if size_of::<O>() == 1 {
            let bytes = results.as_ptr().cast::<__m256i>().read_unaligned();
            return _mm256_mask_storeu_epi8(row.output.add(first).cast(), mask, bytes);
        }
        let [low, high] = results.as_ptr().cast::<[__m512; 2]>().read_unaligned();
        const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
        let halves = [_mm512_cvtps_ph::<NEAREST>(low), _mm512_cvtps_ph::<NEAREST>(high)];
        let halves = transmute::<[__m256i; 2], __m512i>(halves);
        _mm512_mask_storeu_epi16(row.output.cast::<i16>().add(first), mask, halves);
    }
}
