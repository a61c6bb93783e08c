//! The element formats.

use std::ops::Range;

/// What sort of values a dtype holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Float,
    Complex,
    Signed,
    Unsigned,
    Boolean,
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $bits:literal $kind:ident,)*) => {
        /// An element format. The codes are those of `nx_dtype.h`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        #[non_exhaustive]
        pub enum Dtype {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        /// Every dtype, in code order.
        pub const DTYPES: [Dtype; 22] = [$(Dtype::$variant),*];

        impl Dtype {
            /// The name that OCaml's `Dtype.name` gives.
            pub const fn name(self) -> &'static str {
                match self { $(Dtype::$variant => $name,)* }
            }

            /// The size of one element, in bits.
            #[inline]
            pub const fn bits(self) -> usize {
                // A `match` can compile to an indirect jump.
                const BITS: &[u8] = &[$($bits),*];
                BITS[self as usize] as usize
            }

            #[doc(hidden)]
            #[inline]
            pub const fn kind(self) -> Kind {
                match self { $(Dtype::$variant => Kind::$kind,)* }
            }
        }
    };
}

dtypes! {
    Float64 "float64" 64 Float,
    Float32 "float32" 32 Float,
    Float16 "float16" 16 Float,
    Bfloat16 "bfloat16" 16 Float,
    Float8E4m3fn "float8_e4m3fn" 8 Float,
    Float8E5m2 "float8_e5m2" 8 Float,
    Float4E2m1fn "float4_e2m1fn" 4 Float,
    Int64 "int64" 64 Signed,
    Uint64 "uint64" 64 Unsigned,
    Int32 "int32" 32 Signed,
    Uint32 "uint32" 32 Unsigned,
    Int16 "int16" 16 Signed,
    Uint16 "uint16" 16 Unsigned,
    Int8 "int8" 8 Signed,
    Uint8 "uint8" 8 Unsigned,
    Int4 "int4" 4 Signed,
    Uint4 "uint4" 4 Unsigned,
    Complex128 "complex128" 128 Complex,
    Complex64 "complex64" 64 Complex,
    Bool "bool" 8 Boolean,
    Bit "bit" 1 Boolean,
    Float8E8m0fnu "float8_e8m0fnu" 8 Float,
}

#[doc(hidden)]
impl Dtype {
    #[inline]
    pub fn from_code(code: i64) -> Option<Dtype> {
        DTYPES.get(code as usize).copied()
    }

    /// Bytes that one element takes outside an array, where a sub-byte one has a byte to itself.
    #[inline]
    pub const fn width(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// Whether several elements share a byte.
    #[inline]
    pub const fn is_packed(self) -> bool {
        self.bits() < 8
    }

    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    #[inline]
    pub const fn alignment(self) -> usize {
        match self.kind() {
            Kind::Complex => self.width() / 2,
            _ => self.width(),
        }
    }

    /// A dtype of the same size and alignment, whose loads and stores change no bit.
    #[inline]
    pub const fn as_bits(self) -> Dtype {
        match self.bits() {
            _ if matches!(self.kind(), Kind::Complex) => self,
            1 => Dtype::Bit,
            4 => Dtype::Uint4,
            8 => Dtype::Uint8,
            16 => Dtype::Uint16,
            32 => Dtype::Uint32,
            _ => Dtype::Uint64,
        }
    }

    /// Bytes for `count` elements, rounded up. `count` is at most `MAX_NUMEL`.
    #[inline]
    pub const fn bytes(self, count: i64) -> usize {
        (count as usize * self.bits() + 7) >> 3
    }

    /// The bytes that hold the elements at these positions, counted from position 0. Packed
    /// elements may share the first and the last with their neighbours.
    #[inline]
    pub const fn byte_range(self, positions: Range<i64>) -> Range<u64> {
        positions.start as u64 * self.bits() as u64 / 8..self.bytes(positions.end) as u64
    }

    /// The least and greatest values of an integer dtype.
    #[inline]
    pub const fn integer_range(self) -> (i128, i128) {
        match self.kind() {
            Kind::Signed => (-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1),
            _ => (0, (1 << self.bits()) - 1),
        }
    }

    /// The greatest finite value of a float dtype.
    pub fn greatest_float(self) -> Option<f64> {
        Some(match self {
            Dtype::Float64 => f64::MAX,
            Dtype::Float32 => f32::MAX.into(),
            Dtype::Float16 => half::f16::MAX.into(),
            Dtype::Bfloat16 => half::bf16::MAX.into(),
            Dtype::Float8E4m3fn => 448.0,
            Dtype::Float8E5m2 => 57344.0,
            Dtype::Float4E2m1fn => 6.0,
            Dtype::Float8E8m0fnu => 2f64.powi(127),
            _ => return None,
        })
    }

    /// Whether it is a float with no sign, no zero and no mantissa.
    pub const fn is_only_an_exponent(self) -> bool {
        matches!(self, Dtype::Float8E8m0fnu)
    }
}

impl std::fmt::Display for Dtype {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
