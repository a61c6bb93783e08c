//! Loading a *chunk* of narrow weights straight into registers. Each gives what `Ops.cast` gives.

use super::register::Register;
use nx_array_core::element::Scalar;
use nx_array_ops::number::Number;

/// 64 bytes of floats, in however many registers that takes.
pub(super) trait Chunk: Register<Element: Number> {
    /// The sum of the lanes of each. The upper half is added to the lower until one is left.
    ///
    /// # Safety
    /// The processor has the registers.
    #[inline(always)]
    unsafe fn totals(chunks: [Self; 4]) -> [Self::Element; 4] {
        // SAFETY: a chunk has at most 16 elements.
        chunks.map(|chunk| unsafe {
            let mut lanes: [Self::Element; 16] = std::mem::zeroed();
            chunk.store(lanes.as_mut_ptr());
            for half in [8, 4, 2, 1].into_iter().filter(|&half| half < Self::LANES) {
                (0..half).for_each(|i| lanes[i] = lanes[i].plus(lanes[i + half]));
            }
            lanes[0]
        })
    }

    /// Chunk `i` of a line.
    ///
    /// # Safety
    /// The processor has the registers, and the line has the chunk. `W` is the element's own type,
    /// or one that this has code for.
    #[inline(always)]
    unsafe fn decode<W: Scalar>(line: *const u8, i: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::load(line.cast::<Self::Element>().add(i * Self::LANES)) }
    }

    /// [`Chunk::decode`], with the lanes in the order that is quickest for `W`, and times a scale
    /// that is the same in every lane.
    ///
    /// # Safety
    /// As for [`Chunk::decode`].
    #[inline(always)]
    unsafe fn decode_shuffled<W: Scalar>(line: *const u8, i: usize, scale: Option<Self>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::decode::<W>(line, i).scaled(scale) }
    }

    /// Puts the lanes in that order.
    ///
    /// # Safety
    /// The processor has the registers.
    #[inline(always)]
    unsafe fn shuffled<W: Scalar>(self) -> Self {
        self
    }

    /// # Safety
    /// The processor has the registers.
    #[inline(always)]
    unsafe fn unshuffled<W: Scalar>(self) -> Self {
        self
    }

    /// # Safety
    /// The processor has the registers.
    #[inline(always)]
    unsafe fn scaled(self, scale: Option<Self>) -> Self {
        match scale {
            // SAFETY: the caller's promise.
            Some(scale) => unsafe { self.times(scale) },
            None => self,
        }
    }
}

