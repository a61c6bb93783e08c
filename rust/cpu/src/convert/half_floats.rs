//! `float16` by the processor's own conversion instructions.
//!
//! Each function converts a prefix of a run, and returns its length. It needs the vector level,
//! and `len` valid elements on each side.

#[cfg(target_arch = "x86_64")]
mod native {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx2,f16c")]
    pub(crate) unsafe fn widen(dst: *mut f32, src: *const u16, len: usize) -> usize {
        for i in (0..len / 8).map(|block| block * 8) {
            // SAFETY: eight elements from `i` are inside both runs.
            unsafe {
                _mm256_storeu_ps(dst.add(i), _mm256_cvtph_ps(_mm_loadu_si128(src.add(i).cast())))
            };
        }
        len / 8 * 8
    }

    #[target_feature(enable = "avx2,f16c")]
    pub(crate) unsafe fn narrow(dst: *mut u16, src: *const f32, len: usize) -> usize {
        for i in (0..len / 8).map(|block| block * 8) {
            // SAFETY: eight elements from `i` are inside both runs.
            unsafe {
                let halves =
                    _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(src.add(i)));
                _mm_storeu_si128(dst.add(i).cast(), halves);
            }
        }
        len / 8 * 8
    }
}

// The intrinsics for these two instructions are newer than the least Rust that we support.
#[cfg(target_arch = "aarch64")]
mod native {
    use std::arch::{aarch64::*, asm};

    pub(crate) unsafe fn widen(dst: *mut f32, src: *const u16, len: usize) -> usize {
        for i in (0..len / 4).map(|block| block * 4) {
            // SAFETY: four elements from `i` are inside both runs, and the instruction is pure.
            unsafe {
                let wide: float32x4_t;
                asm!("fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) wide, in(vreg) vld1_u16(src.add(i)),
                    options(pure, nomem, nostack));
                vst1q_f32(dst.add(i), wide);
            }
        }
        len / 4 * 4
    }

    pub(crate) unsafe fn narrow(dst: *mut u16, src: *const f32, len: usize) -> usize {
        for i in (0..len / 4).map(|block| block * 4) {
            // SAFETY: four elements from `i` are inside both runs, and the instruction is pure.
            unsafe {
                let halves: uint16x4_t;
                asm!("fcvtn {0:v}.4h, {1:v}.4s", lateout(vreg) halves,
                    in(vreg) vld1q_f32(src.add(i)), options(pure, nomem, nostack));
                vst1_u16(dst.add(i), halves);
            }
        }
        len / 4 * 4
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod native {
    pub(crate) use self::widen as narrow;

    pub(crate) unsafe fn widen<D, S>(_: *mut D, _: *const S, _: usize) -> usize {
        0
    }
}

pub(crate) use native::{narrow, widen};
