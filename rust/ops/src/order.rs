//! The order in which elements are sorted.
//!
//! An element's *code* is its bits, as an integer that is at least as wide. Its *rank* is a signed
//! integer of that type. Equal elements have equal ranks, so a sort needs to know no dtype.

use crate::number::Integer;
use nx_array_core::{AnyElement, Dtype, Kind, Result, require};

#[derive(Clone, Copy)]
pub struct Order {
    pub dtype: Dtype,
    pub is_descending: bool,
    /// The code's highest bit, unless it is a truth value's.
    sign: i64,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    /// `flipped` makes the code unsigned.
    Integer { flipped: i64 },
    /// A sign and a magnitude. All the magnitudes above the greatest have one rank: a float's NaNs,
    /// or the bytes that are true.
    Float { magnitude: i64, greatest: i64 },
}

impl Order {
    pub fn new(dtype: Dtype, is_descending: bool) -> Result<Order> {
        require!(dtype.kind() != Kind::Complex, "{dtype} has no order: sort a part, or the moduli");
        let top = 1i64 << (dtype.bits() - 1);
        let (sign, form) = match dtype.kind() {
            // With no sign, the codes are already in order, and the one NaN is last.
            Kind::Float if !dtype.is_only_an_exponent() => {
                // A format that has no infinity saturates.
                let greatest = AnyElement::of_float(dtype, f64::INFINITY).bits as i64;
                (top, Form::Float { magnitude: top.wrapping_sub(1), greatest })
            }
            Kind::Signed => (top, Form::Integer { flipped: top }),
            _ if dtype == Dtype::Bool => (0, Form::Float { magnitude: 0xff, greatest: 0 }),
            _ => (top, Form::Integer { flipped: 0 }),
        };
        Ok(Order { dtype, is_descending, sign, form })
    }

    /// The low bits of a constant.
    #[inline(always)]
    fn of<N: Integer>(constant: i64) -> N {
        N::of(constant << (64 - N::WIDTH) >> (64 - N::WIDTH))
    }

    #[inline(always)]
    fn directed<N: Integer>(&self, rank: N) -> N {
        rank.xor(N::of(-i64::from(self.is_descending)))
    }

    #[inline(always)]
    pub fn rank<N: Integer>(&self, code: N) -> N {
        let (sign, zero) = (Order::of::<N>(self.sign), N::of(0));
        self.directed(match self.form {
            Form::Integer { flipped } => code.xor(Order::of(flipped)).minus(sign),
            Form::Float { magnitude, greatest } => {
                let size = code.and(Order::of(magnitude));
                let signed = N::select(code.and(sign).equals(zero), size, size.negated());
                let is_beyond = size.is_below(zero) | N::of(greatest).is_below(size);
                N::select(is_beyond, N::of(greatest + 1), signed)
            }
        })
    }

    /// A code that has this rank. It is the only one, unless the rank is [shared](Order::shared).
    #[inline(always)]
    pub fn code<N: Integer>(&self, rank: N) -> N {
        let (rank, sign) = (self.directed(rank), Order::of::<N>(self.sign));
        match self.form {
            Form::Integer { flipped } => rank.plus(sign).xor(Order::of(flipped)),
            Form::Float { .. } => N::select(rank.is_below(N::of(0)), rank.negated().or(sign), rank),
        }
    }

    /// The ranks that several codes may have.
    pub fn shared<N: Integer>(&self) -> Option<[N; 2]> {
        let Form::Float { greatest, .. } = self.form else { return None };
        Some([0, greatest + 1].map(|rank| self.directed(N::of(rank))))
    }
}
