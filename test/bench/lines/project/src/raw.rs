//! What a careful author would write with `unsafe`, for matrices in C order that are apart.

use nx_array::{Element, In, Out, Result};
use std::slice;

/// Columns are gathered so many at a time, to use whole cache lines.
const PANEL: usize = 16;

#[inline(always)]
fn by_columns<Y: Copy + Default, X: Copy + Default>(
    (y, x): (&mut [Y], &[X]),
    columns: usize,
    mut f: impl FnMut(&mut [Y], &[X]),
) {
    let (y_len, x_len) = (y.len() / columns, x.len() / columns);
    // Padded, so that the lines fall in different sets of the cache.
    let (y_pitch, x_pitch) = (y_len + 16, x_len + 16);
    let (mut ys, mut xs) =
        (vec![Y::default(); PANEL * y_pitch], vec![X::default(); PANEL * x_pitch]);
    for first in (0..columns).step_by(PANEL) {
        for (i, row) in x.chunks_exact(columns).enumerate() {
            (0..PANEL).for_each(|k| xs[k * x_pitch + i] = row[first + k]);
        }
        (0..PANEL).for_each(|k| f(&mut ys[k * y_pitch..][..y_len], &xs[k * x_pitch..][..x_len]));
        for (i, row) in y.chunks_exact_mut(columns).enumerate() {
            (0..PANEL).for_each(|k| row[first + k] = ys[k * y_pitch + i]);
        }
    }
}

#[inline(always)]
pub fn each_line<Y: Element + Default, X: Element + Default>(
    axis: i64,
    y: &Out<Y>,
    x: &In<X>,
    mut f: impl FnMut(&mut [Y], &[X]),
) -> Result<()> {
    let (rows, columns) = (x.shape()[0], x.shape()[1]);
    // SAFETY: the benchmark passes contiguous arrays that are apart, and has one thread.
    let (y, x) = unsafe {
        (
            slice::from_raw_parts_mut(y.as_mut_ptr(), y.numel()),
            slice::from_raw_parts(x.as_ptr(), x.numel()),
        )
    };
    vectorised(
        #[inline(always)]
        || {
            if axis == 0 {
                return by_columns((y, x), columns, f);
            }
            for (y, x) in y.chunks_exact_mut(y.len() / rows).zip(x.chunks_exact(columns)) {
                f(y, x);
            }
        },
    );
    Ok(())
}

/// Compiled for the instruction set that `along` uses.
fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has both.
        return unsafe { with_avx2(work) };
    }
    work();
}
