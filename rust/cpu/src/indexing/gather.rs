//! Reading the elements that indices pick.

use super::units::{
    Located, PIECE_BYTES, ROWS_AHEAD, Staged, Units, copy_row, is_plain, with_bits,
};
use nx_array_core::axes::{Dim, order_axes};
use nx_array_core::element::Scalar;
use nx_array_core::view::load;
use nx_array_core::{Result, View};
use nx_array_loops::cut::Piece;
use nx_array_loops::simd::prefetch;
use nx_array_loops::{Axis, Context, uncached};
use nx_array_ops::indexing::{Lookup, TABLE, WALKED};
use std::ops::Range;

/// What reading at a place that the processor cannot foresee costs, in bytes moved.
pub(super) const BYTES_PER_UNIT: usize = 32;
/// A larger table is not in the caches.
pub(super) const CACHED_BYTES: usize = 4 << 20;
const ELEMENTS_AHEAD: usize = 32;

/// Writes the walked array, which shares no byte with the others.
pub fn gather(context: &Context, lookup: Lookup) -> Result<()> {
    assert!(lookup.views[WALKED].is_writable() && lookup.views.iter().all(View::is_on_host));
    let (numel, mut lookup) = (lookup.views[WALKED].numel(), lookup.as_bits());
    order_axes(&mut lookup.dims, &mut lookup.firsts);
    let units = Units::new(context.level, lookup, true);
    let (len, width) =
        (units.row.map_or(1, |row| row.extent), units.lookup.views[TABLE].dtype().width());
    let cost = (numel / len) as usize * (BYTES_PER_UNIT + 2 * width * len as usize);
    let bypasses_cache =
        uncached::pays(context.level, 2 * numel as usize * width, len as usize * width)
            && units.row.is_some_and(|row| is_plain(&row, units.lookup.views[TABLE].dtype()));
    // A very long row is shared out too.
    let segment = PIECE_BYTES / width as i64;
    let segments = (len - 1) / segment + 1;
    let jobs = units.pieces.pieces() * segments;
    let share = (jobs as usize).div_ceil(context.tasks_for(cost)) as i64;
    context.run_tasks(((jobs - 1) / share + 1) as usize, &|task| {
        let _fence = bypasses_cache.then(|| uncached::Fence);
        let (mut room, mut staged) = (Staged::new(), Staged::new());
        for job in task as i64 * share..jobs.min((task as i64 + 1) * share) {
            let (piece, first) = (units.pieces.piece(job / segments), job % segments * segment);
            let located = units.locate(&piece, &mut room);
            match &units.row {
                Some(row) => {
                    let part = first..len.min(first + segment);
                    rows(&units, (&piece, &located), (row, part), bypasses_cache)
                }
                None => elements(&units, &piece, located, &mut staged),
            }
        }
        Ok(())
    })
}

fn rows(
    units: &Units,
    (piece, located): (&Piece, &Located),
    (row, part): (&Dim, Range<i64>),
    bypasses_cache: bool,
) {
    let (to, from) = (row.steps[WALKED], row.steps[TABLE]);
    let axis =
        Axis { extent: (part.end - part.start) as usize, dst: to as isize, src: from as isize };
    for unit in 0..piece.len {
        units.prefetch_row(row, located, unit + ROWS_AHEAD);
        let [dst, src] = units.starts(piece, unit, located.position(unit));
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

fn elements(units: &Units, piece: &Piece, located: Located, staged: &mut Staged) {
    let (run, table) = (units.run(piece, WALKED), &units.lookup.views[TABLE]);
    let (base, width) = (table.base(), table.dtype().width() as isize);
    // The processor by itself has too few loads under way to hide the latency of memory.
    let looking_ahead = move |unit: usize| {
        let ahead = located.position((unit + ELEMENTS_AHEAD).min(located.len() - 1));
        prefetch(base.wrapping_offset(ahead as isize * width));
        located.position(unit)
    };
    // SAFETY: the positions are the table's, and either destination holds the piece.
    unsafe {
        let to = run.unwrap_or(staged.as_ptr());
        if table.dtype().bytes(table.numel()) > CACHED_BYTES && !table.dtype().is_packed() {
            load_each(table, (0..located.len()).map(looking_ahead), to);
        } else {
            load_each(table, (0..located.len()).map(move |unit| located.position(unit)), to);
        }
        if run.is_none() {
            units.transfer(piece, WALKED, staged.as_ptr(), true);
        }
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
