//! Elements of 1 and 4 bits. Element p starts at bit `p * bits`, least significant first.
//!
//! A byte that a run owns whole is plain memory. Any other is read with an atomic load and written
//! with a compare-and-swap, so threads that write neighbours lose nothing.
//!
//! Every function here requires that the bytes of the elements it names are valid.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Replaces the masked bits of an atomic byte. It is a macro so that the tests can run the same
/// code on loom's atomics.
#[macro_export]
#[doc(hidden)]
macro_rules! put_masked {
    ($byte:expr, $mask:expr, $set:expr) => {{
        let relaxed = ::std::sync::atomic::Ordering::Relaxed;
        let _ = $byte.fetch_update(relaxed, relaxed, |old| Some((old & !$mask) | ($set & $mask)));
    }};
}

/// The byte that holds element `p`, the element's shift in it, and its unshifted mask.
#[inline(always)]
pub fn locate(bits: usize, p: i64) -> (usize, u32, u8) {
    let bit = p as usize * bits;
    (bit / 8, (bit % 8) as u32, (1 << bits) - 1)
}

/// # Safety
/// See the module.
#[inline(always)]
pub unsafe fn load(base: *const u8, bits: usize, p: i64) -> u8 {
    let (byte, shift, mask) = locate(bits, p);
    // SAFETY: the byte is valid, and a relaxed load is allowed on read-only pages.
    (unsafe { AtomicU8::from_ptr(base.add(byte).cast_mut()) }.load(Relaxed) >> shift) & mask
}

/// Stores the low bits of `value`.
///
/// # Safety
/// See the module.
#[inline(always)]
pub unsafe fn store(base: *mut u8, bits: usize, p: i64, value: u8) {
    let (byte, shift, mask) = locate(bits, p);
    // SAFETY: the byte is valid.
    put_masked!(unsafe { AtomicU8::from_ptr(base.add(byte)) }, mask << shift, value << shift);
}

/// The bits to store for an element that is given as a whole byte. For `bit`, any byte but 0 is 1.
#[inline(always)]
pub fn code(bits: usize, byte: u8) -> u8 {
    if bits == 1 { u8::from(byte != 0) } else { byte & 15 }
}

#[inline(always)]
pub fn sign_extend_nibble(nibble: u8) -> u8 {
    ((nibble & 15) ^ 8).wrapping_sub(8)
}

/// A run of elements: a head before its first whole byte, whole bytes, and a tail.
pub struct Run {
    pub head: usize,
    pub first_byte: usize,
    pub bytes: usize,
    /// The index in the run of the tail's first element.
    pub tail: usize,
    len: usize,
}

impl Run {
    #[inline(always)]
    pub fn new(bits: usize, p: i64, len: usize) -> Run {
        // Shifts, since `bits` is seldom a constant and a division would show.
        let per_byte_log = 3 - bits.trailing_zeros();
        let head = ((p as usize).wrapping_neg() & ((1 << per_byte_log) - 1)).min(len);
        let bytes = (len - head) >> per_byte_log;
        let first_byte = (p as usize + head) >> per_byte_log;
        Run { head, first_byte, bytes, tail: head + (bytes << per_byte_log), len }
    }

    /// The indices of the elements in the head and the tail.
    #[inline(always)]
    pub fn ends(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.head).chain(self.tail..self.len)
    }
}

/// Copies `src[from]`, `src[from + step]`, … to `dst[to]`, `dst[to + 1]`, ….
///
/// # Safety
/// See the module. The two runs share no byte, or are the same run.
pub unsafe fn copy_run(
    (dst, to): (*mut u8, i64),
    (src, from, step): (*const u8, i64, i64),
    len: usize,
    bits: usize,
) {
    let run = Run::new(bits, to, len);
    // SAFETY: every index below is of an element of the runs, or of a byte that holds one. Out of
    // phase, the elements of a whole byte of `dst` straddle two bytes of `src`.
    unsafe {
        let element = |i: usize| load(src, bits, from + i as i64 * step);
        run.ends().for_each(|i| store(dst, bits, to + i as i64, element(i)));
        if run.bytes == 0 {
            return;
        }
        let whole = dst.add(run.first_byte);
        if step != 1 {
            let per_byte = 8 / bits;
            for byte in 0..run.bytes {
                let first = run.head + byte * per_byte;
                let packed = (0..per_byte).fold(0, |all, k| all | element(first + k) << (k * bits));
                whole.add(byte).write(packed);
            }
            return;
        }
        let (first_byte, shift, _) = locate(bits, from + run.head as i64);
        let source = src.add(first_byte);
        if shift == 0 {
            return whole.copy_from(source, run.bytes);
        }
        let shared = |byte: usize| AtomicU8::from_ptr(source.add(byte).cast_mut()).load(Relaxed);
        let join = |low: u8, high: u8| (low >> shift) | (high << (8 - shift));
        for byte in [0, run.bytes - 1] {
            whole.add(byte).write(join(shared(byte), shared(byte + 1)));
        }
        for byte in 1..run.bytes - 1 {
            whole.add(byte).write(join(source.add(byte).read(), source.add(byte + 1).read()));
        }
    }
}
