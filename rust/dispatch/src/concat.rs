//! Joining arrays along an axis.

use nx_array_core::layout::{count, resolve_axis};
use nx_array_core::{Error, MAX_RANK, Result, View, require};
use nx_array_loops::Context;
use nx_array_loops::simd::{CACHE_LINE, prefetch, prefetch_bytes};
use nx_array_memory::Descriptor;

const LOOKAHEAD: usize = 8;

/// The axis, and the shape of the result. A refusal shows the first piece, and one that differs.
pub(crate) fn joined_shape(pieces: &[Descriptor], axis: i64) -> Result<(usize, Vec<i64>)> {
    require!(!pieces.is_empty(), "there is no array to join");
    let mut shape = pieces[0].shape().to_vec();
    let axis = resolve_axis(axis, shape.len())?;
    for (number, piece) in pieces.iter().enumerate().skip(1) {
        let other = piece.shape();
        if other.len() != shape.len() || (0..shape.len()).any(|k| k != axis && other[k] != shape[k])
        {
            let extent = |(k, n): (usize, &i64)| if k == axis { "_".into() } else { n.to_string() };
            let wanted = shape.iter().enumerate().map(extent).collect::<Vec<String>>().join("; ");
            let (given, first) = (piece.report().description, pieces[0].report().description);
            return Err(Error::mismatch(format_args!(
                "piece {number} is {given}, but must have shape [{wanted}] to follow piece 0, \
                 {first}"
            )));
        }
        shape[axis] = shape[axis].saturating_add(other[axis]);
    }
    count(&shape)?;
    Ok((axis, shape))
}

/// Calls `copy` on each piece that has an element, with its part of `dst` from index `start` on.
#[inline]
pub(crate) fn each_part<'a>(
    dst: View,
    axis: usize,
    mut start: i64,
    pieces: &'a [Descriptor],
    mut copy: impl FnMut(View, View<'a>) -> Result<()>,
) -> Result<()> {
    let mut shape = [0; MAX_RANK];
    let shape = &mut shape[..dst.shape().len()];
    shape.copy_from_slice(dst.shape());
    for (k, piece) in pieces.iter().enumerate() {
        // Small pieces lie anywhere, so the hardware foresees neither them nor their descriptors.
        Descriptor::prefetch(pieces.as_ptr().wrapping_add(k + 2 * LOOKAHEAD), prefetch);
        if let Some(later) = pieces.get(k + LOOKAHEAD) {
            let first = later.base.wrapping_add(later.offset as usize * later.bits as usize / 8);
            prefetch_bytes(first, 4 * CACHE_LINE);
        }
        shape[axis] = piece.shape()[axis];
        assert!(shape.iter().eq(piece.shape()) && start + shape[axis] <= dst.shape()[axis]);
        if !piece.is_empty() {
            let offset = dst.offset() + start * dst.strides()[axis];
            // SAFETY: a slice of `dst` along one axis, checked just above.
            copy(unsafe { dst.with_dims(offset, shape, dst.strides()) }, piece.view())?;
        }
        start += shape[axis];
    }
    Ok(())
}

/// `dst` has the pieces' dtype, and their [`joined_shape`].
pub(crate) fn on_host(
    context: &Context,
    dst: View,
    axis: usize,
    pieces: &[Descriptor],
) -> Result<()> {
    let (dtype, width) = (dst.dtype(), dst.dtype().width());
    assert!(dst.numel() == 0 || (dst.is_writable() && dst.is_on_host()));
    let copy = |context: &Context, part: View, piece: View| {
        let bytes = piece.numel() as usize * width;
        let is_plain = piece.dtype() == dtype && piece.is_on_host() && !dtype.is_packed();
        if !(is_plain && bytes <= 4096 && part.is_contiguous() && piece.is_contiguous()) {
            return context.copy(part, piece);
        }
        let address = |view: View| view.base().wrapping_add(view.offset() as usize * width);
        // SAFETY: both views are that one run on the host.
        unsafe { address(part).copy_from(address(piece), bytes) };
        Ok(())
    };
    let tasks = context.tasks_for(2 * dtype.bytes(dst.numel()));
    // Threads share a few large pieces one by one, and many small ones in groups.
    if tasks == 1 || pieces.len() < 8 * tasks {
        return each_part(dst, axis, 0, pieces, |part, piece| copy(context, part, piece));
    }
    let (mut groups, mut start) = (Vec::new(), 0);
    for group in pieces.chunks(pieces.len().div_ceil(tasks)) {
        groups.push((start, group));
        start += group.iter().map(|piece| piece.shape()[axis]).sum::<i64>();
    }
    let alone = context.alone();
    context.run_tasks(groups.len(), &|k| {
        each_part(dst, axis, groups[k].0, groups[k].1, |part, piece| copy(&alone, part, piece))
    })
}
