//! The few instructions that a product needs, for each instruction set.

use nx_array_core::element::Scalar;
use nx_array_ops::number::{Arithmetic, Float};

/// Some elements side by side.
///
/// # Safety
/// Each method needs the processor to have the register, and its pointer to have `LANES` elements.
#[allow(clippy::missing_safety_doc)]
pub(super) trait Register: Copy {
    type Element: Scalar;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Element>();

    unsafe fn splat(element: Self::Element) -> Self;
    unsafe fn plus(self, other: Self) -> Self;
    unsafe fn minus(self, other: Self) -> Self;
    unsafe fn times(self, other: Self) -> Self;
    /// `self + a b`. For floats it rounds once.
    unsafe fn plus_product(self, a: Self, b: Self) -> Self;

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: zero bits are a zero in every lane.
        unsafe { std::mem::zeroed() }
    }

    #[inline(always)]
    unsafe fn load(from: *const Self::Element) -> Self {
        // SAFETY: the trait's promise.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Element) {
        // SAFETY: the trait's promise.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// From a pointer that has only `count` elements, 1 to `LANES`. The other lanes are zero.
    #[inline(always)]
    unsafe fn load_first(from: *const Self::Element, count: usize) -> Self {
        // SAFETY: the trait's promise.
        unsafe {
            let mut own = Self::zero();
            (&raw mut own).cast::<Self::Element>().copy_from_nonoverlapping(from, count);
            own
        }
    }

    /// Likewise, to such a pointer.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut Self::Element, count: usize) {
        // SAFETY: the trait's promise.
        unsafe { to.copy_from_nonoverlapping((&raw const self).cast(), count) }
    }
}

macro_rules! register {
    (
        [$($generics:tt)*] $R:ty, $T:ty:
        $splat:expr, $plus:expr, $minus:expr, $times:expr, $fused:expr
        $(; $mask:expr, $load:expr, $store:expr)?
    ) => {
        #[allow(unused_unsafe, clippy::redundant_closure_call)]
        impl<$($generics)*> Register for $R {
            type Element = $T;
            register!(@method splat(element: $T) = $splat(element));
            register!(@method plus(self, other: Self) = $plus(self, other));
            register!(@method minus(self, other: Self) = $minus(self, other));
            register!(@method times(self, other: Self) = $times(self, other));
            register!(@method plus_product(self, a: Self, b: Self) = $fused(a, b, self));
            $(
                register!(
                    @method load_first(from: *const $T, count: usize) = $load($mask(count), from)
                );

                #[inline(always)]
                unsafe fn store_first(self, to: *mut $T, count: usize) {
                    // SAFETY: the trait's promise.
                    unsafe { $store(to, $mask(count), self) }
                }
            )?
        }
    };
    (@method $name:ident $parameters:tt = $value:expr) => {
        #[inline(always)]
        unsafe fn $name $parameters -> Self {
            // SAFETY: the trait's promise.
            unsafe { $value }
        }
    };
}

/// One integer or complex number.
#[derive(Clone, Copy)]
pub(super) struct Plain<T>(T);

register!([T: Scalar + Arithmetic] Plain<T>, T:
    Plain,
    |a: Self, b: Self| Plain(a.0.plus(b.0)),
    |a: Self, b: Self| Plain(a.0.minus(b.0)),
    |a: Self, b: Self| Plain(a.0.times(b.0)),
    |a: Self, b: Self, sum: Self| Plain(sum.0.plus(a.0.times(b.0))));

/// One float, for any processor.
#[derive(Clone, Copy)]
pub(super) struct Fused<T>(T);

register!([T: Scalar + Float] Fused<T>, T:
    Fused,
    |a: Self, b: Self| Fused(a.0 + b.0),
    |a: Self, b: Self| Fused(a.0 - b.0),
    |a: Self, b: Self| Fused(a.0 * b.0),
    |a: Self, b: Self, sum: Self| Fused(a.0.mul_add(b.0, sum.0)));

