//! The conversion rule, written naively and sharing nothing with the library.

use nx_array_core::{Dtype, Kind};

#[derive(Clone, Copy, Debug)]
enum Real {
    Integer(i128),
    Float(f64),
}

/// A float format: exponent bits, mantissa bits, and the greatest finite code.
#[derive(Clone, Copy)]
struct Format(i32, i32, u128);

fn format(dtype: Dtype) -> Option<Format> {
    Some(match dtype {
        Dtype::Float64 | Dtype::Complex128 => Format(11, 52, (0x7FF << 52) - 1),
        Dtype::Float32 | Dtype::Complex64 => Format(8, 23, 0x7F7F_FFFF),
        Dtype::Float16 => Format(5, 10, 0x7BFF),
        Dtype::Bfloat16 => Format(8, 7, 0x7F7F),
        Dtype::Float8E4m3fn => Format(4, 3, 0x7E),
        Dtype::Float8E5m2 => Format(5, 2, 0x7B),
        Dtype::Float4E2m1fn => Format(2, 1, 7),
        _ => return None,
    })
}

impl Format {
    fn sign(self) -> u128 {
        1 << (self.0 + self.1)
    }

    fn has_infinity(self) -> bool {
        self.0 >= 5
    }

    /// The value of a positive code, as if the format had no top.
    fn magnitude(self, code: u128) -> f64 {
        let Format(e, m, _) = self;
        let (exponent, fraction) = ((code >> m) as i32, (code & ((1 << m) - 1)) as f64);
        let significand = fraction / 2f64.powi(m) + if exponent > 0 { 1.0 } else { 0.0 };
        significand * 2f64.powi(exponent.max(1) - (1 << (e - 1)) + 1)
    }

    fn decode(self, code: u128) -> f64 {
        let magnitude = match code & (self.sign() - 1) {
            finite if finite <= self.2 => self.magnitude(finite),
            next if next == self.2 + 1 && self.has_infinity() => f64::INFINITY,
            _ => f64::NAN,
        };
        magnitude.copysign(if code & self.sign() == 0 { 1.0 } else { -1.0 })
    }

    /// The nearest code, by bisection.
    fn nearest(self, x: f64) -> u128 {
        let (mut low, mut high) = (0, self.2 + u128::from(self.has_infinity()));
        while low < high {
            let code = (low + high) / 2;
            let tie = (self.magnitude(code) + self.magnitude(code + 1)) / 2.0;
            let goes_up = x.abs() > tie || (x.abs() == tie && code % 2 == 1);
            (low, high) = if goes_up { (code + 1, high) } else { (low, code) };
        }
        low | if x.is_sign_negative() { self.sign() } else { 0 }
    }

    fn holds(self, code: u128, real: Real) -> bool {
        match real {
            Real::Float(x) if x.is_nan() && self.0 == 2 => code == 0,
            Real::Float(x) if x.is_nan() => {
                let stored = self.decode(code);
                stored.is_nan() && stored.is_sign_negative() == x.is_sign_negative()
            }
            Real::Float(x) if self.0 == 11 => code == x.to_bits().into(),
            Real::Integer(n) if self.0 == 11 => code == (n as f64).to_bits().into(),
            Real::Float(x) => code == self.nearest(x),
            Real::Integer(n) => {
                // Far below the last place, only whether some bit is set matters.
                let (size, low) = (n.abs(), if n.abs() >> 53 == 0 { 0 } else { 0xFFF });
                let size = size & !low | if size & low == 0 { 0 } else { low + 1 };
                code == self.nearest((size * n.signum()) as f64)
            }
        }
    }
}

/// The value of an E8M0.
fn power_of_two(code: u128) -> f64 {
    if code == 0xFF { f64::NAN } else { 2f64.powi(code as i32 - 127) }
}

fn nearest_power_of_two(real: Real) -> u128 {
    let x = match real {
        // Its top two bits decide, and rounding must not carry into them.
        Real::Integer(n) => (if n >> 53 > 0 { n & !0xFFF } else { n }) as f64,
        Real::Float(x) => x,
    };
    let is_passed = |&code: &u128| x >= 1.5 * power_of_two(code);
    if x > 0.0 { (0..0xFE).filter(is_passed).count() as u128 } else { 0xFF }
}

