//! Unpacking runs of sub-byte elements to one byte each, and packing them again.

use crate::Level;
use nx_array_core::subbyte::{self, Run, sign_extend_nibble};
use nx_array_core::{Dtype, Kind};

/// Element `p` as a byte, sign-extended if the dtype is signed.
///
/// # Safety
/// The element is valid.
#[inline(always)]
pub(crate) unsafe fn load(base: *const u8, dtype: Dtype, p: i64) -> u8 {
    // SAFETY: the caller's promise.
    let code = unsafe { subbyte::load(base, dtype.bits(), p) };
    if dtype.kind() == Kind::Signed { sign_extend_nibble(code) } else { code }
}

/// # Safety
/// `len` elements from `p` are valid, and `len` bytes at `dst`.
pub(crate) unsafe fn unpack(
    level: Level,
    dst: *mut u8,
    (base, p): (*const u8, i64),
    dtype: Dtype,
    len: usize,
) {
    let run = Run::new(dtype.bits(), p, len);
    let (to, from) = (dst.wrapping_add(run.head), base.wrapping_add(run.first_byte));
    // SAFETY: the run's ends and whole bytes cover exactly the `len` elements.
    unsafe {
        run.ends().for_each(|i| dst.add(i).write(load(base, dtype, p + i as i64)));
        if dtype == Dtype::Bit {
            return unpack_bits(level, to, from, run.bytes);
        }
        let sign = if dtype.kind() == Kind::Signed { 8 } else { 0 };
        level.run(
            #[inline(always)]
            move || {
                for i in 0..run.bytes {
                    let byte = from.add(i).read();
                    to.add(2 * i).write(((byte & 15) ^ sign).wrapping_sub(sign));
                    to.add(2 * i + 1).write(((byte >> 4) ^ sign).wrapping_sub(sign));
                }
            },
        );
    }
}

/// # Safety
/// `len` elements from `p` are valid and writable, and `len` bytes at `src` are valid.
pub(crate) unsafe fn pack(
    level: Level,
    (base, p): (*mut u8, i64),
    src: *const u8,
    bits: usize,
    len: usize,
) {
    let run = Run::new(bits, p, len);
    let (to, from) = (base.wrapping_add(run.first_byte), src.wrapping_add(run.head));
    // SAFETY: the run's ends and whole bytes cover exactly the `len` elements.
    unsafe {
        for i in run.ends() {
            subbyte::store(base, bits, p + i as i64, subbyte::code(bits, src.add(i).read()));
        }
        if bits == 1 {
            return pack_bits(level, to, from, run.bytes);
        }
        level.run(
            #[inline(always)]
            move || {
                for i in 0..run.bytes {
                    let pair = from.cast::<u16>().add(i).read_unaligned() & 0x0F0F;
                    to.add(i).write((pair | (pair >> 4)) as u8);
                }
            },
        );
    }
}

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
/// Bit k of byte k.
const DIAGONAL: u64 = 0x8040_2010_0804_0201;

/// 1 in each byte that is not zero.
#[inline(always)]
fn nonzero_bytes(word: u64) -> u64 {
    const LOW_SEVEN: u64 = 0x7F * EACH_BYTE;
    ((((word & LOW_SEVEN) + LOW_SEVEN) | word) >> 7) & EACH_BYTE
}

unsafe fn unpack_bits(level: Level, to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: the caller's `bytes` bytes unpack to 8 times as many.
    unsafe {
        let done = if level.is_vector() { vector::unpack_bits(to, from, bytes) } else { 0 };
        for i in done..bytes {
            let spread = (u64::from(from.add(i).read()) * EACH_BYTE) & DIAGONAL;
            to.cast::<u64>().add(i).write_unaligned(nonzero_bytes(spread));
        }
    }
}

unsafe fn pack_bits(level: Level, to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: the caller's `bytes` bytes pack from 8 times as many.
    unsafe {
        let done = if level.is_vector() { vector::pack_bits(to, from, bytes) } else { 0 };
        for i in done..bytes {
            let ones = nonzero_bytes(from.cast::<u64>().add(i).read_unaligned());
            // The product gathers bit 0 of byte k into bit 56 + k.
            to.add(i).write((ones.wrapping_mul(DIAGONAL.swap_bytes()) >> 56) as u8);
        }
    }
}

/// Each function does a prefix of the packed bytes, and returns its length.
#[cfg(target_arch = "x86_64")]
mod vector {
    use super::{DIAGONAL, EACH_BYTE};
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx2")]
    pub(super) unsafe fn unpack_bits(to: *mut u8, from: *const u8, bytes: usize) -> usize {
        let each = EACH_BYTE as i64;
        let source_byte = _mm256_setr_epi64x(0, each, 2 * each, 3 * each);
        for i in 0..bytes / 4 {
            // SAFETY: four bytes in, 32 out, inside the caller's ranges.
            unsafe {
                let word = _mm256_set1_epi32(from.cast::<i32>().add(i).read_unaligned());
                let spread = _mm256_shuffle_epi8(word, source_byte);
                let bits = _mm256_and_si256(spread, _mm256_set1_epi64x(DIAGONAL as i64));
                let ones = _mm256_min_epu8(bits, _mm256_set1_epi8(1));
                _mm256_storeu_si256(to.cast::<__m256i>().add(i), ones);
            }
        }
        bytes / 4 * 4
    }

    #[target_feature(enable = "avx2")]
    pub(super) unsafe fn pack_bits(to: *mut u8, from: *const u8, bytes: usize) -> usize {
        for i in 0..bytes / 4 {
            // SAFETY: 32 bytes in, four out, inside the caller's ranges.
            unsafe {
                let elements = _mm256_loadu_si256(from.cast::<__m256i>().add(i));
                let zeros =
                    _mm256_movemask_epi8(_mm256_cmpeq_epi8(elements, _mm256_setzero_si256()));
                to.cast::<i32>().add(i).write_unaligned(!zeros);
            }
        }
        bytes / 4 * 4
    }
}

/// Elsewhere the 64-bit multiplications do it all.
#[cfg(not(target_arch = "x86_64"))]
mod vector {
    pub(super) use self::unpack_bits as pack_bits;

    pub(super) unsafe fn unpack_bits(_: *mut u8, _: *const u8, _: usize) -> usize {
        0
    }
}
