//! The primitives at the processor's own types.

use crate::number::{
    Arithmetic, Bitwise, Float, Integer, Number, Ordered, Real, Truth, Value, greater_float,
    integer_magnitude, lesser_float, number_sign,
};
use nx_array_core::element::{Bool, Complex, Scalar};

/// A type that the host computes in.
pub trait Native: Value<Truth = bool, Index = i64, Place = i32> {
    /// How an array holds it: `Self`, except for `bool`, since an array's byte may have any value.
    type Stored: Scalar;

    fn load(stored: Self::Stored) -> Self;
    fn store(self) -> Self::Stored;
}

/// Defines methods that are always inlined, each as one expression. `$a` stands for `self`.
macro_rules! inlined {
    ($($name:ident($($a:ident $(, $b:ident)?)?) -> $result:ty = $value:expr;)*) => {
        $(inlined!(@one $name($($a $(, $b)?)?) -> $result = $value);)*
    };
    (@one $name:ident() -> $result:ty = $value:expr) => {
        #[inline(always)]
        fn $name() -> $result { $value }
    };
    (@one $name:ident($a:ident $(, $b:ident)?) -> $result:ty = $value:expr) => {
        #[inline(always)]
        fn $name(self $(, $b: Self)?) -> $result {
            let $a = self;
            $value
        }
    };
}

macro_rules! values {
    ($($T:ty),*) => {$(
        impl Value for $T {
            type Truth = bool;
            type Index = i64;
            type Place = i32;

            #[inline(always)]
            fn select(test: bool, yes: Self, no: Self) -> Self {
                if test { yes } else { no }
            }

            #[inline(always)]
            fn index_of(place: i32) -> i64 { place.into() }
        }
    )*};
}
values!(f64, f32, i64, u64, i32, u32, i16, u16, i8, u8, bool);

macro_rules! stored_as_they_are {
    ($($T:ty),*) => {$(
        impl Native for $T {
            type Stored = Self;

            #[inline(always)]
            fn load(stored: Self) -> Self { stored }

            inlined! { store(a) -> Self = a; }
        }
    )*};
}
stored_as_they_are!(f64, f32, i64, u64, i32, u32, i16, u16, i8, u8, Complex<f64>, Complex<f32>);

impl Native for bool {
    type Stored = Bool;

    #[inline(always)]
    fn load(stored: Bool) -> bool {
        stored.get()
    }

    inlined! { store(a) -> Bool = Bool::new(a); }
}

impl Truth for bool {}

impl Number for bool {
    inlined! {
        equals(a, b) -> bool = a == b;
        plus(a, b) -> bool = a | b;
        times(a, b) -> bool = a & b;
        magnitude(a) -> bool = a;
    }
}

impl Ordered for bool {
    inlined! {
        least() -> bool = false;
        greatest() -> bool = true;
        is_below(a, b) -> bool = !a & b;
        is_at_most(a, b) -> bool = !a | b;
        sign(a) -> bool = a;
    }
}

macro_rules! bitwise {
    ($($T:ty),*) => {$(
        impl Bitwise for $T {
            inlined! {
                and(a, b) -> Self = a & b;
                or(a, b) -> Self = a | b;
                xor(a, b) -> Self = a ^ b;
                complement(a) -> Self = !a;
            }
        }
    )*};
}
bitwise!(i64, u64, i32, u32, i16, u16, i8, u8, bool);

/// The low bits of the truncated quotient, if both have at most 32 bits and `b` is not 0. Floats
/// divide those exactly enough, and a register at a time, which integers cannot.
#[inline(always)]
fn short_quotient(a: i64, b: i64, bits: u32) -> i64 {
    // Adding one and a half of the last place's power puts an integer in the low bits.
    match bits {
        ..=16 => ((a as f32 / b as f32).trunc() + 12582912.0).to_bits().into(),
        _ => ((a as f64 / b as f64).trunc() + 6755399441055744.0).to_bits() as i64,
    }
}

macro_rules! integers {
    ($($T:ty),*) => {$(
        impl Number for $T {
            inlined! {
                equals(a, b) -> bool = a == b;
                plus(a, b) -> Self = a.wrapping_add(b);
                times(a, b) -> Self = a.wrapping_mul(b);
                magnitude(a) -> Self = integer_magnitude(a);
            }
        }

        impl Arithmetic for $T {
            inlined! {
                zero() -> Self = 0;
                one() -> Self = 1;
                minus(a, b) -> Self = a.wrapping_sub(b);
                over(a, b) -> Self = match Self::BITS {
                    64 => if b == 0 { 0 } else { a.wrapping_div(b) },
                    bits => {
                        let quotient = short_quotient(a as i64, b as i64, bits) as Self;
                        Self::select(b == 0, 0, quotient)
                    }
                };
                negated(a) -> Self = a.wrapping_neg();
            }
        }

        impl Ordered for $T {
            inlined! {
                least() -> Self = Self::MIN;
                greatest() -> Self = Self::MAX;
                is_below(a, b) -> bool = a < b;
                is_at_most(a, b) -> bool = a <= b;
                sign(a) -> Self = number_sign(a);
            }
        }

        impl Real for $T {
            inlined! {
                remainder(a, b) -> Self = Self::select(b == 0, 0, a.minus(a.over(b).times(b)));
            }
        }

        impl Integer for $T {
            const WIDTH: i64 = Self::BITS as i64;

            #[inline(always)]
            fn of(constant: i64) -> Self { constant as Self }

            inlined! {
                shifted_left(a, count) -> Self = a.wrapping_shl(count as u32);
                shifted_right(a, count) -> Self = a.wrapping_shr(count as u32);
            }
        }
    )*};
}
integers!(i64, u64, i32, u32, i16, u16, i8, u8);

macro_rules! floats {
    ($($T:ty: $Bits:ty),*) => {$(
        impl Number for $T {
            inlined! {
                equals(a, b) -> bool = a == b;
                plus(a, b) -> Self = a + b;
                times(a, b) -> Self = a * b;
                magnitude(a) -> Self = a.abs();
            }
        }

        impl Arithmetic for $T {
            inlined! {
                zero() -> Self = -0.0;
                one() -> Self = 1.0;
                minus(a, b) -> Self = a - b;
                over(a, b) -> Self = a / b;
                negated(a) -> Self = -a;
            }
        }

        impl Ordered for $T {
            inlined! {
                least() -> Self = Self::NEG_INFINITY;
                greatest() -> Self = Self::INFINITY;
                is_below(a, b) -> bool = a < b;
                is_at_most(a, b) -> bool = a <= b;
                sign(a) -> Self = number_sign(a);
                lesser(a, b) -> Self = lesser_float(a, b);
                greater(a, b) -> Self = greater_float(a, b);
            }
        }

        impl Real for $T {
            inlined! { remainder(a, b) -> Self = a % b; }
        }

        impl Float for $T {
            type Bits = $Bits;
            const DIGITS: i32 = Self::MANTISSA_DIGITS as i32;
            const MAX_EXPONENT: i32 = Self::MAX_EXP;

            #[inline(always)]
            fn of(constant: f64) -> Self { constant as Self }

            #[inline(always)]
            fn of_index(index: i64) -> Self { index as Self }

            #[inline(always)]
            fn of_bits(bits: $Bits) -> Self { Self::from_bits(bits as _) }

            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                <$T>::mul_add(self, factor, addend)
            }

            inlined! {
                bits(a) -> $Bits = a.to_bits() as $Bits;
                square_root(a) -> Self = a.sqrt();
                nearest_integer(a) -> Self = a.round_ties_even();
            }
        }
    )*};
}
floats!(f64: i64, f32: i32);
