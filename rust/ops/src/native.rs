//! The primitives at the processor's own types.

use crate::number::{
    Arithmetic, Float, Number, Ordered, Truth, Value, greater_float, integer_magnitude,
    lesser_float,
};
use nx_array_core::element::{Bool, Complex, Scalar};

/// A type that the host computes in.
pub trait Native: Value<Truth = bool, Index = i64> {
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

            #[inline(always)]
            fn select(test: bool, yes: Self, no: Self) -> Self {
                if test { yes } else { no }
            }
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
                minus(a, b) -> Self = a.wrapping_sub(b);
                over(a, b) -> Self = if b == 0 { 0 } else { a.wrapping_div(b) };
                negated(a) -> Self = a.wrapping_neg();
            }
        }

        impl Ordered for $T {
            inlined! {
                least() -> Self = Self::MIN;
                greatest() -> Self = Self::MAX;
                is_below(a, b) -> bool = a < b;
            }
        }
    )*};
}
integers!(i64, u64, i32, u32, i16, u16, i8, u8);

macro_rules! floats {
    ($($T:ty),*) => {$(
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
                lesser(a, b) -> Self = lesser_float(a, b);
                greater(a, b) -> Self = greater_float(a, b);
            }
        }

        impl Float for $T {
            #[inline(always)]
            fn of(constant: f64) -> Self { constant as Self }

            inlined! {
                square_root(a) -> Self = a.sqrt();
                nearest_integer(a) -> Self = a.round_ties_even();
                or_bits(a, b) -> Self = Self::from_bits(a.to_bits() | b.to_bits());
            }
        }
    )*};
}
floats!(f64, f32);
