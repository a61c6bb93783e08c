//! The loop for a light definition on `float16`, which converts in registers. It needs AVX-512,
//! whose masks also cover the end of a run.

use crate::blocks::Inputs;
use nx_array_core::element::Scalar;
use std::arch::x86_64::*;
use std::mem::transmute;

const BLOCK: usize = 32;
const MOST_INPUTS: usize = 3;

/// Stores `f` of the inputs, `runs[1..]`, in the output, `runs[0]`. Each `f32` that it takes or
/// gives is a `float16` in the runs.
///
/// # Safety
/// The level is wide. The inputs are `f32`, and the output is that or a byte. Each run has `len`
/// elements, and the output is an input or apart from it.
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
pub unsafe fn map<I: Inputs, O: Scalar>(runs: &[*mut u8], len: usize, f: impl Fn(I) -> O) {
    let output = runs[0];
    let inputs: [*mut u8; MOST_INPUTS] = std::array::from_fn(|k| runs[1 + k.min(I::COUNT - 1)]);
    // SAFETY: the caller's promise. The mask has only elements of the runs, and each block has its
    // values before it is read.
    let block = |first: usize, mask: u32| unsafe {
        let mut wide = [[0f32; BLOCK]; MOST_INPUTS];
        for (own, run) in wide.iter_mut().zip(inputs).take(I::COUNT) {
            let halves = _mm512_maskz_loadu_epi16(mask, run.cast::<i16>().add(first));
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
            return _mm256_mask_storeu_epi8(output.add(first).cast(), mask, bytes);
        }
        let [low, high] = results.as_ptr().cast::<[__m512; 2]>().read_unaligned();
        const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
        let halves = [_mm512_cvtps_ph::<NEAREST>(low), _mm512_cvtps_ph::<NEAREST>(high)];
        let halves = transmute::<[__m256i; 2], __m512i>(halves);
        _mm512_mask_storeu_epi16(output.cast::<i16>().add(first), mask, halves);
    };
    for first in (0..len).step_by(BLOCK) {
        block(first, u32::MAX >> (BLOCK - BLOCK.min(len - first)));
    }
}
