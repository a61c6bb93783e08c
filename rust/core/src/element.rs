//! One Rust type for each dtype, and the conversions between them that `Ops.cast` makes.
//!
//! Every real element widens exactly to one of five *hubs*: `f32`, `f64`, `i32`, `i64` and `u64`.
//! Every element is made from any hub with at most one rounding. So the conversions take code
//! linear in the number of dtypes, and not in the number of pairs.

use crate::Dtype;
use crate::minifloat::{self, E2M1, E4M3, E5M2, F16, f64_to_odd, u64_to_odd};
use bytemuck::{Pod, Zeroable};
pub use half::{bf16, f16};

#[cfg(feature = "num-complex")]
mod other_complex;

mod sealed {
    pub trait Sealed {}
}

macro_rules! seal {
    ($($T:ty),*) => { $(impl sealed::Sealed for $T {})* };
}
seal!(f64, f32, f16, bf16, F8E4M3, F8E5M2, F8E8M0, F4E2M1, Complex<f64>, Complex<f32>);
seal!(i64, u64, i32, u32, i16, u16, i8, u8, I4, U4, Bool, Bit);

/// An element outside its array. A sub-byte one has a byte to itself.
///
/// Only this module implements it, because loads and stores trust that a type has the width and
/// the alignment of its `DTYPE`.
pub trait Scalar: sealed::Sealed + Pod + Send + Sync {
    const DTYPE: Dtype;
    type Hub: Hub;

    /// The exact value; of a complex number, the real part.
    fn widen(self) -> Self::Hub;
    fn from_f32(x: f32) -> Self;
    fn from_f64(x: f64) -> Self;
    fn from_i64(x: i64) -> Self;
    fn from_u64(x: u64) -> Self;

    #[inline(always)]
    fn from_i32(x: i32) -> Self {
        Self::from_i64(x.into())
    }

    #[inline(always)]
    fn from_complex<H: Hub>(z: Complex<H>) -> Self {
        z.re.narrow()
    }

    /// Converts as `Ops.cast` does.
    #[inline(always)]
    fn convert<T: Scalar>(self) -> T {
        self.widen().narrow()
    }
}

/// A type that holds the values of several dtypes exactly.
pub trait Hub: Scalar {
    fn narrow<T: Scalar>(self) -> T;
}

macro_rules! hubs {
    ($($hub:ty => $from:ident),*) => {$(
        impl Hub for $hub {
            #[inline(always)]
            fn narrow<T: Scalar>(self) -> T { T::$from(self) }
        }
    )*};
}
hubs!(f32 => from_f32, f64 => from_f64, i32 => from_i32, i64 => from_i64, u64 => from_u64);

/// Defines the named constructors, each as the same expression of its argument.
macro_rules! from_each {
    ($($from:ident: $hub:ty),* => |$x:ident| $value:expr) => {$(
        #[inline(always)]
        fn $from($x: $hub) -> Self { $value }
    )*};
}

macro_rules! widens {
    ($dtype:ident to $hub:ty: |$x:ident| $value:expr) => {
        const DTYPE: Dtype = {
            assert!(size_of::<Self>() == Dtype::$dtype.width());
            assert!(align_of::<Self>() == Dtype::$dtype.alignment());
            Dtype::$dtype
        };
        type Hub = $hub;
        #[inline(always)]
        fn widen(self) -> $hub {
            let $x = self;
            $value
        }
    };
}

macro_rules! byte_elements {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $name(u8);

        // SAFETY: a transparent byte, and every method accepts all 256 values.
        unsafe impl Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl Pod for $name {}

        impl PartialEq for $name {
            #[inline]
            fn eq(&self, other: &Self) -> bool { self.widen() == other.widen() }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.widen().fmt(f)
            }
        }
    )*};
}

