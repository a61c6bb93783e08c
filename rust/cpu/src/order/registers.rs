//! What a quicksort needs of x86-64's vector registers.
//!
//! Lanes move as 32-bit words, so only comparing depends on the keys' width.

use nx_array_ops::number::Integer;
use std::arch::x86_64::*;
use std::marker::PhantomData;

/// What one lane holds.
pub(super) trait Lane: Integer + Ord + Into<i64> {}
impl Lane for i32 {}
impl Lane for i64 {}

/// Every method needs the register's instructions, and those that take an address need the lanes
/// that they touch to be valid.
pub(super) trait Register: Copy {
    type Key: Lane;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Key>();
    /// Of 32 bits, in a key.
    const WORDS: usize = size_of::<Self::Key>() / 4;

    unsafe fn splat(key: Self::Key) -> Self;
    /// The first `count` lanes, and the greatest key in the others.
    unsafe fn load_first(from: *const Self::Key, count: usize) -> Self;
    unsafe fn store_first(self, to: *mut Self::Key, count: usize);
    /// The lesser in each lane, and the greater.
    unsafe fn ordered(self, other: Self) -> (Self, Self);
    /// Lane `i` gets lane `i ^ partner`.
    unsafe fn exchanged(self, partner: usize) -> Self;
    /// `other` in the lanes whose number has this bit.
    unsafe fn blended(self, other: Self, bit: usize) -> Self;
    /// Stores the keys that are below the pivot from `low` up, and the others from `end` down.
    /// Returns how many are below. It may write a whole register at each, and those two are the
    /// same place or apart.
    unsafe fn split(self, pivot: Self, low: *mut Self::Key, end: *mut Self::Key) -> usize;
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Avx512<K>(__m512i, PhantomData<K>);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Avx2<K>(__m256i, PhantomData<K>);

/// Defines methods that are always inlined, each as one expression of intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameters)*) $(-> $result)? {
            // SAFETY: the trait's conditions.
            unsafe { $body }
        }
    )*};
}

#[inline(always)]
fn first_words(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}

impl<K: Lane> Register for Avx512<K> {
    type Key = K;

    intrinsics! {
        fn splat(key: K) -> Self {
            let (key, is_long) = (key.into(), Self::WORDS == 2);
            let all = if is_long { _mm512_set1_epi64(key) } else { _mm512_set1_epi32(key as i32) };
            Avx512(all, PhantomData)
        }

        fn load_first(from: *const K, count: usize) -> Self {
            let (padding, mask) = (Self::splat(K::greatest()).0, first_words(count * Self::WORDS));
            Avx512(_mm512_mask_loadu_epi32(padding, mask, from.cast()), PhantomData)
        }

        fn store_first(self, to: *mut K, count: usize) {
            _mm512_mask_storeu_epi32(to.cast(), first_words(count * Self::WORDS), self.0)
        }

        fn ordered(self, other: Self) -> (Self, Self) {
            let (low, high) = match (Self::WORDS, self.0, other.0) {
                (1, a, b) => (_mm512_min_epi32(a, b), _mm512_max_epi32(a, b)),
                (_, a, b) => (_mm512_min_epi64(a, b), _mm512_max_epi64(a, b)),
            };
            (Avx512(low, PhantomData), Avx512(high, PhantomData))
        }

        fn exchanged(self, partner: usize) -> Self {
            let own = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            let from = _mm512_xor_si512(own, _mm512_set1_epi32((partner * Self::WORDS) as i32));
            Avx512(_mm512_permutexvar_epi32(from, self.0), PhantomData)
        }

        fn blended(self, other: Self, bit: usize) -> Self {
            let mask: u16 = [0xaaaa, 0xcccc, 0xf0f0, 0xff00][bit.ilog2() as usize];
            let both = match Self::WORDS {
                1 => _mm512_mask_blend_epi32(mask, self.0, other.0),
                _ => _mm512_mask_blend_epi64(mask as u8, self.0, other.0),
            };
            Avx512(both, PhantomData)
        }

        fn split(self, pivot: Self, low: *mut K, end: *mut K) -> usize {
            if Self::WORDS == 2 {
                let below = _mm512_cmplt_epi64_mask(self.0, pivot.0);
                let from = _mm512_cvtepu8_epi64(below_first(below));
                let parted = _mm512_permutexvar_epi64(from, self.0);
                _mm512_storeu_si512(low.cast(), parted);
                _mm512_storeu_si512(end.sub(Self::LANES).cast(), parted);
                return below.count_ones() as usize;
            }
            // Compressing straight to memory is very slow on some processors.
            let below = _mm512_cmplt_epi32_mask(self.0, pivot.0);
            let others = Self::LANES - below.count_ones() as usize;
            _mm512_storeu_si512(low.cast(), _mm512_maskz_compress_epi32(below, self.0));
            let high = _mm512_maskz_compress_epi32(!below, self.0);
            _mm512_mask_storeu_epi32(end.sub(others).cast(), first_words(others), high);
            Self::LANES - others
        }
    }
}

