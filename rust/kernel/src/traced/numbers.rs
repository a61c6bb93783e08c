//! The primitives of `nx_array_ops::number`, for traced values. Each records its step on the tape.

use super::{Symbolic, Traceable, Traced, carrier, read, record};
use crate::body::{Sure, both, choose};
use crate::ir::{Binary, Expr, Type};
use nx_array_core::Dtype;
use nx_array_core::element::{Complex, Scalar};
use nx_array_ops::native::Native;
use nx_array_ops::number::{
    Arithmetic, Bitwise, Float, Integer, Number, Ordered, Real, Truth, Value, integer_magnitude,
    number_sign,
};
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// Records `step` of some values. Not generic, so that each use of a primitive costs one call.
fn derive(dtype: Dtype, places: &[usize], step: &dyn Fn(&[Expr]) -> Expr) -> usize {
    record(&step(&places.iter().copied().map(read).collect::<Vec<_>>()), dtype)
}

fn binary(dtype: Dtype, op: Binary, a: usize, b: usize) -> usize {
    derive(dtype, &[a, b], &|x| x[0].binary(op, &x[1]).sure())
}

fn intrinsic(dtype: Dtype, name: &str, places: &[usize]) -> usize {
    derive(dtype, places, &|x| Expr::intrinsic(name, x.to_vec()).sure())
}

fn negated(dtype: Dtype, a: usize) -> usize {
    derive(dtype, &[a], &|x| x[0].negated().sure())
}

fn complement(dtype: Dtype, a: usize) -> usize {
    derive(dtype, &[a], &|x| x[0].complement().sure())
}

fn bitcast(to: Dtype, a: usize) -> usize {
    derive(to, &[a], &|x| x[0].bitcast().sure())
}

fn select(dtype: Dtype, places: [usize; 3]) -> usize {
    derive(dtype, &places, &|x| choose(&x[0], &x[1], &x[2]))
}

impl<T: Native> Value for Traced<T> {
    type Truth = Traced<bool>;
    type Index = Traced<i64>;
    type Place = Traced<i32>;

    fn select(test: Traced<bool>, yes: Self, no: Self) -> Self {
        Traced::at(select(T::Stored::DTYPE, [test.0, yes.0, no.0]))
    }

    fn index_of(place: Traced<i32>) -> Traced<i64> {
        Traced::of_expr(&place.to_expr())
    }
}

/// Defines methods that each record one binary operator of the IR.
macro_rules! binaries {
    ($($name:ident -> $result:ty = $op:ident;)*) => {$(
        fn $name(self, other: Self) -> $result {
            Traced::at(binary(<$result>::DTYPE, Binary::$op, self.0, other.0))
        }
    )*};
}

/// What integers and floats share, given the text of what they do not.
macro_rules! numbers {
    ($T:ty: magnitude $magnitude:expr, zero $zero:expr, ordered { $($ordered:item)* }) => {
        impl Traceable for $T {
            type Symbol = Traced<$T>;
        }

        impl Number for Traced<$T> {
            binaries! { equals -> Traced<bool> = Eq; plus -> Self = Add; times -> Self = Mul; }

            fn magnitude(self) -> Self {
                $magnitude(self)
            }
        }

        impl Arithmetic for Traced<$T> {
            binaries! { minus -> Self = Sub; over -> Self = Div; }

            fn zero() -> Self {
                $zero
            }

            fn one() -> Self {
                Self::of_expr(&Expr::i32(1))
            }

            fn negated(self) -> Self {
                Traced::at(negated(Self::DTYPE, self.0))
            }
        }

        impl Ordered for Traced<$T> {
            binaries! { is_below -> Traced<bool> = Lt; is_at_most -> Traced<bool> = Le; }
            fn sign(self) -> Self { number_sign(self) }
            $($ordered)*
        }
    };
}

fn integer<T: Native>(value: i64) -> Traced<T> {
    Traced::of_expr(&Expr::integer(&carrier(T::Stored::DTYPE), value).sure())
}

macro_rules! integers {
    ($($T:ty),*) => {$(
        numbers!($T: magnitude integer_magnitude, zero integer(0), ordered {
            fn least() -> Self { integer(<$T>::MIN as i64) }
            fn greatest() -> Self { integer(<$T>::MAX as i64) }
        });

        impl Real for Traced<$T> { binaries! { remainder -> Self = Rem; } }

        impl Bitwise for Traced<$T> {
            binaries! { and -> Self = And; or -> Self = Or; xor -> Self = Xor; }
            fn complement(self) -> Self { Traced::at(complement(Self::DTYPE, self.0)) }
        }

        impl Integer for Traced<$T> {
            const WIDTH: i64 = <$T>::BITS as i64;
            fn of(constant: i64) -> Self { integer(constant) }
            binaries! { shifted_left -> Self = Shl; shifted_right -> Self = Shr; }
        }
    )*};
}
integers!(i64, u64, i32, u32, i16, u16, i8, u8);

