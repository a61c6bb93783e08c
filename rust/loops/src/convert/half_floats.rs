//! `float16` by the processor's own conversion instructions.
//!
//! Each function converts a prefix of a run, and returns its length. It needs the vector level,
//! and `len` valid elements on each side.

#[cfg(target_arch = "x86_64")]
mod native {
    use crate::Level;
    use std::arch::x86_64::*;

    /// Defines `$name`, which converts by registers of sixteen at AVX-512, and then of eight.
    macro_rules! by_registers {
        ($name:ident($dst:ident: $D:ty, $src:ident: $S:ty), $sixteen:expr, $eight:expr) => {
            #[target_feature(enable = "avx2,f16c")]
            pub(crate) unsafe fn $name(
                level: Level,
                dst: *mut $D,
                src: *const $S,
                len: usize,
            ) -> usize {
                #[target_feature(enable = "avx512f")]
                unsafe fn wide(dst: *mut $D, src: *const $S, end: usize) {
                    for i in (0..end / 16).map(|block| block * 16) {
                        // SAFETY: sixteen elements from `i` are inside both runs.
                        unsafe {
                            let ($dst, $src) = (dst.add(i), src.add(i));
                            $sixteen
                        }
                    }
                }
                let done = if level.is_wide() { len / 16 * 2 } else { 0 };
                // SAFETY: the level has the instructions, and all elements are inside both runs.
                unsafe {
                    if done > 0 {
                        wide(dst, src, done * 8);
                    }
                    for i in (done..len / 8).map(|block| block * 8) {
                        let ($dst, $src) = (dst.add(i), src.add(i));
                        $eight
                    }
                }
                len / 8 * 8
            }
        };
    }

    const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;

    by_registers!(
        widen(dst: f32, src: u16),
        _mm512_storeu_ps(dst, _mm512_cvtph_ps(_mm256_loadu_si256(src.cast()))),
        _mm256_storeu_ps(dst, _mm256_cvtph_ps(_mm_loadu_si128(src.cast())))
    );
    by_registers!(
        narrow(dst: u16, src: f32),
        _mm256_storeu_si256(dst.cast(), _mm512_cvtps_ph::<NEAREST>(_mm512_loadu_ps(src))),
        _mm_storeu_si128(dst.cast(), _mm256_cvtps_ph::<NEAREST>(_mm256_loadu_ps(src)))
    );
}

// The intrinsics for these two instructions are newer than the least Rust that we support.
#[cfg(target_arch = "aarch64")]
mod native {
    use crate::Level;
    use std::arch::{aarch64::*, asm};

    pub(crate) unsafe fn widen(_: Level, dst: *mut f32, src: *const u16, len: usize) -> usize {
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

    pub(crate) unsafe fn narrow(_: Level, dst: *mut u16, src: *const f32, len: usize) -> usize {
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

    pub(crate) unsafe fn widen<L, D, S>(_: L, _: *mut D, _: *const S, _: usize) -> usize {
        0
    }
}

pub(crate) use native::{narrow, widen};