/// `Some` of an expression in which `W` is the dtype's element, if x86 has code to decode that.
#[cfg(target_arch = "x86_64")]
macro_rules! among_decoded {
    ($dtype:expr, $W:ident => $value:expr) => {{
        use nx_array_core::element::{F4E2M1, F8E4M3, F8E5M2, I4, U4, bf16, f16};
        among_decoded!($dtype, $W => $value, bf16 f16 F8E4M3 F8E5M2 i8 u8 I4 U4 F4E2M1)
    }};
    ($dtype:expr, $W:ident => $value:expr, $($element:ident)*) => {
        match $dtype {
            $(dtype if dtype == $element::DTYPE => {
                type $W = $element;
                Some($value)
            })*
            _ => None,
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use among_decoded;

impl Chunk for [super::register::Fused<f32>; 16] {}
impl Chunk for [super::register::Fused<f64>; 8] {}

#[cfg(target_arch = "aarch64")]
impl Chunk for [std::arch::aarch64::float32x4_t; 4] {}
#[cfg(target_arch = "aarch64")]
impl Chunk for [std::arch::aarch64::float64x2_t; 4] {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{Chunk, Register, Scalar};
    use nx_array_core::Dtype;
    use std::arch::x86_64::*;

    impl Chunk for __m512d {
        #[inline(always)]
        unsafe fn totals(chunks: [Self; 4]) -> [f64; 4] {
            // SAFETY: the caller's registers, each of which is two of half the width.
            unsafe {
                <[__m256d; 2]>::totals(std::mem::transmute::<[Self; 4], [[__m256d; 2]; 4]>(chunks))
            }
        }
    }

    impl Chunk for [__m256d; 2] {
        #[inline(always)]
        unsafe fn totals([a, b, c, d]: [Self; 4]) -> [f64; 4] {
            // SAFETY: the caller's registers.
            unsafe {
                macro_rules! twos {
                    ($x:ident, $y:ident) => {{
                        let (x, y) = ($x[0].plus($x[1]), $y[0].plus($y[1]));
                        _mm256_permute2f128_pd::<0x20>(x, y)
                            .plus(_mm256_permute2f128_pd::<0x31>(x, y))
                    }};
                }
                std::mem::transmute(_mm256_hadd_pd(twos!(a, c), twos!(b, d)))
            }
        }
    }

    const E2M1: [f32; 16] =
        [0., 0.5, 1., 1.5, 2., 3., 4., 6., -0., -0.5, -1., -1.5, -2., -3., -4., -6.];
    const INT4: [f32; 16] =
        [0., 1., 2., 3., 4., 5., 6., 7., -8., -7., -6., -5., -4., -3., -2., -1.];
    const UINT4: [f32; 16] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];

    /// What an e4m3fn is multiplied by, after its bits have been read as a float16's.
    const E4M3_FACTOR: f32 = 256.0;

    /// 16 elements of a float16 or a float8, as float16s.
    #[inline(always)]
    unsafe fn halves<W: Scalar>(from: *const u8) -> __m256i {
        // SAFETY: the caller's chunk.
        unsafe {
            let bytes = || _mm_loadu_si128(from.cast());
            match W::DTYPE {
                Dtype::Float16 => _mm256_loadu_si256(from.cast()),
                Dtype::Float8E5m2 => _mm256_slli_epi16::<8>(_mm256_cvtepu8_epi16(bytes())),
                _ => {
                    // Bit 14 has a copy of the sign. It must be set just for the NaN, whose seven
                    // ones are the only code that carries into it.
                    let moved = _mm256_slli_epi16::<7>(_mm256_cvtepi8_epi16(bytes()));
                    let carried = _mm256_add_epi16(moved, _mm256_set1_epi16(0x80));
                    _mm256_xor_si256(moved, _mm256_and_si256(carried, _mm256_set1_epi16(0x4000)))
                }
            }
        }
    }

    /// [`Chunk::totals`], after its first step.
    #[inline(always)]
    unsafe fn totals_of_eight([a, b, c, d]: [__m256; 4]) -> [f32; 4] {
        // SAFETY: the caller's registers.
        unsafe {
            macro_rules! fours {
                ($x:ident, $y:ident) => {
                    _mm256_permute2f128_ps::<0x20>($x, $y)
                        .plus(_mm256_permute2f128_ps::<0x31>($x, $y))
                };
            }
            let (ac, bd) = (fours!(a, c), fours!(b, d));
            let twos = _mm256_shuffle_ps::<0x44>(ac, bd).plus(_mm256_shuffle_ps::<0xEE>(ac, bd));
            std::mem::transmute(_mm_hadd_ps(
                _mm256_castps256_ps128(twos),
                _mm256_extractf128_ps::<1>(twos),
            ))
        }
    }

    impl Chunk for __m512 {
        #[inline(always)]
        unsafe fn totals(chunks: [Self; 4]) -> [f32; 4] {
            // SAFETY: the caller's registers, each of which is two of half the width.
            unsafe {
                <[__m256; 2]>::totals(std::mem::transmute::<[Self; 4], [[__m256; 2]; 4]>(chunks))
            }
        }

        #[inline(always)]
        unsafe fn decode<W: Scalar>(line: *const u8, i: usize) -> __m512 {
            // SAFETY: the caller's promise.
            unsafe {
                let from = line.add(i * 2 * W::DTYPE.bits());
                match W::DTYPE {
                    Dtype::Float32 => Self::load(from.cast()),
                    Dtype::Bfloat16 => {
                        let codes = _mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()));
                        _mm512_castsi512_ps(_mm512_slli_epi32::<16>(codes))
                    }
                    Dtype::Int8 => {
                        _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())))
                    }
                    Dtype::Uint8 => {
                        _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast())))
                    }
                    Dtype::Float16 | Dtype::Float8E5m2 => _mm512_cvtph_ps(halves::<W>(from)),
                    Dtype::Float8E4m3fn => {
                        _mm512_cvtph_ps(halves::<W>(from)).times(Self::splat(E4M3_FACTOR))
                    }
                    _ => Self::decode_shuffled::<W>(line, i, None).unshuffled::<W>(),
                }
            }
        }

        /// Four-bit codes alternate between the two halves of the chunk, since a load can put
        /// those in alternate lanes. Each lane then shifts its code down, and looks it up.
        #[inline(always)]
        unsafe fn decode_shuffled<W: Scalar>(
            line: *const u8,
            i: usize,
            scale: Option<Self>,
        ) -> Self {
            // SAFETY: the caller's promise.
            unsafe {
                let table = match W::DTYPE {
                    Dtype::Int4 => &INT4,
                    Dtype::Uint4 => &UINT4,
                    Dtype::Float4E2m1fn => &E2M1,
                    _ => return Self::decode::<W>(line, i).scaled(scale),
                };
                let words = _mm512_set1_epi64(line.cast::<i64>().add(i).read_unaligned());
                let shifts =
                    _mm512_setr_epi32(0, 0, 4, 4, 8, 8, 12, 12, 16, 16, 20, 20, 24, 24, 28, 28);
                // Chunks that share a scale share this product too.
                let values = Self::load(table.as_ptr()).scaled(scale);
                _mm512_permutexvar_ps(_mm512_srlv_epi32(words, shifts), values)
            }
        }

        #[inline(always)]
        unsafe fn shuffled<W: Scalar>(self) -> Self {
            // SAFETY: the caller's promise.
            unsafe {
                let order = _mm512_setr_epi32(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
                if W::DTYPE.is_packed() { _mm512_permutexvar_ps(order, self) } else { self }
            }
        }

        #[inline(always)]
        unsafe fn unshuffled<W: Scalar>(self) -> Self {
            // SAFETY: the caller's promise.
            unsafe {
                let order = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
                if W::DTYPE.is_packed() { _mm512_permutexvar_ps(order, self) } else { self }
            }
        }
    }

    /// Eight elements, of any dtype but float16 and the float8s.
    #[inline(always)]
    unsafe fn eight<W: Scalar>(from: *const u8) -> __m256 {
        // SAFETY: the caller's chunk.
        unsafe {
            match W::DTYPE {
                Dtype::Float32 => __m256::load(from.cast()),
                Dtype::Bfloat16 => {
                    let codes = _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()));
                    _mm256_castsi256_ps(_mm256_slli_epi32::<16>(codes))
                }
                Dtype::Int8 => {
                    _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast())))
                }
                Dtype::Uint8 => {
                    _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast())))
                }
                _ => {
                    let word = _mm256_set1_epi32(from.cast::<i32>().read_unaligned());
                    let on_top =
                        _mm256_sllv_epi32(word, _mm256_setr_epi32(28, 24, 20, 16, 12, 8, 4, 0));
                    match W::DTYPE {
                        Dtype::Int4 => _mm256_cvtepi32_ps(_mm256_srai_epi32::<28>(on_top)),
                        Dtype::Uint4 => _mm256_cvtepi32_ps(_mm256_srli_epi32::<28>(on_top)),
                        _ => {
                            let size = _mm256_permutevar8x32_ps(
                                __m256::load(E2M1.as_ptr()),
                                _mm256_srli_epi32::<28>(on_top),
                            );
                            _mm256_or_ps(
                                size,
                                _mm256_and_ps(_mm256_castsi256_ps(on_top), __m256::splat(-0.0)),
                            )
                        }
                    }
                }
            }
        }
    }

    impl Chunk for [__m256; 2] {
        #[inline(always)]
        unsafe fn totals([a, b, c, d]: [Self; 4]) -> [f32; 4] {
            // SAFETY: the caller's registers.
            unsafe {
                totals_of_eight([
                    a[0].plus(a[1]),
                    b[0].plus(b[1]),
                    c[0].plus(c[1]),
                    d[0].plus(d[1]),
                ])
            }
        }

        #[inline(always)]
        unsafe fn decode<W: Scalar>(line: *const u8, i: usize) -> Self {
            // SAFETY: the caller's promise.
            unsafe {
                let from = line.add(i * 2 * W::DTYPE.bits());
                if !matches!(W::DTYPE, Dtype::Float16 | Dtype::Float8E5m2 | Dtype::Float8E4m3fn) {
                    return [eight::<W>(from), eight::<W>(from.add(W::DTYPE.bits()))];
                }
                let all = halves::<W>(from);
                let both = [
                    _mm256_cvtph_ps(_mm256_castsi256_si128(all)),
                    _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(all)),
                ];
                if matches!(W::DTYPE, Dtype::Float8E4m3fn) {
                    both.times(Self::splat(E4M3_FACTOR))
                } else {
                    both
                }
            }
        }
    }
}
