//! Joining arrays along an axis.

use nx_array_core::layout::{CONTIGUOUS, count, resolve_axis};
use nx_array_core::{Error, Result, View, require};
use nx_array_gpu::{Gpu, Joiner};
use nx_array_loops::Context;
use nx_array_loops::simd::{CACHE_LINE, prefetch, prefetch_bytes};
use nx_array_memory::Descriptor;

const LOOKAHEAD: usize = 8;
/// A piece of at most this size is copied in less time than the loop engine takes to start.
const SHORT_RUN_BYTES: usize = 4096;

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

/// Calls `visit` on each piece that has an element, with its first index along the axis.
#[inline(always)]
fn each_piece<'a>(
    (axis, mut start): (usize, i64),
    pieces: &'a [Descriptor],
    mut visit: impl FnMut(i64, &'a Descriptor) -> Result<()>,
) -> Result<()> {
    for (k, piece) in pieces.iter().enumerate() {
        // Small pieces lie anywhere, so the hardware foresees neither them nor their descriptors.
        Descriptor::prefetch(pieces.as_ptr().wrapping_add(k + 2 * LOOKAHEAD), prefetch);
        if let Some(later) = pieces.get(k + LOOKAHEAD) {
            let first = later.base.wrapping_add(later.offset as usize * later.bits as usize / 8);
            prefetch_bytes(first, 4 * CACHE_LINE);
        }
        if !piece.is_empty() {
            visit(start, piece)?;
        }
        start += piece.shape()[axis];
    }
    Ok(())
}

/// The elements at each index of the axis, and whether each piece fills one run of `dst`'s bytes.
fn slices(dst: &View, axis: usize) -> (i64, bool) {
    let slice: i64 = dst.shape()[axis + 1..].iter().product();
    let is_outermost = dst.numel() == dst.shape()[axis] * slice;
    (slice, dst.is_contiguous() && is_outermost && !dst.dtype().is_packed())
}

/// As [`on_host`].
pub(crate) fn on_gpu(
    gpu: &'static Gpu,
    dst: View,
    axis: usize,
    pieces: &[Descriptor],
) -> Result<()> {
    let (mut joiner, (slice, parts_are_runs)) = (gpu.joiner(dst), slices(&dst, axis));
    each_piece((axis, 0), pieces, |start, piece| {
        let view = piece.view();
        if parts_are_runs && view.is_contiguous() && Joiner::is_small(&view) {
            return joiner.copy_run(start * slice, view);
        }
        dst.with_part(axis, start..start + piece.shape()[axis], |part| joiner.copy(part, view))
    })?;
    joiner.finish()
}

/// `dst` has the pieces' dtype, and their [`joined_shape`].
pub(crate) fn on_host(
    context: &Context,
    dst: View,
    axis: usize,
    pieces: &[Descriptor],
) -> Result<()> {
    let (dtype, width, extent) = (dst.dtype(), dst.dtype().width(), dst.shape()[axis]);
    assert!(dst.numel() == 0 || (dst.is_writable() && dst.is_on_host()));
    let (slice, parts_are_runs) = slices(&dst, axis);
    let copy = |context: &Context, start: i64, piece: &Descriptor| {
        let (view, end) = (piece.view(), start + piece.shape()[axis]);
        let (numel, is_run) = (view.numel(), piece.flags & CONTIGUOUS != 0 && view.is_on_host());
        if !(parts_are_runs && is_run && numel as usize * width <= SHORT_RUN_BYTES) {
            return dst.with_part(axis, start..end, |part| context.copy(part, piece.view()));
        }
        assert!(view.dtype() == dtype && start * slice + numel <= extent * slice);
        let to = dst.base().wrapping_add((dst.offset() + start * slice) as usize * width);
        let from = view.base().wrapping_add(view.offset() as usize * width);
        // SAFETY: both are runs of so many elements on the host, checked just above.
        unsafe { to.copy_from(from, numel as usize * width) };
        Ok(())
    };
    let join = |context: &Context, start: i64, group: &[Descriptor]| {
        each_piece(
            (axis, start),
            group,
            #[inline(always)]
            |start, piece| copy(context, start, piece),
        )
    };
    let tasks = context.tasks_for(2 * dtype.bytes(dst.numel()));
    // Threads share a few large pieces one by one, and many small ones in groups.
    if tasks == 1 || pieces.len() < 8 * tasks {
        return join(context, 0, pieces);
    }
    let (mut groups, mut start) = (Vec::new(), 0);
    for group in pieces.chunks(pieces.len().div_ceil(tasks)) {
        groups.push((start, group));
        start += group.iter().map(|piece| piece.shape()[axis]).sum::<i64>();
    }
    let alone = context.alone();
    context.run_tasks(groups.len(), &|k| join(&alone, groups[k].0, groups[k].1))
}
