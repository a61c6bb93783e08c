//! Floats narrower than `f32`, bit by bit. Every choice is a select, so that loops vectorise.

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7F80_0000;
const QUIET_NAN: u32 = 0x7FC0_0000;

/// What a format keeps at the top of its range.
#[derive(Clone, Copy, PartialEq)]
enum Top {
    /// Infinity and NaNs with a payload, which conversions keep as F16C does.
    IeeeWithPayload,
    /// Infinity and NaN.
    Ieee,
    /// One NaN and no infinity.
    NanOnly,
    Finite,
}

#[derive(Clone, Copy)]
pub(crate) struct Format {
    exponent: u32,
    mantissa: u32,
    top: Top,
}

pub(crate) const F16: Format = Format { exponent: 5, mantissa: 10, top: Top::IeeeWithPayload };
pub(crate) const E5M2: Format = Format { exponent: 5, mantissa: 2, top: Top::Ieee };
pub(crate) const E4M3: Format = Format { exponent: 4, mantissa: 3, top: Top::NanOnly };
pub(crate) const E2M1: Format = Format { exponent: 2, mantissa: 1, top: Top::Finite };

impl Format {
    const fn sign_bit(self) -> u32 {
        self.exponent + self.mantissa
    }

    const fn dropped_bits(self) -> u32 {
        23 - self.mantissa
    }

    /// The difference between `f32`'s exponent bias and this format's, shifted into `f32`'s
    /// exponent field.
    const fn rebias(self) -> u32 {
        (128 - (1 << (self.exponent - 1))) << 23
    }

    /// The code that too large a magnitude gets.
    const fn ceiling(self) -> u32 {
        match self.top {
            Top::Ieee | Top::IeeeWithPayload => ((1 << self.exponent) - 1) << self.mantissa,
            Top::NanOnly => (1 << self.sign_bit()) - 2,
            Top::Finite => (1 << self.sign_bit()) - 1,
        }
    }

    /// The `f32` whose last place is this format's smallest subnormal. Adding it to a small value
    /// makes the hardware round that, and leaves the subnormal's code in the low bits.
    const fn subnormal_anchor(self) -> f32 {
        f32::from_bits(self.rebias() + ((1 + self.dropped_bits()) << 23))
    }

    #[inline(always)]
    pub(crate) fn encode(self, x: f32) -> u32 {
        let shift = self.dropped_bits();
        let magnitude = x.to_bits() & !SIGN;
        let sign = (x.to_bits() & SIGN) >> (31 - self.sign_bit());
        let half_to_even = (1 << (shift - 1)) - 1 + ((magnitude >> shift) & 1);
        let normal = (magnitude + half_to_even).wrapping_sub(self.rebias()) >> shift;
        let anchor = self.subnormal_anchor();
        let subnormal = (x.abs() + anchor).to_bits().wrapping_sub(anchor.to_bits());
        let is_subnormal = (magnitude as i32) < (self.rebias() + (1 << 23)) as i32;
        let code = if is_subnormal { subnormal } else { normal }.min(self.ceiling());
        let quiet = self.ceiling() | (1 << (self.mantissa - 1));
        let nan = match self.top {
            Top::IeeeWithPayload => sign | quiet | ((magnitude & 0x7F_FFFF) >> shift),
            Top::Ieee => sign | quiet,
            Top::NanOnly => sign | (self.ceiling() + 1),
            Top::Finite => 0,
        };
        if magnitude as i32 > INFINITY as i32 { nan } else { sign | code }
    }

    #[inline(always)]
    pub(crate) fn decode(self, code: u32) -> f32 {
        let magnitude = code & ((1 << self.sign_bit()) - 1);
        let sign = (code << (31 - self.sign_bit())) & SIGN;
        let widened = magnitude << self.dropped_bits();
        let anchor = self.subnormal_anchor();
        let subnormal = (f32::from_bits(anchor.to_bits() + magnitude) - anchor).to_bits();
        let is_subnormal = (magnitude as i32) < 1 << self.mantissa;
        let finite = if is_subnormal { subnormal } else { widened + self.rebias() };
        let is_nan = magnitude as i32 > self.ceiling() as i32;
        let bits = match self.top {
            Top::IeeeWithPayload if is_nan => QUIET_NAN | widened,
            Top::Ieee | Top::NanOnly if is_nan => QUIET_NAN,
            Top::Ieee | Top::IeeeWithPayload if magnitude == self.ceiling() => INFINITY,
            _ => finite,
        };
        f32::from_bits(sign | bits)
    }
}

#[inline(always)]
pub(crate) fn encode_bf16(x: f32) -> u32 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add(0x7FFF + ((bits >> 16) & 1));
    (if x.is_nan() { (bits & SIGN) | QUIET_NAN } else { rounded }) >> 16
}

#[inline(always)]
pub(crate) fn decode_bf16(code: u32) -> f32 {
    let x = f32::from_bits(code << 16);
    if x.is_nan() { f32::from_bits(x.to_bits() | QUIET_NAN) } else { x }
}

/// The code of 2^-127, the least E8M0, is 0. As an `f32` it is subnormal, with these bits.
const LEAST_E8M0: u32 = 1 << 22;

/// The nearest power of two, with ties going up. What is not positive is NaN.
#[inline(always)]
pub(crate) fn encode_e8m0(x: f32) -> u32 {
    let bits = x.to_bits();
    let nearest = (bits.wrapping_add(1 << 22) >> 23).min(0xFE);
    let code = if bits < LEAST_E8M0 / 2 * 3 { 0 } else { nearest };
    if bits.wrapping_sub(1) < INFINITY { code } else { 0xFF }
}

#[inline(always)]
pub(crate) fn decode_e8m0(code: u32) -> f32 {
    f32::from_bits(if code == 0xFF { QUIET_NAN } else { (code << 23).max(LEAST_E8M0) })
}

/// Narrows with rounding to odd: it truncates, and sets the last bit if that was inexact. Rounding
/// the result to a narrower float then gives what rounding `x` directly would.
#[inline(always)]
pub(crate) fn f64_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    let (back, exact) = (f64::from(nearest).abs(), x.abs());
    let truncated = nearest.to_bits() - u32::from(back > exact);
    f32::from_bits(truncated | u32::from(back > exact) | u32::from(back < exact))
}

/// Rounds to odd, as [`f64_to_odd`] does.
#[inline(always)]
fn u64_to_odd_f64(x: u64) -> f64 {
    const BELOW_F64: u64 = 0x7FF;
    let sticky = (x | ((x & BELOW_F64) + BELOW_F64)) & !BELOW_F64;
    (if x >> 53 == 0 { x } else { sticky }) as f64
}

#[inline(always)]
pub(crate) fn u64_to_odd(x: u64) -> f32 {
    f64_to_odd(u64_to_odd_f64(x))
}

/// `x as f32`. On AArch64, LLVM vectorises that by way of `f64`, and so rounds twice.
#[inline(always)]
pub(crate) fn u64_to_f32(x: u64) -> f32 {
    if cfg!(target_arch = "aarch64") { u64_to_odd_f64(x) as f32 } else { x as f32 }
}

/// As [`u64_to_f32`].
#[inline(always)]
pub(crate) fn i64_to_f32(x: i64) -> f32 {
    if !cfg!(target_arch = "aarch64") {
        return x as f32;
    }
    let magnitude = u64_to_f32(x.unsigned_abs());
    if x < 0 { -magnitude } else { magnitude }
}
