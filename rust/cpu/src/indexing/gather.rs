//! Reading the elements that indices pick.

use super::permuted::{
    LARGE_SLICE, by_slices, from_transposed, has_permuted_slices, is_worth_transposing,
};
use super::units::{
    BYTES_PER_UNIT, Distances, Offsets, PIECE, ROWS_AHEAD, Staged, Units, copy_row, is_plain,
    segment, with_bits,
};
use nx_array_core::axes::{Dim, order_axes};
use nx_array_core::element::Scalar;
use nx_array_core::view::load;
use nx_array_core::{Result, View};
use nx_array_loops::cut::Piece;
use nx_array_loops::simd::{CACHE_LINE, one_round_at_a_time, prefetch_near};
use nx_array_loops::{Axis, Context, Level, Place, by_length, uncached};
use nx_array_ops::indexing::{INDICES, Lookup, TABLE, WALKED};
use std::ops::Range;

/// A row of at most so many bytes is moved as an element is.
const SHORT_ROW_BYTES: usize = 128;
const UNITS_AHEAD: usize = 64;

/// Writes the walked array, which shares no byte with the others.
pub fn gather(context: &Context, lookup: Lookup) -> Result<()> {
    assert!(lookup.views[WALKED].is_writable() && lookup.views.iter().all(View::is_on_host));
    let (numel, mut lookup) = (lookup.views[WALKED].numel(), lookup.as_bits());
    order_axes(&mut lookup.dims, &mut lookup.firsts);
    if numel >= LARGE_SLICE && has_permuted_slices(&lookup) {
        return by_slices(context, lookup);
    }
    if numel >= LARGE_SLICE && is_worth_transposing(&lookup) {
        return from_transposed(context, lookup, gather);
    }
    let (dtype, units) = (lookup.views[TABLE].dtype(), &Units::new(context.level, lookup, true));
    let (len, width) = (units.row.as_ref().map_or(1, |row| row.extent), dtype.width());
    let cost = (numel / len) as usize * (BYTES_PER_UNIT + 2 * width * len as usize);
    let (bytes, is_plain) =
        (len as usize * width, units.row.as_ref().is_none_or(|it| is_plain(it, dtype)));
    let bypasses_cache =
        is_plain && uncached::pays(context.level, 2 * numel as usize * width, bytes);
    // A very long row is shared out too.
    let segment = units.row.as_ref().map_or(1, |row| segment(row, &units.lookup));
    let is_short = is_plain && !dtype.is_packed() && bytes <= SHORT_ROW_BYTES && len <= segment;
    let pieces = units.pieces.pieces();
    let jobs = pieces * ((len - 1) / segment + 1);
    let share = (jobs as usize).div_ceil(context.tasks_for(cost)) as i64;
    context.run_tasks(((jobs - 1) / share + 1) as usize, &|task| {
        let (_fence, mut room) = (bypasses_cache.then(|| uncached::Fence), Staged::new());
        let mut offsets = Offsets::new(&mut room);
        for job in task as i64 * share..jobs.min((task as i64 + 1) * share) {
            let (piece, first) = (&units.pieces.piece(job % pieces), job / pieces * segment);
            let offsets = units.locate(piece, &mut offsets);
            match &units.row {
                _ if is_short => short_units(units, piece, offsets, bytes),
                Some(row) => {
                    let part = first..len.min(first + segment);
                    rows(units, (piece, offsets), (row, part), bypasses_cache)
                }
                None => packed_elements(units, piece, offsets),
            }
        }
        Ok(())
    })
}

fn rows(
    units: &Units,
    (piece, offsets): (&Piece, &[i64]),
    (row, part): (&Dim, Range<i64>),
    bypasses_cache: bool,
) {
    let (to, from, looks_ahead) = (row.steps[WALKED], row.steps[TABLE], units.reaches_far());
    let axis =
        Axis { extent: (part.end - part.start) as usize, dst: to as isize, src: from as isize };
    for (unit, &offset) in offsets.iter().enumerate() {
        units.prefetch_row(row, piece, offsets.get(unit + ROWS_AHEAD).filter(|_| looks_ahead));
        let [dst, src] = units.starts(piece, unit, offset);
        let (dst, src) = (dst.advanced(part.start * to), src.advanced(part.start * from));
        // SAFETY: both are parts of rows of their arrays. The task has a fence if it needs one.
        unsafe {
            match bypasses_cache {
                true => {
                    uncached::copy(dst.address(), src.address(), axis.extent * dst.dtype.width())
                }
                false => copy_row(units.level, dst, src, axis),
            }
        }
    }
}

