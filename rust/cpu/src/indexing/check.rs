//! Finding an index that is out of range.

use nx_array_core::view::load;
use nx_array_core::{Dtype, Result, View, element::Scalar, with_scalar};
use nx_array_loops::Context;
use nx_array_loops::convert::{BLOCK, Conversion, ConversionBlock};
use nx_array_loops::simd::{READ_AHEAD, prefetch_bytes};
use nx_array_ops::indexing::Bounds;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Fails with the first such index in C order.
pub fn check_indices(context: &Context, indices: View, bounds: Bounds) -> Result<()> {
    let (level, dtype, has_one) = (context.level, indices.dtype(), AtomicBool::new(false));
    let conversion = (dtype.width() < 8).then(|| Conversion::new(dtype, Dtype::Int64));
    context.each_run(&[indices], 0, &|runs, len| {
        let mut block = ConversionBlock::new();
        for first in (0..len).step_by(BLOCK) {
            let (mut run, len) =
                (runs[0].wrapping_add(first * dtype.width()), BLOCK.min(len - first));
            prefetch_bytes(run.wrapping_add(READ_AHEAD), len * dtype.width());
            if let Some(conversion) = conversion {
                // SAFETY: the run has so many elements left, and the block holds them.
                unsafe { conversion.run(level, block.as_ptr(), run, len) };
                run = block.as_ptr();
            }
            // SAFETY: as above.
            let excess = move |i| bounds.above_least(unsafe { run.cast::<i64>().add(i).read() });
            let most = level.run_wide(
                #[inline(always)]
                move || (0..len).map(excess).fold(0, u64::max),
            );
            if most >= bounds.count() {
                has_one.store(true, Relaxed);
            }
        }
    })?;
    if !has_one.into_inner() {
        return Ok(());
    }
    let read: unsafe fn(*const u8, i64) -> i64 =
        // SAFETY: the caller's promise, as for `load`.
        with_scalar!(dtype, T => |base, position| unsafe { load::<T>(base, position) }.convert());
    // SAFETY: they are the view's positions.
    let values = indices.positions().map(|position| unsafe { read(indices.base(), position) });
    match values.zip(0..).find(|&(index, _)| bounds.above_least(index) >= bounds.count()) {
        Some((index, before)) => Err(bounds.error(index, before, indices.shape())),
        None => Ok(()),
    }
}
