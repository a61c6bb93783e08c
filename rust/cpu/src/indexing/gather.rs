//! Reading the elements that indices pick.

use super::units::{PIECE_BYTES, ROWS_AHEAD, Staged, Units, copy_row, with_bits};
use crate::cut::Piece;
use nx_array_core::axes::{Dim, order_axes};
use nx_array_core::element::Scalar;
use nx_array_core::view::load;
use nx_array_core::{Result, View};
use nx_array_loops::{Axis, Context};
use nx_array_ops::indexing::{Lookup, TABLE, WALKED};
use std::ops::Range;

/// What reading at a place that the processor cannot foresee costs, in bytes moved.
pub(super) const BYTES_PER_UNIT: usize = 32;

/// Writes the walked array, which shares no byte with the others.
pub fn gather(context: &Context, lookup: Lookup) -> Result<()> {
    assert!(lookup.views[WALKED].is_writable() && lookup.views.iter().all(View::is_on_host));
    let (numel, mut lookup) = (lookup.views[WALKED].numel(), lookup.as_bits());
    order_axes(&mut lookup.dims, &mut lookup.firsts);
    let units = Units::new(context.level, lookup, true);
    let (len, width) =
        (units.row.map_or(1, |row| row.extent), units.lookup.views[TABLE].dtype().width());
    let cost = (numel / len) as usize * (BYTES_PER_UNIT + 2 * width * len as usize);
    // A very long row is shared out too.
    let segment = PIECE_BYTES / width as i64;
    let segments = (len - 1) / segment + 1;
    let jobs = units.pieces.pieces() * segments;
    let share = (jobs as usize).div_ceil(context.tasks_for(cost)) as i64;
    context.run_tasks(((jobs - 1) / share + 1) as usize, &|task| {
        let (mut room, mut staged) = (Staged::new(), Staged::new());
        for job in task as i64 * share..jobs.min((task as i64 + 1) * share) {
            let (piece, first) = (units.pieces.piece(job / segments), job % segments * segment);
            let [_, positions] = units.locate(&piece, &mut room);
            match &units.row {
                Some(row) => rows(&units, &piece, positions, row, first..len.min(first + segment)),
                None => elements(&units, &piece, positions, &mut staged),
            }
        }
        Ok(())
    })
}

fn rows(units: &Units, piece: &Piece, positions: &[i64], row: &Dim, part: Range<i64>) {
    let (to, from) = (row.steps[WALKED], row.steps[TABLE]);
    let axis =
        Axis { extent: (part.end - part.start) as usize, dst: to as isize, src: from as isize };
    for (unit, &position) in positions.iter().enumerate() {
        units.prefetch_row(row, positions.get(unit + ROWS_AHEAD));
        let [dst, src] = units.starts(piece, unit, position);
        let (dst, src) = (dst.advanced(part.start * to), src.advanced(part.start * from));
        // SAFETY: both are parts of rows of their arrays.
        unsafe { copy_row(units.level, dst, src, axis) };
    }
}

fn elements(units: &Units, piece: &Piece, positions: &[i64], staged: &mut Staged) {
    let run = units.run(piece, WALKED);
    // SAFETY: the positions are the table's, and either destination holds the piece.
    unsafe {
        load_each(&units.lookup.views[TABLE], positions, run.unwrap_or(staged.as_ptr()));
        if run.is_none() {
            units.transfer(piece, WALKED, staged.as_ptr(), true);
        }
    }
}

/// Copies the elements at those positions to a run, in which a packed one has a byte to itself.
///
/// # Safety
/// The positions are of the table's elements, which are mere bits, and the run holds as many.
pub(crate) unsafe fn load_each(table: &View, positions: &[i64], run: *mut u8) {
    unsafe fn of<T: Scalar>(base: *const u8, positions: &[i64], run: *mut u8) {
        for (i, &position) in positions.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { run.cast::<T>().add(i).write(load(base, position)) };
        }
    }
    // SAFETY: the caller's promise.
    with_bits!(table.dtype(), T => unsafe { of::<T>(table.base(), positions, run) });
}