/// Copies whole groups of units, and returns how many units that is. A store holds a place in a
/// short queue until its load has come, so with one for each, few loads would be under way.
///
/// # Safety
/// Each offset, times the width, is the distance of a `T` in the table. `to` holds as many.
unsafe fn in_groups<T: Copy>(
    level: Level,
    to: *mut u8,
    (table, width): (*const u8, isize),
    offsets: &[i64],
    (ahead, next_indices): (usize, *const u8),
) -> usize {
    const GROUP: usize = 8;
    let (groups, at) =
        (offsets.as_chunks::<GROUP>().0, move |it: i64| table.wrapping_offset(it as isize * width));
    level.run(
        #[inline(always)]
        move || {
            offsets.iter().take(ahead % PIECE).for_each(|&offset| prefetch_near(at(offset)));
            for (k, group) in groups.iter().enumerate() {
                one_round_at_a_time();
                if let Some(later) = groups.get(k + ahead / GROUP) {
                    prefetch_near(next_indices.wrapping_add(k * CACHE_LINE));
                    later.iter().for_each(|&offset| prefetch_near(at(offset)));
                }
                // SAFETY: the caller's promise.
                unsafe {
                    let units = group.map(|offset| at(offset).cast::<T>().read_unaligned());
                    to.cast::<[T; GROUP]>().add(k).write_unaligned(units);
                }
            }
        },
    );
    groups.len() * GROUP
}

/// Each unit is a run of so many bytes.
#[inline(never)]
fn short_units(units: &Units, piece: &Piece, offsets: &[i64], bytes: usize) {
    let [to, from] = [WALKED, TABLE].map(|side| units.corner(piece, side));
    let (width, to, from) = (to.dtype.width() as isize, to.address(), from.address());
    let is_dense =
        matches!(units.in_walked, Distances::Even(step) if step * width as i64 == bytes as i64);
    // Most often the next piece's indices follow this one's.
    let next_indices = units.corner(piece, INDICES).advanced(offsets.len() as i64).address();
    let ahead = (if units.reaches_far() { UNITS_AHEAD } else { PIECE }, next_indices.cast_const());
    let table = (from.cast_const(), width);
    // SAFETY: the offsets are those of the piece's units, which are one run in the output.
    let grouped = unsafe {
        match bytes {
            _ if !is_dense => 0,
            1 => in_groups::<u8>(units.level, to, table, offsets, ahead),
            2 => in_groups::<u16>(units.level, to, table, offsets, ahead),
            4 => in_groups::<u32>(units.level, to, table, offsets, ahead),
            8 => in_groups::<u64>(units.level, to, table, offsets, ahead),
            _ => 0,
        }
    };
    let (to, offsets) = (to.wrapping_add(grouped * bytes), offsets[grouped..].iter().copied());
    macro_rules! each_unit {
        ($copy:expr) => {
            match &units.in_walked {
                Distances::Even(step) => {
                    let (pitch, mut to) = (*step as isize * width, to);
                    for offset in offsets {
                        $copy(to, from.offset(offset as isize * width), bytes);
                        to = to.wrapping_offset(pitch);
                    }
                }
                Distances::Listed(distances) => {
                    for (offset, &distance) in offsets.zip(distances) {
                        let src = from.offset(offset as isize * width);
                        $copy(to.offset(distance as isize * width), src, bytes);
                    }
                }
            }
        };
    }
    // SAFETY: the offsets and the distances are those of the piece's units.
    unsafe { by_length!(bytes, each_unit) }
}

fn packed_elements(units: &Units, piece: &Piece, offsets: &[i64]) {
    let (Place { position, .. }, mut staged) = (units.corner(piece, TABLE), Staged::new());
    // SAFETY: the positions are the table's, and the buffer holds the piece.
    unsafe {
        let positions = offsets.iter().map(|offset| position + offset);
        load_each(&units.lookup.views[TABLE], positions, staged.as_ptr());
        units.transfer(piece, WALKED, staged.as_ptr(), true);
    }
}

/// Copies the elements at those positions to a run, in which a packed one has a byte to itself.
///
/// # Safety
/// The positions are of the table's elements, which are mere bits, and the run holds as many.
pub(crate) unsafe fn load_each(table: &View, positions: impl Iterator<Item = i64>, run: *mut u8) {
    #[inline(never)]
    unsafe fn of<T: Scalar>(base: *const u8, positions: impl Iterator<Item = i64>, run: *mut u8) {
        for (i, position) in positions.enumerate() {
            // SAFETY: the caller's promise.
            unsafe { run.cast::<T>().add(i).write(load(base, position)) };
        }
    }
    // SAFETY: the caller's promise.
    with_bits!(table.dtype(), T => unsafe { of::<T>(table.base(), positions, run) });
}