macro_rules! in_each {
    ($($name:ident($($other:ident),*))*) => {$(
        #[inline(always)]
        unsafe fn $name(mut self, $($other: Self),*) -> Self {
            for k in 0..N {
                // SAFETY: the trait's promise.
                self[k] = unsafe { self[k].$name($($other[k]),*) };
            }
            self
        }
    )*};
}

/// Several registers act as a wider one.
impl<R: Register, const N: usize> Register for [R; N] {
    type Element = R::Element;

    #[inline(always)]
    unsafe fn splat(element: R::Element) -> Self {
        // SAFETY: the trait's promise.
        [unsafe { R::splat(element) }; N]
    }

    #[inline(always)]
    unsafe fn load_first(from: *const R::Element, count: usize) -> Self {
        // SAFETY: the trait's promise.
        unsafe {
            let mut all = Self::zero();
            for (k, own) in all.iter_mut().enumerate() {
                let (start, rest) =
                    (from.wrapping_add(k * R::LANES), count.saturating_sub(k * R::LANES));
                if rest >= R::LANES {
                    *own = R::load(start);
                } else if rest > 0 {
                    *own = R::load_first(start, rest);
                }
            }
            all
        }
    }

    in_each!(plus(other) minus(other) times(other) plus_product(a, b));
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::Register;
    use std::arch::x86_64::*;

    /// So many words of all ones, and then zeros.
    #[inline(always)]
    unsafe fn first_words(count: usize) -> __m256i {
        // SAFETY: the caller has AVX2.
        unsafe {
            let places = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), places)
        }
    }

    register!([] __m512, f32:
        _mm512_set1_ps, _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_fmadd_ps;
        |count: usize| !(!0u32 << count) as u16, _mm512_maskz_loadu_ps, _mm512_mask_storeu_ps);
    register!([] __m512d, f64:
        _mm512_set1_pd, _mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd, _mm512_fmadd_pd;
        |count: usize| !(!0u32 << count) as u8, _mm512_maskz_loadu_pd, _mm512_mask_storeu_pd);
    register!([] __m256, f32:
        _mm256_set1_ps, _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_fmadd_ps;
        first_words, |mask, from| _mm256_maskload_ps(from, mask), _mm256_maskstore_ps);
    register!([] __m256d, f64:
        _mm256_set1_pd, _mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_fmadd_pd;
        |count: usize| first_words(2 * count),
        |mask, from| _mm256_maskload_pd(from, mask), _mm256_maskstore_pd);
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use super::Register;
    use std::arch::aarch64::*;

    register!([] float32x4_t, f32:
        vdupq_n_f32, vaddq_f32, vsubq_f32, vmulq_f32, |a, b, sum| vfmaq_f32(sum, a, b));
    register!([] float64x2_t, f64:
        vdupq_n_f64, vaddq_f64, vsubq_f64, vmulq_f64, |a, b, sum| vfmaq_f64(sum, a, b));
}

/// Compiles a loop for the instructions that some registers need.
pub(super) trait InstructionSet {
    /// Whether its registers hold 2 KiB.
    const HOLDS_MANY_CHUNKS: bool = false;

    /// # Safety
    /// The processor has it.
    unsafe fn run(body: impl FnOnce());
}

pub(super) struct Baseline;

impl InstructionSet for Baseline {
    #[inline(always)]
    unsafe fn run(body: impl FnOnce()) {
        body();
    }
}

macro_rules! instruction_sets {
    ($($name:ident $features:literal $holds_many:literal)*) => {$(
        #[cfg(target_arch = "x86_64")]
        pub(super) struct $name;

        #[cfg(target_arch = "x86_64")]
        impl InstructionSet for $name {
            const HOLDS_MANY_CHUNKS: bool = $holds_many;

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn run(body: impl FnOnce()) {
                body();
            }
        }
    )*};
}
instruction_sets!(Avx2 "avx2,f16c,fma" false Avx512 "avx512f,avx512bw,avx512dq,avx512vl" true);
