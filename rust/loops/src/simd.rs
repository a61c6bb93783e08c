//! Choosing an instruction set at run time.

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    is_vector: bool,
}

impl Level {
    /// Plain Rust, for any processor.
    pub const PORTABLE: Level = Level { is_vector: false };

    #[inline]
    pub fn best() -> Level {
        #[cfg(target_arch = "x86_64")]
        let is_vector = is_x86_feature_detected!("avx2")
            & is_x86_feature_detected!("f16c")
            & is_x86_feature_detected!("fma");
        #[cfg(not(target_arch = "x86_64"))]
        let is_vector = cfg!(target_arch = "aarch64");
        Level { is_vector }
    }

    pub fn available() -> Vec<Level> {
        let mut levels = vec![Level::PORTABLE, Level::best()];
        levels.dedup();
        levels
    }

    /// AVX2 with F16C and FMA on x86-64; NEON on AArch64.
    #[inline(always)]
    pub fn is_vector(self) -> bool {
        self.is_vector
    }

    pub fn name(self) -> &'static str {
        match self.is_vector {
            false => "portable",
            true if cfg!(target_arch = "x86_64") => "avx2",
            true => "neon",
        }
    }

    /// Runs `body` compiled for this level. Only what is inlined into it gains from that.
    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.is_vector {
            #[target_feature(enable = "avx2,f16c,fma")]
            fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
                body()
            }
            // SAFETY: only `best` sets `is_vector`, after finding these features.
            return unsafe { with_avx2(body) };
        }
        body()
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

pub const CACHE_LINE: usize = 64;

#[inline(always)]
pub fn prefetch_bytes(start: *const u8, len: usize) {
    for line in 0..len.div_ceil(CACHE_LINE) {
        prefetch(start.wrapping_add(line * CACHE_LINE));
    }
}
