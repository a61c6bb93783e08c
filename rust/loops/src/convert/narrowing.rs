//! Converting 32-bit elements to narrower ones, a whole register of results at a time.
//!
//! Left alone, the compiler packs only eight results at a time, and for some conversions only one.

use nx_array_core::element::Scalar;

/// Converts a prefix of a run, and returns its length.
///
/// # Safety
/// It needs the vector level, and `len` valid elements on each side.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn narrow<S: Scalar, D: Scalar>(dst: *mut D, src: *const S, len: usize) -> usize {
    use std::arch::x86_64::*;
    const GROUP: usize = 32;
    if const { size_of::<S>() != 4 || size_of::<D>() > 2 } {
        return 0;
    }
    for first in (0..len / GROUP).map(|group| group * GROUP) {
        // SAFETY: the group is inside both runs, and 32 words are four registers.
        unsafe {
            let mut words = [0u32; GROUP];
            for (i, word) in words.iter_mut().enumerate() {
                let result: D = src.add(first + i).read().convert();
                *word = match size_of::<D>() {
                    1 => std::mem::transmute_copy::<D, u8>(&result).into(),
                    _ => std::mem::transmute_copy::<D, u16>(&result).into(),
                };
            }
            let [a, b, c, d] = std::mem::transmute::<[u32; GROUP], [__m256i; 4]>(words);
            // These instructions work within each half of a register, so a permutation restores the
            // order.
            let (low, high) = (_mm256_packus_epi32(a, b), _mm256_packus_epi32(c, d));
            let to = dst.add(first).cast::<__m256i>();
            if size_of::<D>() == 1 {
                let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
                let bytes = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), order);
                _mm256_storeu_si256(to, bytes);
            } else {
                _mm256_storeu_si256(to, _mm256_permute4x64_epi64::<0b11_01_10_00>(low));
                _mm256_storeu_si256(to.add(1), _mm256_permute4x64_epi64::<0b11_01_10_00>(high));
            }
        }
    }
    len / GROUP * GROUP
}

/// Elsewhere the compiler's own loop does it all.
#[cfg(not(target_arch = "x86_64"))]
pub(super) unsafe fn narrow<S: Scalar, D: Scalar>(_: *mut D, _: *const S, _: usize) -> usize {
    0
}
