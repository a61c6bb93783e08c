//! Decoding the narrow elements of a word into `Float32` by their bits. A GPU converts integers so
//! slowly that memory would wait for it.

use nx_array_core::{Dtype, Kind, Result};
use nx_array_kernel::body::{Body, add, and, mul, shl, shr, sub};
use nx_array_kernel::ir::{Binary, Expr, Type};

pub(super) fn decodes(dtype: Dtype) -> bool {
    use Dtype::{Bfloat16, Float4E2m1fn, Int4, Int8, Uint4, Uint8};
    matches!(dtype, Int4 | Uint4 | Int8 | Uint8 | Float4E2m1fn | Bfloat16)
}

fn float(x: f64) -> Result<Expr> {
    Expr::float(&Type::Scalar(Dtype::Float32), x)
}

/// Each is put in the mantissa of a float in which its lowest bit is worth 1.
fn integers(body: &mut Body, dtype: Dtype, word: &Expr, zero: &Expr) -> Result<Vec<Expr>> {
    let (bits, halves) =
        (dtype.bits() as i32, [word.clone(), body.bind("upper", shr(word, &Expr::i32(16)))]);
    // Flipping the sign bit adds this.
    let offset = if dtype.kind() == Kind::Unsigned { 0 } else { 1 << (bits - 1) };
    let element = |first: i32| {
        let (shift, exponent) = (first % 16, 23 - first % 16);
        let code = and(&halves[first as usize / 16], &Expr::i32(((1 << bits) - 1) << shift));
        // One instruction can do both the `and` above and the `xor` below, but it has room for only
        // one constant. Adding `zero` makes the compiler keep this one in a register.
        let others = add(zero, &Expr::i32((127 + exponent) << 23 | offset << shift));
        let large = code.binary(Binary::Xor, &others)?.bitcast()?;
        Ok(sub(&large, &float(((1 << exponent) + offset).into())?))
    };
    (0..32).step_by(bits as usize).map(element).collect()
}

/// One product copies a code to a float's sign, and across the end of its exponent. That float is
/// the element over 2^126, even where both are subnormal.
fn small_floats(body: &mut Body, word: &Expr) -> Result<Vec<Expr>> {
    let later = body.bind("later", shr(word, &Expr::i32(8)));
    // Elements `k` and `k + 4` are so far apart that their copies do not meet.
    let pairs = [(word, 0), (word, 4), (&later, 0), (&later, 4)]
        .map(|(from, shift)| body.bind("pair", and(from, &Expr::i32(0x000F_000F << shift))));
    let element = |k: usize| {
        let shift = 4 * (k % 2) + 16 * (k / 4);
        let copies = mul(&pairs[k % 4], &Expr::i32((1 << 28 | 1 << 22) >> shift));
        let small = and(&copies, &Expr::i32(i32::MIN | 7 << 22)).bitcast()?;
        Ok(mul(&small, &float(2f64.powi(126))?))
    };
    (0..8).map(element).collect()
}

/// The elements of an `i32`. The compiler must not know that `zero` is 0.
pub(super) fn decode(body: &mut Body, dtype: Dtype, word: &Expr, zero: &Expr) -> Result<Vec<Expr>> {
    let elements = match dtype {
        Dtype::Float4E2m1fn => small_floats(body, word)?,
        Dtype::Bfloat16 => {
            vec![shl(word, &Expr::i32(16)).bitcast()?, and(word, &Expr::i32(-1 << 16)).bitcast()?]
        }
        _ => integers(body, dtype, word, zero)?,
    };
    Ok(elements.into_iter().map(|element| body.bind("x", element)).collect())
}