fn float_magnitude<T: Native>(a: Traced<T>) -> Traced<T> {
    Traced::at(intrinsic(T::Stored::DTYPE, "fabs", &[a.0]))
}

macro_rules! floats {
    ($($T:ty: $Bits:ty),*) => {$(
        numbers!($T: magnitude float_magnitude, zero Self::of(-0.0), ordered {
            fn least() -> Self { Self::of(f64::NEG_INFINITY) }
            fn greatest() -> Self { Self::of(f64::INFINITY) }
            binaries! { lesser -> Self = Min; greater -> Self = Max; }
        });

        impl Traceable for Complex<$T> {
            type Symbol = Complex<Traced<$T>>;
        }

        impl Add for Traced<$T> { type Output = Self; binaries! { add -> Self = Add; } }
        impl Sub for Traced<$T> { type Output = Self; binaries! { sub -> Self = Sub; } }
        impl Mul for Traced<$T> { type Output = Self; binaries! { mul -> Self = Mul; } }
        impl Div for Traced<$T> { type Output = Self; binaries! { div -> Self = Div; } }

        impl Neg for Traced<$T> {
            type Output = Self;

            fn neg(self) -> Self {
                self.negated()
            }
        }

        impl Real for Traced<$T> {
            fn remainder(self, other: Self) -> Self {
                Traced::at(intrinsic(Self::DTYPE, "fmod", &[self.0, other.0]))
            }
        }

        impl Float for Traced<$T> {
            type Bits = Traced<$Bits>;
            const DIGITS: i32 = <$T as Float>::DIGITS;
            const MAX_EXPONENT: i32 = <$T as Float>::MAX_EXPONENT;

            fn of(constant: f64) -> Self {
                Self::of_expr(&Expr::float(&Type::Scalar(Self::DTYPE), constant).sure())
            }

            fn square_root(self) -> Self {
                Traced::at(intrinsic(Self::DTYPE, "sqrt", &[self.0]))
            }

            fn nearest_integer(self) -> Self {
                Traced::at(intrinsic(Self::DTYPE, "rint", &[self.0]))
            }

            fn mul_add(self, factor: Self, addend: Self) -> Self {
                Traced::at(intrinsic(Self::DTYPE, "fma", &[self.0, factor.0, addend.0]))
            }

            fn of_index(index: Traced<i64>) -> Self { Self::of_expr(&index.to_expr()) }
            fn of_bits(bits: Self::Bits) -> Self { Traced::at(bitcast(Self::DTYPE, bits.0)) }
            fn bits(self) -> Self::Bits { Traced::at(bitcast(Self::Bits::DTYPE, self.0)) }
        }
    )*};
}
floats!(f64: i64, f32: i32);

impl Traceable for bool {
    type Symbol = Traced<bool>;
}

impl Truth for Traced<bool> {}

impl BitAnd for Traced<bool> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self::of_expr(&both(&self.to_expr(), &other.to_expr()))
    }
}

impl BitOr for Traced<bool> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::select(self, Self::greatest(), other)
    }
}

impl Not for Traced<bool> {
    type Output = Self;

    fn not(self) -> Self {
        Self::of_expr(&self.to_expr().complement().sure())
    }
}

impl Number for Traced<bool> {
    binaries! { equals -> Self = Eq; }

    fn plus(self, other: Self) -> Self {
        self | other
    }

    fn times(self, other: Self) -> Self {
        self & other
    }

    fn magnitude(self) -> Self {
        self
    }
}

impl Ordered for Traced<bool> {
    fn least() -> Self {
        Self::of_expr(&Expr::bool(false))
    }

    fn greatest() -> Self {
        Self::of_expr(&Expr::bool(true))
    }

    fn is_below(self, other: Self) -> Self::Truth {
        !self & other
    }

    fn is_at_most(self, other: Self) -> Self::Truth {
        !self | other
    }

    fn sign(self) -> Self {
        self
    }
}

impl Bitwise for Traced<bool> {
    binaries! { xor -> Self = Ne; }

    fn and(self, other: Self) -> Self {
        self & other
    }

    fn or(self, other: Self) -> Self {
        self | other
    }

    fn complement(self) -> Self {
        !self
    }
}