/// The numbers of eight lanes, as bytes: first those whose bit is set, and then the others.
#[inline(always)]
fn below_first(mask: u8) -> __m128i {
    static TABLE: [[u8; 8]; 256] = {
        let (mut table, mut k) = ([[0; 8]; 256], 0usize);
        while k < 256 * 8 {
            let (mask, lane) = (k / 8, k % 8);
            let set_before = (mask & ((1 << lane) - 1)).count_ones() as usize;
            let set = mask.count_ones() as usize;
            let place = if mask >> lane & 1 == 1 { set_before } else { set + lane - set_before };
            (table[mask][place], k) = (lane as u8, k + 1);
        }
        table
    };
    // SAFETY: SSE2 is part of x86-64.
    unsafe { _mm_cvtsi64_si128(i64::from_le_bytes(TABLE[usize::from(mask)])) }
}

impl<K: Lane> Avx2<K> {
    intrinsics! {
        fn numbers() -> __m256i { _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7) }

        fn first_lanes(count: usize) -> __m256i {
            _mm256_cmpgt_epi32(_mm256_set1_epi32((count * Self::WORDS) as i32), Self::numbers())
        }

        fn is_above(a: __m256i, b: __m256i) -> __m256i {
            if Self::WORDS == 1 { _mm256_cmpgt_epi32(a, b) } else { _mm256_cmpgt_epi64(a, b) }
        }
    }
}

impl<K: Lane> Register for Avx2<K> {
    type Key = K;

    intrinsics! {
        fn splat(key: K) -> Self {
            let (key, is_long) = (key.into(), Self::WORDS == 2);
            let all = if is_long { _mm256_set1_epi64x(key) } else { _mm256_set1_epi32(key as i32) };
            Avx2(all, PhantomData)
        }

        fn load_first(from: *const K, count: usize) -> Self {
            let (padding, mask) = (Self::splat(K::greatest()).0, Self::first_lanes(count));
            let own = _mm256_maskload_epi32(from.cast(), mask);
            Avx2(_mm256_blendv_epi8(padding, own, mask), PhantomData)
        }

        fn store_first(self, to: *mut K, count: usize) {
            _mm256_maskstore_epi32(to.cast(), Self::first_lanes(count), self.0)
        }

        fn ordered(self, other: Self) -> (Self, Self) {
            let (low, high) = match (Self::WORDS, self.0, other.0) {
                (1, a, b) => (_mm256_min_epi32(a, b), _mm256_max_epi32(a, b)),
                (_, a, b) => {
                    let change = _mm256_and_si256(_mm256_xor_si256(a, b), Self::is_above(a, b));
                    (_mm256_xor_si256(a, change), _mm256_xor_si256(b, change))
                }
            };
            (Avx2(low, PhantomData), Avx2(high, PhantomData))
        }

        fn exchanged(self, partner: usize) -> Self {
            let partner = _mm256_set1_epi32((partner * Self::WORDS) as i32);
            let from = _mm256_xor_si256(Self::numbers(), partner);
            Avx2(_mm256_permutevar8x32_epi32(self.0, from), PhantomData)
        }

        fn blended(self, other: Self, bit: usize) -> Self {
            let both = match bit * Self::WORDS {
                1 => _mm256_blend_epi32::<0xaa>(self.0, other.0),
                2 => _mm256_blend_epi32::<0xcc>(self.0, other.0),
                _ => _mm256_blend_epi32::<0xf0>(self.0, other.0),
            };
            Avx2(both, PhantomData)
        }

        fn split(self, pivot: Self, low: *mut K, end: *mut K) -> usize {
            let below = _mm256_movemask_ps(_mm256_castsi256_ps(Self::is_above(pivot.0, self.0)));
            let from = _mm256_cvtepu8_epi32(below_first(below as u8));
            let parted = _mm256_permutevar8x32_epi32(self.0, from);
            _mm256_storeu_si256(low.cast(), parted);
            _mm256_storeu_si256(end.sub(Self::LANES).cast(), parted);
            below.count_ones() as usize / Self::WORDS
        }
    }
}
