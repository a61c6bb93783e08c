//! Comparing each instruction set, and each way to split a job, with plain Rust on one thread.

use crate::common::layouts::{element, set_element};
use crate::common::{Bytes, contexts};
use fastrand::Rng;
use nx_array_core::{Dtype, Kind, Layout, Result, View};
use nx_array_loops::{Context, Level, Serial};

/// The width of one float of `dtype`, and the greatest magnitude that is not a NaN.
fn float_format(dtype: Dtype) -> Option<(usize, u128)> {
    match dtype {
        Dtype::Float64 | Dtype::Complex128 => Some((64, 0x7FF << 52)),
        Dtype::Float32 | Dtype::Complex64 => Some((32, 0x7F80_0000)),
        Dtype::Float16 => Some((16, 0x7C00)),
        Dtype::Bfloat16 => Some((16, 0x7F80)),
        Dtype::Float8E4m3fn => Some((8, 0x7E)),
        Dtype::Float8E5m2 => Some((8, 0x7C)),
        _ => None,
    }
}

/// Random elements. Floats are of like magnitudes, so that the order of a sum shows, but one
/// element in `rarity` is a zero, an extreme or a NaN.
pub fn numbers(rng: &mut Rng, dtype: Dtype, layout: &Layout, rarity: u32) -> Bytes {
    let mut bytes = Bytes::random(rng, dtype, layout);
    // Shaping them a bit at a time would take Miri far longer than the loops do.
    if cfg!(miri) {
        return bytes;
    }
    let format = float_format(dtype);
    let bits = format.map_or(dtype.bits(), |(bits, _)| bits);
    let sign = 1u128 << (bits - 1);
    let count = layout.span().1 * if dtype.kind() == Kind::Complex { 2 } else { 1 };
    for p in 0..count {
        let mut code = element(bytes.get(), bits, p);
        if rng.u32(..rarity) == 0 {
            let top = format.map_or(sign >> 1, |(_, top)| top);
            code = code & sign | [0, 0, 1, top, sign - 1][rng.usize(..5)];
        } else if format.is_some() {
            let low = if bits > 16 { sign >> 10 } else { sign >> 3 };
            code = code & (sign | (low - 1)) | sign >> 1;
        }
        set_element(bytes.get_mut(), bits, p, code);
    }
    bytes
}

/// Whether every bit is the same, other than those of NaNs.
pub fn same_numbers(dtype: Dtype, a: &Bytes, b: &Bytes) -> bool {
    a == b
        || float_format(dtype).is_some_and(|(bits, top)| {
            let is_nan = |code: u128| code & ((1 << (bits - 1)) - 1) > top;
            (0..(a.get().len() * 8 / bits) as i64).all(|p| {
                let (a, b) = (element(a.get(), bits, p), element(b.get(), bits, p));
                a == b || (is_nan(a) && is_nan(b))
            })
        })
}

/// The first context in which `kernel` writes something else than the portable path does.
pub fn dissenter(
    rng: &mut Rng,
    (dtype, layout): (Dtype, &Layout),
    kernel: impl Fn(&Context, View) -> Result<()>,
) -> Option<String> {
    let before = Bytes::random(rng, dtype, layout);
    let after = |context: &Context| {
        let mut bytes = before.clone();
        kernel(context, View::of_bytes_mut(bytes.get_mut(), dtype, layout)).unwrap();
        bytes
    };
    let expected = after(&Context { level: Level::PORTABLE, workers: &Serial });
    let differs = |context: &Context| !same_numbers(dtype, &expected, &after(context));
    let context = contexts().into_iter().find(differs)?;
    Some(format!("{} on {} threads", context.level.name(), context.workers.threads()))
}
