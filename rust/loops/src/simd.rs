//! Choosing an instruction set at run time.

use std::mem::MaybeUninit;

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level(usize);

/// Every level of this architecture. Each has all the instructions of those before it.
const NAMES: &[&str] = if cfg!(target_arch = "x86_64") {
    &["portable", "avx2", "avx512"]
} else if cfg!(target_arch = "aarch64") {
    &["portable", "neon"]
} else {
    &["portable"]
};

impl Level {
    /// Plain Rust, for any processor.
    pub const PORTABLE: Level = Level(0);

    #[inline]
    pub fn best() -> Level {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt)*) => { true $(& is_x86_feature_detected!($feature))* };
            }
            let has_avx512 = has!("avx512f" "avx512bw" "avx512dq" "avx512vl");
            Level(if has!("avx2" "f16c" "fma" "popcnt") { 1 + usize::from(has_avx512) } else { 0 })
        }
        #[cfg(not(target_arch = "x86_64"))]
        Level(NAMES.len() - 1)
    }

    pub fn available() -> Vec<Level> {
        (0..=Level::best().0).map(Level).collect()
    }

    /// The names of the levels that this processor lacks.
    pub fn missing() -> &'static [&'static str] {
        &NAMES[Level::best().0 + 1..]
    }

    /// At least AVX2 with F16C and FMA on x86-64; NEON on AArch64.
    #[inline(always)]
    pub fn is_vector(self) -> bool {
        self.0 >= 1
    }

    /// AVX-512 with its F, BW, DQ and VL parts.
    #[inline(always)]
    pub fn is_wide(self) -> bool {
        self.0 >= 2
    }

    pub fn name(self) -> &'static str {
        NAMES[self.0]
    }

    /// Runs `body` compiled for this level, or for AVX2 if it is AVX-512. Only what is inlined into
    /// it gains from that.
    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.is_vector() {
            #[target_feature(enable = "avx2,f16c,fma,popcnt")]
            fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
                body()
            }
            // SAFETY: a level is at most `best`, which found these features.
            return unsafe { with_avx2(body) };
        }
        body()
    }

    /// [`Level::run`], with one more copy of `body` for AVX-512. That costs build time, and gains
    /// only where arithmetic is the limit and memory is not.
    #[inline(always)]
    pub fn run_wide<R>(self, body: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.is_wide() {
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,popcnt")]
            fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
                body()
            }
            // SAFETY: a level is at most `best`, which found these features.
            return unsafe { with_avx512(body) };
        }
        self.run(body)
    }
}

/// Keeps the compiler from vectorising the loop that this is in. A loop whose each round is one
/// register's work would otherwise be vectorised across its rounds too, by slow gathers.
#[inline(always)]
pub fn one_round_at_a_time() {
    #[cfg(all(not(miri), any(target_arch = "x86_64", target_arch = "aarch64")))]
    // SAFETY: it is no instruction.
    unsafe {
        std::arch::asm!("", options(nomem, nostack, preserves_flags));
    }
}

/// Asks for the cache line at any address, valid or not.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address.addr(), options(nostack, nomem));
    }
    let _ = address;
}

/// [`prefetch`], into the first cache.
#[inline(always)]
pub fn prefetch_near(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(address);
}

/// Room on the stack, which starts on a cache line.
#[repr(align(64))]
pub struct Aligned<const BYTES: usize>(MaybeUninit<[u8; BYTES]>);

impl<const BYTES: usize> Aligned<BYTES> {
    #[inline(always)]
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Aligned(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub fn as_ptr<T>(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}

pub const CACHE_LINE: usize = 64;
/// How far ahead of a sequential read to prefetch. Memory then stays busy through a short pause in
/// the reading.
pub const READ_AHEAD: usize = 4096;

/// How far to prefetch in rows of so many bytes that are `pitch` apart: whole rows, since what lies
/// between them is never read.
#[inline(always)]
pub fn rows_ahead(row_bytes: usize, pitch: isize) -> isize {
    READ_AHEAD.div_ceil(row_bytes) as isize * pitch
}

/// [`prefetch_near`], for bytes that are wanted within a few kilobytes of reading.
#[inline(always)]
pub fn prefetch_bytes(start: *const u8, len: usize) {
    for line in 0..len.div_ceil(CACHE_LINE) {
        prefetch_near(start.wrapping_add(line * CACHE_LINE));
    }
}

/// [`prefetch_bytes`] so far on from `start`, unless that is 0.
#[inline(always)]
pub fn prefetch_ahead(start: *const u8, ahead: isize, len: usize) {
    if ahead != 0 {
        prefetch_bytes(start.wrapping_offset(ahead), len);
    }
}
