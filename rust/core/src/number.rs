//! What each operation means for the types that the processor computes in.

use crate::element::{Bool, Complex, Scalar};
use crate::{Dtype, Kind};

/// The dtype in which elements of `dtype` are computed. Only narrow floats need converting: an
/// unpacked 4-bit integer is already a byte, and packing keeps its low bits.
#[inline]
pub fn computed_as(dtype: Dtype) -> Dtype {
    match dtype {
        Dtype::Int4 => Dtype::Int8,
        Dtype::Uint4 => Dtype::Uint8,
        Dtype::Bit => Dtype::Bool,
        _ if dtype.kind() == Kind::Float && dtype.bits() < 32 => Dtype::Float32,
        _ => dtype,
    }
}

pub trait Arithmetic: Scalar {
    /// Adding it changes nothing, not even the sign of a zero.
    const NOTHING: Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    fn neg(self) -> Self;
    fn abs(self) -> Self;
}

/// A NaN wins both ways, and -0 is below +0, so the order of a reduction does not show.
pub trait Ordered: Scalar {
    const LEAST: Self;
    const GREATEST: Self;
    fn less(self, other: Self) -> bool;
    fn minimum(self, other: Self) -> Self;
    fn maximum(self, other: Self) -> Self;
}

macro_rules! methods {
    ($($name:ident($a:ident $(, $b:ident)?) -> $result:ty = $value:expr;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $b: Self)?) -> $result {
            let $a = self;
            $value
        }
    )*};
}

macro_rules! integers {
    ($($T:ty),*) => {$(
        impl Arithmetic for $T {
            const NOTHING: Self = 0;
            methods! {
                add(a, b) -> Self = a.wrapping_add(b);
                sub(a, b) -> Self = a.wrapping_sub(b);
                mul(a, b) -> Self = a.wrapping_mul(b);
                div(a, b) -> Self = if b == 0 { 0 } else { a.wrapping_div(b) };
                neg(a) -> Self = a.wrapping_neg();
                abs(a) -> Self = a.abs_diff(0) as Self;
            }
        }

        impl Ordered for $T {
            const LEAST: Self = Self::MIN;
            const GREATEST: Self = Self::MAX;
            methods! {
                less(a, b) -> bool = a < b;
                minimum(a, b) -> Self = a.min(b);
                maximum(a, b) -> Self = a.max(b);
            }
        }
    )*};
}
integers!(i64, u64, i32, u32, i16, u16, i8, u8);

impl Ordered for Bool {
    const LEAST: Self = Bool::new(false);
    const GREATEST: Self = Bool::new(true);
    methods! {
        less(a, b) -> bool = !a.get() & b.get();
        minimum(a, b) -> Self = Bool::new(a.get() & b.get());
        maximum(a, b) -> Self = Bool::new(a.get() | b.get());
    }
}

macro_rules! floats {
    ($($T:ty),*) => {$(
        impl Arithmetic for $T {
            const NOTHING: Self = -0.0;
            methods! {
                add(a, b) -> Self = a + b;
                sub(a, b) -> Self = a - b;
                mul(a, b) -> Self = a * b;
                div(a, b) -> Self = a / b;
                neg(a) -> Self = -a;
                abs(a) -> Self = <$T>::abs(a);
            }
        }

        impl Ordered for $T {
            const LEAST: Self = Self::NEG_INFINITY;
            const GREATEST: Self = Self::INFINITY;
            methods! {
                less(a, b) -> bool = a < b;
                // The two selects differ only for zeros and NaNs, where joining bits is right.
                minimum(a, b) -> Self =
                    Self::from_bits((if a < b { a } else { b }).to_bits() | (if b < a { b } else { a }).to_bits());
                maximum(a, b) -> Self = -Ordered::minimum(-a, -b);
            }
        }

        impl Arithmetic for Complex<$T> {
            const NOTHING: Self = Complex { re: -0.0, im: -0.0 };
            methods! {
                add(a, b) -> Self = Complex { re: a.re + b.re, im: a.im + b.im };
                sub(a, b) -> Self = Complex { re: a.re - b.re, im: a.im - b.im };
                mul(a, b) -> Self = Complex { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re };
                // Smith's method: dividing by the larger part first cannot overflow needlessly.
                div(a, b) -> Self = if b.re == 0.0 && b.im == 0.0 {
                    Complex { re: a.re / 0.0, im: a.im / 0.0 }
                } else if b.re.abs() >= b.im.abs() {
                    let ratio = b.im / b.re;
                    let scale = b.re + b.im * ratio;
                    Complex { re: (a.re + a.im * ratio) / scale, im: (a.im - a.re * ratio) / scale }
                } else {
                    let ratio = b.re / b.im;
                    let scale = b.im + b.re * ratio;
                    Complex { re: (a.re * ratio + a.im) / scale, im: (a.im * ratio - a.re) / scale }
                };
                neg(a) -> Self = Complex { re: -a.re, im: -a.im };
                // Not the C library's `hypot`, whose last bit differs from one system to the next.
                abs(a) -> Self = {
                    let (x, y) = (a.re.abs(), a.im.abs());
                    let (large, small) = if x < y { (y, x) } else { (x, y) };
                    let ratio = if small == 0.0 { 0.0 } else { small / large };
                    let is_infinite = x == <$T>::INFINITY || y == <$T>::INFINITY;
                    let re = if is_infinite { <$T>::INFINITY } else { large * (1.0 + ratio * ratio).sqrt() };
                    Complex { re, im: 0.0 }
                };
            }
        }
    )*};
}
floats!(f64, f32);

/// `Some($body)`, with `$T` standing for a computed dtype's type, if that is in the family.
#[macro_export]
macro_rules! in_family {
    (floats, $($rest:tt)*) => { $crate::in_family!([Float64 f64, Float32 f32] $($rest)*) };
    (arithmetic, $($rest:tt)*) => {
        $crate::in_family!(@reals [Complex128 $crate::element::Complex<f64>,
            Complex64 $crate::element::Complex<f32>] $($rest)*)
    };
    (ordered, $($rest:tt)*) => { $crate::in_family!(@reals [Bool $crate::element::Bool] $($rest)*) };
    (all, $($rest:tt)*) => {
        $crate::in_family!(@reals [Complex128 $crate::element::Complex<f64>,
            Complex64 $crate::element::Complex<f32>, Bool $crate::element::Bool] $($rest)*)
    };
    (@reals [$($more:tt)*] $($rest:tt)*) => {
        $crate::in_family!([Float64 f64, Float32 f32, Int64 i64, Uint64 u64, Int32 i32, Uint32 u32,
            Int16 i16, Uint16 u16, Int8 i8, Uint8 u8, $($more)*] $($rest)*)
    };
    ([$($variant:ident $scalar:ty),*] $dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $($crate::Dtype::$variant => {
                type $T = $scalar;
                Some($body)
            })*
            _ => None,
        }
    };
}
