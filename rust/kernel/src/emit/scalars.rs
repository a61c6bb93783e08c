//! The text of literals, operators and casts. Every result can be an operand as it stands.

use super::Dialect;
use crate::ir::Binary;
use nx_array_core::{Dtype, Kind};

/// The type of a value. A narrow float, or a 4-bit integer, is held as its bits in an unsigned
/// integer, except that Metal's `f16` is `half`.
pub(super) fn type_name(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::Float64 => "f64",
        Dtype::Float32 => "f32",
        Dtype::Float16 => "f16",
        Dtype::Int64 => "i64",
        Dtype::Uint64 => "u64",
        Dtype::Int32 => "i32",
        Dtype::Uint32 => "u32",
        Dtype::Int16 => "i16",
        Dtype::Uint16 | Dtype::Bfloat16 => "u16",
        Dtype::Int8 => "i8",
        Dtype::Complex128 => "nx_c128",
        Dtype::Complex64 => "nx_c64",
        Dtype::Bool | Dtype::Bit => "bool",
        _ => "u8",
    }
}

/// What `nx_dtype.h` calls a narrow float.
fn short_name(dtype: Dtype) -> String {
    dtype.name().rsplit('_').next().unwrap_or_default().replace("float", "f")
}

/// The value of dtype `to` that has the bits of `x`.
pub(super) fn bitcast(x: &str, to: Dtype) -> String {
    match (to.kind(), to.bits()) {
        (_, 4) => x.into(),
        (Kind::Float, bits) => format!("nx_from_bits_f{bits}((u{bits}){x})"),
        (_, bits) => format!("(i{bits})nx_bits_f{bits}({x})"),
    }
}

pub(super) fn literal(dtype: Dtype, bits: i64) -> String {
    let x = f64::from_bits(bits as u64);
    let signed = |text: String| if text.starts_with('-') { format!("({text})") } else { text };
    match dtype {
        Dtype::Bool => format!("(bool){bits}"),
        Dtype::Float16 => format!("nx_f32_to_f16({})", literal(Dtype::Float32, bits)),
        Dtype::Float32 if x.is_finite() => signed(format!("{:?}f", x as f32)),
        Dtype::Float32 => format!("nx_from_bits_f32({:#X}u)", (x as f32).to_bits()),
        Dtype::Float64 if x.is_finite() => signed(format!("{x:?}")),
        Dtype::Float64 => format!("nx_from_bits_f64({bits:#X}ull)"),
        // The magnitude of the least value is not of the type.
        Dtype::Int32 if bits == i32::MIN.into() => "(-2147483647 - 1)".into(),
        Dtype::Int32 => signed(bits.to_string()),
        _ if bits == i64::MIN => format!("({}){bits:#X}ul", type_name(dtype)),
        _ => format!("({}){}", type_name(dtype), signed(bits.to_string())),
    }
}

/// Applies `compute` to operands of `dtype`. An `f16` computes in `f32`, and is rounded back if
/// `rounds`, which is false for a comparison.
pub(super) fn computed(
    dtype: Dtype,
    operands: &[String],
    rounds: bool,
    compute: impl Fn(Dtype, &[String]) -> String,
) -> String {
    if dtype != Dtype::Float16 {
        return compute(dtype, operands);
    }
    let widened: Vec<String> = operands.iter().map(|x| format!("nx_f16_to_f32({x})")).collect();
    let result = compute(Dtype::Float32, &widened);
    if rounds { format!("nx_f32_to_f16({result})") } else { result }
}

/// `is_by_a_positive` says that `b` is a positive literal.
pub(super) fn binary(
    dialect: Dialect,
    op: Binary,
    dtype: Dtype,
    (a, b): (&str, &str),
    is_by_a_positive: bool,
) -> String {
    let function = match (op, dtype.is_integer()) {
        (Binary::Min, false) => "fmin",
        (Binary::Max, false) => "fmax",
        (Binary::Min, true) => "min",
        (Binary::Max, true) => "max",
        // Only C has an option that makes signed arithmetic wrap.
        (Binary::Add, true) if dialect != Dialect::C => "add",
        (Binary::Sub, true) if dialect != Dialect::C => "sub",
        (Binary::Mul, true) if dialect != Dialect::C => "mul",
        (Binary::Div, true) if !is_by_a_positive => "div",
        (Binary::Rem, true) if !is_by_a_positive => "rem",
        (Binary::Shl, _) => "shl",
        (Binary::Shr, _) => "shr",
        (Binary::UnsignedShr, _) => "ushr",
        _ => return format!("({a} {} {b})", op.text()),
    };
    format!("nx_{function}_{}({a}, {b})", type_name(dtype))
}

/// The value exactly, as `f64`, `f32`, `u64`, `i64` or `i32`.
fn widened(x: &str, from: Dtype) -> (String, Dtype) {
    match from {
        Dtype::Float64 | Dtype::Float32 | Dtype::Uint64 | Dtype::Int64 | Dtype::Int32 => {
            (x.into(), from)
        }
        Dtype::Uint32 => (format!("(i64){x}"), Dtype::Int64),
        Dtype::Int4 => (format!("((({x} & 15) ^ 8) - 8)"), Dtype::Int32),
        _ if from.kind() == Kind::Float => {
            (format!("nx_{}_to_f32({x})", short_name(from)), Dtype::Float32)
        }
        _ => (format!("(i32){x}"), Dtype::Int32),
    }
}

/// A cast between dtypes that are not complex, by the rule of `Ops.cast`.
pub(super) fn cast(x: &str, from: Dtype, to: Dtype) -> String {
    if from == to {
        return x.into();
    }
    let (x, hub) = widened(x, from);
    let (source, target) = (type_name(hub), type_name(to));
    match to.kind() {
        Kind::Boolean => format!("({x} != 0)"),
        _ if to == hub => x,
        Kind::Float if to.bits() >= 32 => format!("({target}){x}"),
        Kind::Float => {
            // Rounding to odd first makes the second rounding the only one that counts.
            let single = match hub {
                Dtype::Float32 => x,
                Dtype::Float64 => format!("nx_private_to_odd({x})"),
                Dtype::Int32 if from != hub => format!("(f32){x}"),
                Dtype::Int32 => format!("nx_odd_i64({x})"),
                _ => format!("nx_odd_{source}({x})"),
            };
            format!("nx_f32_to_{}({single})", short_name(to))
        }
        _ => {
            let (least, most) = to.integer_range();
            let within = |dtype| {
                format!("{}, {}", literal(dtype, least as i64), literal(dtype, most as i64))
            };
            let whole = match to {
                _ if hub.is_integer() => x,
                Dtype::Uint64 => format!("nx_truncate_unsigned_{source}({x})"),
                Dtype::Int64 | Dtype::Uint32 => {
                    format!("nx_truncate_wide_{source}({x}, {})", within(Dtype::Int64))
                }
                _ => format!("nx_truncate_{source}({x}, {})", within(Dtype::Int32)),
            };
            if to.is_packed() {
                format!("(u8)({whole} & 15)")
            } else {
                format!("({target}){whole}")
            }
        }
    }
}