fn halves(dtype: Dtype, code: u128) -> (u128, u128) {
    let half = dtype.bits() / 2;
    if dtype.kind() == Kind::Complex { (code & ((1 << half) - 1), code >> half) } else { (code, 0) }
}

fn decode(dtype: Dtype, code: u128) -> Real {
    let unused = 128 - dtype.bits();
    match (format(dtype), dtype.kind()) {
        (_, Kind::Float) if dtype == Dtype::Float8E8m0fnu => Real::Float(power_of_two(code)),
        (Some(format), _) => Real::Float(format.decode(code)),
        (_, Kind::Signed) => Real::Integer((code << unused) as i128 >> unused),
        (_, Kind::Boolean) => Real::Integer((code != 0).into()),
        _ => Real::Integer(code as i128),
    }
}

/// Whether `output` is what the rule makes of `input`. A NaN's payload is free.
pub fn allows((from, input): (Dtype, u128), (to, output): (Dtype, u128)) -> bool {
    let (re, im) = halves(from, input);
    let re = decode(from, re);
    let im = if from.kind() == Kind::Complex { decode(from, im) } else { Real::Integer(0) };
    if to == Dtype::Float8E8m0fnu {
        return output == nearest_power_of_two(re);
    }
    if let Some(format) = format(to) {
        let (out_re, out_im) = halves(to, output);
        return format.holds(out_re, re) && (to.kind() == Kind::Float || format.holds(out_im, im));
    }
    let is_zero = |real| matches!(real, Real::Integer(0) | Real::Float(0.0));
    if to.kind() == Kind::Boolean {
        return output == u128::from(!(is_zero(re) && is_zero(im)));
    }
    let count = 1i128 << to.bits();
    let least = if to.kind() == Kind::Signed { -count / 2 } else { 0 };
    let integer = match re {
        Real::Integer(n) => n,
        Real::Float(x) => (x as i128).clamp(least, least + count - 1),
    };
    output as i128 == integer.rem_euclid(count)
}

/// Codes where conversions go wrong: around each power of two, each tie, and the ends.
pub fn edge_codes(dtype: Dtype) -> Vec<u128> {
    let bits = if dtype.kind() == Kind::Complex { dtype.bits() / 2 } else { dtype.bits() };
    if bits <= 8 {
        return (0..1 << bits).collect();
    }
    let ties = |unit: u128, top: u32| {
        [1, 2, 3, 4, 8, 11, 24, 53]
            .map(|kept| unit + (1u128 << top >> kept))
            .into_iter()
            .chain([unit])
    };
    let codes: Vec<u128> = match format(dtype) {
        Some(format @ Format(e, m, greatest)) => {
            let exponents = [-150, -134, -126, -25, -14, -10, -6, -2, -1, 0, 1, 2, 3, 4, 7, 8, 15];
            let biased = (exponents.into_iter().chain([16, 31, 32, 63, 64, 127, 128]))
                .map(|exponent| (exponent + (1 << (e - 1)) - 1).clamp(0, (1 << e) - 1) as u128);
            (biased.flat_map(|exponent| ties(exponent << m, m as u32)))
                .chain([0, greatest + 1, format.sign() - 1])
                .flat_map(|code| [code, code | format.sign()])
                .collect()
        }
        None => (0..bits as u32)
            .flat_map(|top| ties(1 << top, top))
            .flat_map(|code| [code, code.wrapping_neg()])
            .collect(),
    };
    let around = |code: u128| [code.wrapping_sub(1), code, code.wrapping_add(1)];
    let real = codes.into_iter().flat_map(around).map(|code| code & ((1 << bits) - 1));
    match dtype.kind() {
        Kind::Complex => real.flat_map(|code| [code, code << bits, code << bits | code]).collect(),
        _ => real.collect(),
    }
}