byte_elements! {
    /// An 8-bit float with 3 mantissa bits, no infinity, and 448 as its greatest value.
    F8E4M3,
    /// An 8-bit float with 2 mantissa bits, infinities, and 57344 as its greatest finite value.
    F8E5M2,
    /// An 8-bit power of two, from 2^-127 to 2^127, or NaN. It has no sign and no zero.
    F8E8M0,
    /// A 4-bit float: ±0, 0.5, 1, 1.5, 2, 3, 4 and 6.
    F4E2M1,
    /// An integer from -8 to 7.
    I4,
    /// An integer from 0 to 15.
    U4,
    /// A truth value stored in a byte, true when that is not zero.
    Bool,
    /// A truth value stored in one bit.
    Bit,
}

/// A complex number, laid out as C's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Complex<T> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

// SAFETY: two fields of one plain type leave no padding and admit every bit pattern.
unsafe impl<T: Pod> Zeroable for Complex<T> {}
// SAFETY: as above.
unsafe impl<T: Pod> Pod for Complex<T> {}

macro_rules! wide_floats {
    ($($float:ty: $dtype:ident, $complex:ident, $of_i64:expr, $of_u64:expr;)*) => {$(
        impl Scalar for $float {
            widens!($dtype to $float: |x| x);
            from_each!(from_f32: f32, from_f64: f64, from_i32: i32 => |x| x as $float);
            from_each!(from_i64: i64 => |x| $of_i64(x));
            from_each!(from_u64: u64 => |x| $of_u64(x));
        }

        impl Scalar for Complex<$float> {
            widens!($complex to $float: |z| z.re);
            from_each!(from_f32: f32, from_f64: f64, from_i32: i32, from_i64: i64, from_u64: u64
                => |x| Complex { re: x.narrow(), im: 0.0 });

            #[inline(always)]
            fn from_complex<H: Hub>(z: Complex<H>) -> Self {
                Complex { re: z.re.narrow(), im: z.im.narrow() }
            }

            #[inline(always)]
            fn convert<T: Scalar>(self) -> T { T::from_complex(self) }
        }
    )*};
}

wide_floats! {
    f64: Float64, Complex128, |x| x as f64, |x| x as f64;
    f32: Float32, Complex64, minifloat::i64_to_f32, minifloat::u64_to_f32;
}

macro_rules! narrow_floats {
    ($($float:ty: $dtype:ident, $code:ty, $encode:expr, $decode:expr;)*) => {$(
        impl Scalar for $float {
            widens!($dtype to f32: |x| $decode(bytemuck::cast::<Self, $code>(x).into()));
            from_each!(from_f32: f32 => |x| bytemuck::cast($encode(x) as $code));
            from_each!(from_f64: f64, from_i32: i32 => |x| Scalar::from_f32(f64_to_odd(x as f64)));
            from_each!(from_u64: u64 => |x| Scalar::from_f32(u64_to_odd(x)));
            from_each!(from_i64: i64 => |x| {
                let magnitude = u64_to_odd(x.unsigned_abs());
                Scalar::from_f32(if x < 0 { -magnitude } else { magnitude })
            });
        }
    )*};
}

narrow_floats! {
    f16: Float16, u16, |x| F16.encode(x), |code| F16.decode(code);
    bf16: Bfloat16, u16, minifloat::encode_bf16, minifloat::decode_bf16;
    F8E4M3: Float8E4m3fn, u8, |x| E4M3.encode(x), |code| E4M3.decode(code);
    F8E5M2: Float8E5m2, u8, |x| E5M2.encode(x), |code| E5M2.decode(code);
    F8E8M0: Float8E8m0fnu, u8, minifloat::encode_e8m0, minifloat::decode_e8m0;
    F4E2M1: Float4E2m1fn, u8, |x| E2M1.encode(x), |code| E2M1.decode(code);
}

/// Truncates `x`, saturating at `$dtype`'s range, with NaN giving 0. Unlike `as`, this vectorises.
macro_rules! truncate {
    ($x:ident: $float:ty, $dtype:expr, $integer:ty) => {{
        const RANGE: (i128, i128) = $dtype.integer_range();
        const LEAST: $float = RANGE.0 as $float;
        const LIMIT: $float = (RANGE.1 + 1) as $float;
        let floored = if $x > LEAST { $x } else { LEAST };
        let inside = if $x < LIMIT { floored } else { 0.0 };
        // SAFETY: `inside` is a number in `LEAST..LIMIT`, a range within the integer's.
        let truncated = unsafe { inside.to_int_unchecked::<$integer>() };
        if $x >= LIMIT { RANGE.1 as $integer } else { truncated }
    }};
}

