//! From a dtype, known at run time, to a back end's code for a definition at that type.
//!
//! Each trait of [`crate::number`] has a *family* here, of the same name: the types at which a
//! definition with that bound is compiled.

use nx_array_core::Dtype;
use nx_array_core::element::Complex;

/// What a back end makes of the definition `D` for elements that the host would compute as `T`.
pub trait Instance<D, T> {
    fn make() -> Self;
}

/// A back end that makes nothing, to ask whether a dtype is in a family.
impl<D, T> Instance<D, T> for () {
    fn make() {}
}

macro_rules! families {
    ($($(#[$doc:meta])* $family:ident: $($dtype:ident $T:ty),*;)*) => {$(
        $(#[$doc])*
        pub trait $family<D>: Sized {
            /// `None` if the dtype is not in the family.
            fn at(computed: Dtype) -> Option<Self>;
        }

        impl<D, B: Sized $(+ Instance<D, $T>)*> $family<D> for B {
            #[inline]
            fn at(computed: Dtype) -> Option<B> {
                match computed {
                    $(Dtype::$dtype => Some(<B as Instance<D, $T>>::make()),)*
                    _ => None,
                }
            }
        }
    )*};
}

families! {
    /// These definitions only move bits, so one type of each width and alignment serves.
    Value: Uint64 u64, Uint32 u32, Uint16 u16, Uint8 u8, Bool bool,
        Complex128 Complex<f64>, Complex64 Complex<f32>;
    Number: Float64 f64, Float32 f32, Int64 i64, Uint64 u64, Int32 i32, Uint32 u32, Int16 i16,
        Uint16 u16, Int8 i8, Uint8 u8, Complex128 Complex<f64>, Complex64 Complex<f32>, Bool bool;
    Arithmetic: Float64 f64, Float32 f32, Int64 i64, Uint64 u64, Int32 i32, Uint32 u32, Int16 i16,
        Uint16 u16, Int8 i8, Uint8 u8, Complex128 Complex<f64>, Complex64 Complex<f32>;
    Ordered: Float64 f64, Float32 f32, Int64 i64, Uint64 u64, Int32 i32, Uint32 u32, Int16 i16,
        Uint16 u16, Int8 i8, Uint8 u8, Bool bool;
    Ring: Float64 f64, Float32 f32, Int64 u64, Uint64 u64, Int32 u32, Uint32 u32, Int16 u16,
        Uint16 u16, Int8 u8, Uint8 u8, Complex128 Complex<f64>, Complex64 Complex<f32>;
    Conjugate: Complex128 Complex<f64>, Complex64 Complex<f32>;
    Real: Float64 f64, Float32 f32, Int64 i64, Uint64 u64, Int32 i32, Uint32 u32, Int16 i16,
        Uint16 u16, Int8 i8, Uint8 u8;
    Bitwise: Int64 u64, Uint64 u64, Int32 u32, Uint32 u32, Int16 u16, Uint16 u16, Int8 u8,
        Uint8 u8, Bool bool;
    Integer: Int64 i64, Uint64 u64, Int32 i32, Uint32 u32, Int16 i16, Uint16 u16, Int8 i8,
        Uint8 u8;
    Truth: Bool bool;
    Float: Float64 f64, Float32 f32;
    Maths: Float64 f64, Float32 f32;
}
