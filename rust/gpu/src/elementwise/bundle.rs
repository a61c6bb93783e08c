//! Neighbouring elements that one instruction loads or stores.
//!
//! They are a vector or, if they are narrower than a byte, an unsigned integer. A thread then has
//! whole bytes, and stores them with no atomic.

use crate::parameters::in_a_vector;
use nx_array_core::{Dtype, Result};
use nx_array_kernel::body::{Body, add, and, cast, shl, shr};
use nx_array_kernel::ir::{Expr, Type};

/// The most bits of packed elements in one.
pub(super) const MOST_PACKED_BITS: i64 = 32;

#[derive(Clone, Copy)]
pub(super) struct Bundle {
    pub dtype: Dtype,
    pub len: usize,
}

impl Bundle {
    pub(super) fn ty(self) -> Result<Type> {
        match self.dtype.bytes(self.len as i64) {
            _ if !self.dtype.is_packed() => Type::vector(in_a_vector(self.dtype), self.len),
            1 => Ok(Type::Scalar(Dtype::Uint8)),
            2 => Ok(Type::Scalar(Dtype::Uint16)),
            _ => Ok(Type::Scalar(Dtype::Uint32)),
        }
    }

    fn shift(self, nth: usize) -> Expr {
        Expr::i32((nth * self.dtype.bits()) as i32)
    }

    pub(super) fn element(self, bundle: &Expr, nth: usize) -> Result<Expr> {
        if !self.dtype.is_packed() {
            return Ok(cast(&bundle.field(nth)?, self.dtype));
        }
        let moved = shr(&cast(bundle, Dtype::Int32), &self.shift(nth));
        let code = and(&moved, &Expr::i32((1 << self.dtype.bits()) - 1));
        match self.dtype {
            Dtype::Bit => Ok(cast(&code, Dtype::Bit)),
            dtype => cast(&code, Dtype::Uint4).recoded(dtype),
        }
    }

    /// One of type `ty`, which is from [`Bundle::ty`].
    pub(super) fn of(self, body: &mut Body, ty: &Type, elements: Vec<Expr>) -> Result<Expr> {
        if !self.dtype.is_packed() {
            let members = elements.iter().map(|x| cast(x, in_a_vector(self.dtype)));
            return Expr::make(ty, 0, members.collect());
        }
        let mut word = Expr::i32(0);
        for (nth, x) in elements.into_iter().enumerate() {
            let code = if self.dtype == Dtype::Bit { x } else { x.recoded(Dtype::Uint4)? };
            word =
                body.bind("word", add(&word, &shl(&cast(&code, Dtype::Int32), &self.shift(nth))));
        }
        word.cast(ty)
    }
}
