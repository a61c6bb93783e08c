//! Copying small windows that slide along the source, each to one run of the destination.
//!
//! A window's row is too short to fill a register, and is seldom a power of two. So each is moved
//! as the next power of two, in the destination's order, and the next row overwrites the excess.

use crate::place::{Axis, Plane};
use crate::simd::one_round_at_a_time;

const LONGEST_ROW_BYTES: usize = 32;

/// Whether the plane's rows are the first rows of such windows, which go on `down`.
#[inline]
pub(crate) fn suits(width: usize, (rows, down, cols): (Axis, Axis, Axis)) -> bool {
    (cols.dst, cols.src) == (1, 1)
        && cols.extent * width <= LONGEST_ROW_BYTES
        && down.dst == cols.extent as isize
        && rows.dst == down.dst * down.extent as isize
        && (1..=cols.extent as isize).contains(&rows.src)
}

/// Copies all but the last few windows, whose excess would leave the box, and returns their plane.
///
/// # Safety
/// As for [`Plane::copy`] at each step `down`, and the axes pass [`suits`].
pub(crate) unsafe fn copy(width: usize, plane: Plane, down: Axis) -> Plane {
    let len = plane.cols.extent * width;
    let moved = len.next_power_of_two();
    let spared = (moved - len).div_ceil(plane.rows.src as usize * width);
    let [early, late] = plane.parted(width, plane.rows.extent.saturating_sub(spared));
    // SAFETY: the caller's promise. On both sides, the windows that are spared cover the excess.
    unsafe {
        match moved {
            2 => by_height::<2>(width, early, down),
            4 => by_height::<4>(width, early, down),
            8 => by_height::<8>(width, early, down),
            16 => by_height::<16>(width, early, down),
            _ => by_height::<LONGEST_ROW_BYTES>(width, early, down),
        }
    }
    late
}

/// A constant height unrolls the loop, whose own steps would cost more than the lowest windows.
unsafe fn by_height<const MOVED: usize>(width: usize, plane: Plane, down: Axis) {
    // SAFETY: the caller's promise.
    unsafe {
        match down.extent {
            2 => each_window::<MOVED>(width, plane, Axis { extent: 2, ..down }),
            3 => each_window::<MOVED>(width, plane, Axis { extent: 3, ..down }),
            _ => each_window::<MOVED>(width, plane, down),
        }
    }
}

#[inline(always)]
unsafe fn each_window<const MOVED: usize>(width: usize, plane: Plane, down: Axis) {
    let (Plane { dst, src, rows, .. }, width) = (plane, width as isize);
    for window in 0..rows.extent as isize {
        one_round_at_a_time();
        for row in 0..down.extent as isize {
            // SAFETY: the caller's promise.
            unsafe {
                let from = src.offset((window * rows.src + row * down.src) * width);
                let to = dst.offset((window * rows.dst + row * down.dst) * width);
                to.cast::<[u8; MOVED]>().write(from.cast::<[u8; MOVED]>().read());
            }
        }
    }
}
