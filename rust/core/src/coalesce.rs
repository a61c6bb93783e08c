//! Merging axes that every operand walks as one, without reordering them.

use crate::{Layout, LayoutBuf, Result, Shape, require};

/// Whether an outer axis steps exactly over an inner one of this `step` and `extent`, so that the
/// two can merge.
#[inline]
pub fn continues(outer_step: i64, step: i64, extent: i64) -> bool {
    step.checked_mul(extent) == Some(outer_step)
}

/// Coalesces `shape`, where `stride(k, axis)` is operand k's stride. Calls `emit` for each axis of
/// the result, so at least once, with its extent and the original axis whose strides it takes. That
/// is `None` if the shape has at most one element, and the strides are then 0.
#[inline]
pub fn coalesce(
    shape: &[i64],
    operands: usize,
    stride: impl Fn(usize, usize) -> i64,
    mut emit: impl FnMut(i64, Option<usize>),
) {
    let (mut merged, mut innermost) = (1i64, None);
    if shape.iter().any(|&extent| extent <= 0) {
        merged = 0;
    } else {
        for (axis, &extent) in shape.iter().enumerate().filter(|(_, extent)| **extent > 1) {
            if let Some(outer) = innermost
                && !(0..operands).all(|k| continues(stride(k, outer), stride(k, axis), extent))
            {
                emit(merged, innermost);
                merged = 1;
            }
            merged = merged.wrapping_mul(extent);
            innermost = Some(axis);
        }
    }
    emit(merged, innermost);
}

/// The layouts of the coalesced loop over layouts of one shape.
pub fn coalesce_layouts(layouts: &[&Layout]) -> Result<impl ExactSizeIterator<Item = LayoutBuf>> {
    require!(!layouts.is_empty(), "there is no layout to coalesce");
    let shape = layouts[0].shape();
    for other in layouts {
        let other = other.shape();
        require!(other == shape, "shapes {} and {} differ", Shape(shape), Shape(other));
    }
    let mut axes = Vec::new();
    let stride = |k: usize, axis: usize| layouts[k].strides()[axis];
    coalesce(shape, layouts.len(), stride, |extent, innermost| axes.push((extent, innermost)));
    Ok(layouts.iter().map(move |layout| {
        let step = |axis: Option<usize>| axis.map_or(0, |axis| layout.strides()[axis]);
        let axes = axes.iter().map(|&(extent, axis)| (extent, step(axis)));
        LayoutBuf::of_axes(layout.offset(), axes).expect("the same positions")
    }))
}
