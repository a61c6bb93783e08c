//! Copying a box of any rank between an operand and a staging buffer, or two operands.

use crate::place::{Axis, Place, Plane};
use crate::{Level, subbyte_runs, thin_planes, windows};
use nx_array_core::{MAX_RANK, subbyte};

const UNIT: Axis = Axis { extent: 1, dst: 0, src: 0 };

/// Copies the box of `axes`, the last of which should be the destination's finest. The two sides
/// have one [`Dtype::width`], and either or both may be packed.
///
/// # Safety
/// Every element is valid, and the source shares no byte with the destination.
pub unsafe fn move_box(level: Level, dst: Place, src: Place, axes: impl Iterator<Item = Axis>) {
    let mut merged = [std::mem::MaybeUninit::<Axis>::uninit(); MAX_RANK];
    let (mut rank, mut cols) = (0, UNIT);
    for axis in axes.filter(|axis| axis.extent > 1) {
        let extent = axis.extent as isize;
        if cols.extent == 1 || (cols.dst == axis.dst * extent && cols.src == axis.src * extent) {
            cols = Axis { extent: cols.extent * axis.extent, ..axis };
        } else {
            merged[rank].write(std::mem::replace(&mut cols, axis));
            rank += 1;
        }
    }
    // SAFETY: the first `rank` were just written.
    let outer = unsafe { std::slice::from_raw_parts_mut(merged.as_mut_ptr().cast::<Axis>(), rank) };
    // For the rows, prefer an axis along which a side is contiguous when it is not along the
    // columns: that makes a transposition. Failing that, if the columns are short, take the longest
    // axis, so that one call does the most.
    let merit = |axis: &Axis| {
        let completes = (cols.src != 1 && axis.src == 1) || (cols.dst != 1 && axis.dst == 1);
        (completes, if cols.extent < 32 { axis.extent } else { 0 })
    };
    let (rows, outer) = match (0..rank).max_by_key(|&axis| merit(&outer[axis])) {
        Some(best) => {
            outer[best..].rotate_left(1);
            (outer[rank - 1], &mut outer[..rank - 1])
        }
        None => (UNIT, outer),
    };
    let is_thin = |more: &Axis| thin_planes::suits(dst.dtype.width(), (*more, rows, cols));
    if let Some(axis) = outer.iter().position(is_thin) {
        outer[axis..].rotate_left(1);
    }
    // SAFETY: the caller's promise.
    unsafe { each_plane(level, dst, src, outer, rows, cols) };
}

unsafe fn each_plane(level: Level, dst: Place, src: Place, outer: &[Axis], rows: Axis, cols: Axis) {
    let along = |axis: Axis| {
        (0..axis.extent as i64)
            .map(move |i| (dst.advanced(i * axis.dst as i64), src.advanced(i * axis.src as i64)))
    };
    // SAFETY: these are parts of the caller's box.
    unsafe {
        let (is_packed, width) =
            (dst.dtype.is_packed() || src.dtype.is_packed(), dst.dtype.width());
        if let &[down] = outer
            && !is_packed
            && windows::suits(width, (rows, down, cols))
        {
            let plane = Plane { dst: dst.address(), src: src.address(), rows, cols };
            let rest = windows::copy(width, plane, down);
            for step in (0..down.extent as isize).map(|i| i * width as isize) {
                let (dst, src) = (
                    rest.dst.wrapping_offset(step * down.dst),
                    rest.src.wrapping_offset(step * down.src),
                );
                Plane { dst, src, ..rest }.copy(level, width);
            }
        } else if let &[more] = outer
            && !is_packed
            && thin_planes::suits(width, (more, rows, cols))
        {
            let each = |dst, src, axes: [Axis; 3]| move_box(level, dst, src, axes.into_iter());
            thin_planes::copy(dst, src, (more, rows, cols), each);
        } else if let Some((&axis, inner)) = outer.split_first() {
            along(axis).for_each(|(dst, src)| each_plane(level, dst, src, inner, rows, cols));
        } else if is_packed {
            along(rows).for_each(|(dst, src)| packed_row(level, dst, src, cols));
        } else {
            let plane = Plane { dst: dst.address(), src: src.address(), rows, cols };
            plane.copy(level, width);
        }
    }
}

unsafe fn packed_row(level: Level, dst: Place, src: Place, cols: Axis) {
    let (to, from, len) =
        ((dst.base, dst.position), (src.base.cast_const(), src.position), cols.extent);
    let bits = (dst.dtype.bits(), src.dtype.bits());
    // SAFETY: each arm touches the row's elements, with the steps that it assumes.
    unsafe {
        match (bits, cols.dst, cols.src) {
            ((8, _), 1, 1) => subbyte_runs::unpack(level, dst.address(), from, src.dtype, len),
            ((8, _), 1, 0) => {
                dst.address().write_bytes(subbyte_runs::load(from.0, src.dtype, from.1), len)
            }
            ((bits, 8), 1, 1) => subbyte_runs::pack(level, to, src.address(), bits, len),
            ((1, 1) | (4, 4), 1, step) => {
                subbyte::copy_run(to, (from.0, from.1, step as i64), len, bits.0)
            }
            _ => {
                for i in 0..len as i64 {
                    let (dst, src) =
                        (dst.advanced(i * cols.dst as i64), src.advanced(i * cols.src as i64));
                    let byte = match bits.1 {
                        8 => src.address().read(),
                        _ => subbyte_runs::load(src.base, src.dtype, src.position),
                    };
                    match bits.0 {
                        8 => dst.address().write(byte),
                        bits => {
                            subbyte::store(dst.base, bits, dst.position, subbyte::code(bits, byte))
                        }
                    }
                }
            }
        }
    }
}
