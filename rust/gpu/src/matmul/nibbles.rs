//! Decoding 4-bit elements into `Float32` by their bits. A GPU converts integers so slowly that
//! memory would wait for it.

use nx_array_core::{Dtype, Result};
use nx_array_kernel::body::{Body, and, mul, shr, sub};
use nx_array_kernel::ir::{Binary, Expr, Type};

/// The eight elements of an `i32`.
pub(super) fn decode(body: &mut Body, dtype: Dtype, word: &Expr) -> Result<Vec<Expr>> {
    let halves = [word.clone(), body.bind("upper", shr(word, &Expr::i32(16)))];
    let float = |x: f64| Expr::float(&Type::Scalar(Dtype::Float32), x);
    let element = |k: usize| {
        let shift = 4 * (k % 4) as i32;
        let code = and(&halves[k / 4], &Expr::i32(15 << shift));
        let value = if dtype == Dtype::Float4E2m1fn {
            // One product copies the code to a float's sign, and across the end of its exponent.
            // That float is the element over 2^126, even where both are subnormal.
            let copies = mul(&code, &Expr::i32((1 << 28 | 1 << 22) >> shift));
            let small = and(&copies, &Expr::i32(i32::MIN | 7 << 22)).bitcast()?;
            mul(&small, &float(2f64.powi(126))?)
        } else {
            // In a float of this exponent, the code's lowest bit is worth 1. Flipping a sign bit
            // adds 8.
            let (exponent, offset) = (23 - shift, if dtype == Dtype::Int4 { 8 } else { 0 });
            let large =
                code.binary(Binary::Xor, &Expr::i32((127 + exponent) << 23 | offset << shift))?;
            sub(&large.bitcast()?, &float(((1 << exponent) + offset).into())?)
        };
        Ok(body.bind("x", value))
    };
    (0..8).map(element).collect()
}
