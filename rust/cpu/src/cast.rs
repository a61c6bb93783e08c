//! `cast` and `fill`.

use nx_array_core::{AnyElement, Dtype, Result, View};
use nx_array_loops::Context;
use nx_array_loops::convert::Conversion;

/// Whether moving the bits, packing or unpacking them on the way, is the conversion.
fn is_a_move(from: Dtype, to: Dtype) -> bool {
    match (from, to) {
        (Dtype::Bool, _) => to == Dtype::Bit,
        (Dtype::Int8 | Dtype::Uint8, Dtype::Bit) | (Dtype::Bit, Dtype::Bool) => true,
        (Dtype::Bit, _) if to.is_integer() => to.bits() == 8,
        _ => from == to || (from.is_integer() && to.is_integer() && from.width() == to.width()),
    }
}

/// Converts `src`, which broadcasts to `dst`.
pub fn cast(context: &Context, dst: View, src: View) -> Result<()> {
    if is_a_move(src.dtype(), dst.dtype()) {
        return context.copy(dst, src);
    }
    let conversion = Conversion::new(src.dtype(), dst.dtype());
    // SAFETY: the engine's runs are what a conversion needs.
    context.each_run(&[dst, src], 1, &|runs, len| unsafe {
        conversion.run(context.level, runs[0], runs[1], len);
    })
}

/// Stores one element, given as the little-endian bits of `dst`'s dtype, everywhere.
pub fn fill(context: &Context, dst: View, element: u128) -> Result<()> {
    context.copy(dst, AnyElement { dtype: dst.dtype(), bits: element }.view())
}
