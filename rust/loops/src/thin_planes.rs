//! Copying transpositions that have one very short axis, such as a few channels.

use crate::place::{Axis, Place};
use crate::simd::Aligned;

/// Whether the plane is a transposition in which one axis is too short for a register, but goes on
/// along `more` on the side where it is contiguous.
#[inline]
pub(crate) fn suits(width: usize, (more, rows, cols): (Axis, Axis, Axis)) -> bool {
    let fits = |short: Axis, step: isize, long: Axis| {
        short.extent * width < 16
            && step == short.extent as isize
            && short.extent * more.extent * width >= 64
            && long.extent * width >= 32
    };
    // Channels that are interleaved, broadcast or reversed have faster loops of their own.
    let rows_are_thin = || cols.src.unsigned_abs() > rows.extent && fits(rows, more.src, cols);
    (rows.src, cols.dst) == (1, 1)
        && cols.src != 1
        && (rows_are_thin() || fits(cols, more.dst, rows))
}

/// Copies such planes through a buffer, in which the short axis and `more` are one. One of the two
/// steps is then a transposition with long sides, and the other a copy of rows, so `move_box`
/// brings neither back here.
///
/// # Safety
/// As for [`crate::move_box`], with whole-byte elements, and the axes pass [`suits`]. `move_box` is
/// given only parts of that box and of the buffer.
#[inline(never)]
pub(crate) unsafe fn copy(
    dst: Place,
    src: Place,
    (more, rows, cols): (Axis, Axis, Axis),
    move_box: impl Fn(Place, Place, [Axis; 3]),
) {
    const ROW_BYTES: usize = 256;
    const ROWS: usize = 64;
    let (mut room, pitch) = (Aligned::<{ ROWS * ROW_BYTES }>::new(), ROW_BYTES / dst.dtype.width());
    let buffer = Place::staging(room.as_ptr(), dst.dtype);
    let (short, long) = if rows.extent < cols.extent { (rows, cols) } else { (cols, rows) };
    let pieces = |axis: Axis, most: usize| {
        let piece = move |first: usize| {
            (first as i64, Axis { extent: most.min(axis.extent - first), ..axis })
        };
        (0..axis.extent).step_by(most).map(piece)
    };
    for (i, long) in pieces(long, pitch) {
        for (j, more) in pieces(more, ROWS / short.extent) {
            let at = |place: Place, of_long: isize, of_more: isize| {
                place.advanced(i * of_long as i64 + j * of_more as i64)
            };
            let mut axes = [(more, short.extent * pitch), (short, pitch), (long, 1)];
            let fill = axes.map(|(axis, step)| Axis { dst: step as isize, ..axis });
            if long.dst != 1 {
                axes.rotate_right(1);
            }
            let empty = axes.map(|(axis, step)| Axis { src: step as isize, ..axis });
            // The pieces are inside the caller's box, and the buffer holds one.
            move_box(buffer, at(src, long.src, more.src), fill);
            move_box(at(dst, long.dst, more.dst), buffer, empty);
        }
    }
}