macro_rules! small_integers {
    ($($integer:ty: $dtype:ident, |$x:ident| $widen:expr, $low_bits:expr;)*) => {$(
        impl Scalar for $integer {
            widens!($dtype to i32: |$x| $widen);
            from_each!(from_i32: i32, from_i64: i64, from_u64: u64 => |$x| $low_bits);
            from_each!(from_f32: f32 => |x| Self::from_i32(truncate!(x: f32, Dtype::$dtype, i32)));
            from_each!(from_f64: f64 => |x| Self::from_i32(truncate!(x: f64, Dtype::$dtype, i32)));
        }
    )*};
}

small_integers! {
    i32: Int32, |x| x, x as i32;
    i16: Int16, |x| x.into(), x as i16;
    u16: Uint16, |x| x.into(), x as u16;
    i8: Int8, |x| x.into(), x as i8;
    u8: Uint8, |x| x.into(), x as u8;
    I4: Int4, |x| ((x.0 << 4) as i8 >> 4).into(), I4((((x as u8) << 4) as i8 >> 4) as u8);
    U4: Uint4, |x| (x.0 & 15).into(), U4(x as u8 & 15);
}

macro_rules! large_integers {
    ($($integer:ty: $dtype:ident, $hub:ty;)*) => {$(
        impl Scalar for $integer {
            widens!($dtype to $hub: |x| x as $hub);
            from_each!(from_i64: i64, from_u64: u64 => |x| x as $integer);
            from_each!(from_f32: f32 => |x| truncate!(x: f32, Dtype::$dtype, $integer));
            from_each!(from_f64: f64 => |x| truncate!(x: f64, Dtype::$dtype, $integer));
        }
    )*};
}

large_integers! {
    i64: Int64, i64;
    u64: Uint64, u64;
    u32: Uint32, i64;
}

macro_rules! booleans {
    ($($boolean:ident),*) => {$(
        impl Scalar for $boolean {
            widens!($boolean to i32: |x| x.get().into());
            from_each!(from_f32: f32, from_f64: f64 => |x| Self::new(x != 0.0));
            from_each!(from_i32: i32, from_i64: i64, from_u64: u64 => |x| Self::new(x != 0));

            #[inline(always)]
            fn from_complex<H: Hub>(z: Complex<H>) -> Self {
                Self::new(z.re.narrow::<Self>().get() | z.im.narrow::<Self>().get())
            }
        }

        impl $boolean {
            /// The element that stands for `value`.
            #[inline(always)]
            pub const fn new(value: bool) -> Self { Self(value as u8) }

            /// The truth value.
            #[inline(always)]
            pub const fn get(self) -> bool { self.0 != 0 }
        }
    )*};
}

booleans!(Bool, Bit);

/// Evaluates `$body` with `$T` standing for the dtype's element type.
#[macro_export]
macro_rules! with_scalar {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_scalar!(@arms $dtype, $T, $body,
            Float64 f64, Float32 f32, Float16 $crate::element::f16,
            Bfloat16 $crate::element::bf16, Float8E4m3fn $crate::element::F8E4M3,
            Float8E5m2 $crate::element::F8E5M2, Float4E2m1fn $crate::element::F4E2M1,
            Int64 i64, Uint64 u64, Int32 i32, Uint32 u32, Int16 i16, Uint16 u16, Int8 i8, Uint8 u8,
            Int4 $crate::element::I4, Uint4 $crate::element::U4,
            Complex128 $crate::element::Complex<f64>, Complex64 $crate::element::Complex<f32>,
            Bool $crate::element::Bool, Bit $crate::element::Bit,
            Float8E8m0fnu $crate::element::F8E8M0)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $scalar:ty),*) => {
        match $dtype {
            $($crate::Dtype::$variant => {
                type $T = $scalar;
                $body
            })*
            #[allow(unreachable_patterns)]
            _ => unreachable!("every dtype is listed"),
        }
    };
}
