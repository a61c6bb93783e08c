//! Jobs that fit the first cache whole. Planning their tiles would take longer than their work.

use crate::grid::Grid;
use crate::simd::{Aligned, CACHE_LINE};
use crate::{Axis, Level, Place, Work, move_box};
use nx_array_core::{MAX_OPERANDS, View};

/// For all the inputs that are staged.
const ROOM_BYTES: usize = 24 << 10;

/// Whether an operand is whole-byte elements on the host, of this very shape, in C order.
#[inline(always)]
pub(crate) fn is_one_run(operand: &View, shape: &[i64]) -> bool {
    let mut expected = 1;
    let axes = operand.shape().iter().zip(operand.strides()).zip(shape);
    operand.shape().len() == shape.len()
        && !operand.dtype().is_packed()
        && operand.is_on_host()
        && axes.rev().all(|((&extent, &stride), &wanted)| {
            let fits = extent == wanted && (extent == 1 || stride == expected);
            expected *= extent;
            fits
        })
}

/// Whether an input is one whole-byte element on the host, which the kernel can repeat by itself.
#[inline(always)]
pub(crate) fn is_repeated(work: Work, input: &View, shape: &[i64]) -> bool {
    work == Work::LightByRows
        && input.shape().len() <= shape.len()
        && input.shape().iter().all(|&extent| extent == 1)
        && !input.dtype().is_packed()
        && input.is_on_host()
}

/// Copies `src` to a place that has the shape and the strides of `like`.
///
/// # Safety
/// As for [`move_box`], and `src` broadcasts to `like`.
unsafe fn copy_like(level: Level, (dst, like): (Place, &View), src: &View) {
    let rank = like.shape().len();
    let axes = (0..rank).map(|k| Axis {
        extent: like.shape()[k] as usize,
        dst: like.strides()[k] as isize,
        src: src.broadcast_stride(k, rank) as isize,
    });
    // SAFETY: the caller's promise.
    unsafe { move_box(level, dst, Place::of(src, src.offset()), axes) };
}

/// Runs a job that the engine has checked, if it is small and only its inputs need staging.
pub(crate) fn run(
    (level, work): (Level, Work),
    operands: &[View],
    outputs: usize,
    body: &dyn Fn(&Grid),
) -> bool {
    let (like, len) = (&operands[0], operands[0].numel() as usize);
    let (mut staged, mut repeated, mut bytes) = (0u32, 0, 0);
    for (k, operand) in operands.iter().enumerate() {
        if k >= outputs && is_repeated(work, operand, like.shape()) {
            repeated |= 1 << k;
        } else if !is_one_run(operand, like.shape()) {
            staged |= 1 << k;
            bytes += (len * operand.dtype().width()).next_multiple_of(CACHE_LINE);
        }
    }
    let is_small = (1..=ROOM_BYTES).contains(&bytes);
    if !is_small || (staged.trailing_zeros() as usize) < outputs.max(1) {
        return false;
    }
    let (mut room, mut runs) = (Aligned::<ROOM_BYTES>::new(), [std::ptr::null_mut(); MAX_OPERANDS]);
    let mut free = room.as_ptr::<u8>();
    for (k, operand) in operands.iter().enumerate() {
        runs[k] = Place::of(operand, operand.offset()).address();
        if staged >> k & 1 == 1 {
            runs[k] = free;
            // SAFETY: `like` is in C order, and the room holds each staged input in that order.
            unsafe { copy_like(level, (Place::staging(free, operand.dtype()), like), operand) };
            free = free.wrapping_add((len * operand.dtype().width()).next_multiple_of(CACHE_LINE));
        }
    }
    body(&Grid::of_one_row(&runs[..operands.len()], len, repeated));
    true
}

/// Likewise, for a copy between views that are apart.
pub(crate) fn copy(level: Level, dst: View, src: View) -> bool {
    let is_small = dst.numel() as usize * dst.dtype().width() <= ROOM_BYTES;
    // The engine would reorder the axes of an output that is not finest along its last.
    let suits = is_small && !dst.dtype().is_packed() && dst.strides().last() == Some(&1);
    if suits {
        // SAFETY: both are views that the engine has checked.
        unsafe { copy_like(level, (Place::of(&dst, dst.offset()), &dst), &src) };
    }
    suits
}
