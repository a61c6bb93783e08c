//! Updating the elements that indices pick.
//!
//! Each element of the table belongs to one task, which makes its updates in order.

use super::units::{BYTES_PER_UNIT, Offsets, PIECE, ROWS_AHEAD, Staged, Units, copy_row, is_plain};
use super::updates::{Update, combining, setting};
use crate::elementwise::{elementwise, loop_on_runs};
use crate::sharing::even_part;
use nx_array_core::axes::{Dim, merge_axes, reach, volume};
use nx_array_core::{Result, View};
use nx_array_loops::row_loop::Row;
use nx_array_loops::{Axis, Context, Place, Serial};
use nx_array_ops::Op;
use nx_array_ops::indexing::{Lookup, TABLE, WALKED};
use std::ops::Range;

/// Threads whose parts of the table are closer than this would fight for cache lines.
const LEAST_PART_BYTES: usize = 1024;

/// Updates of a larger table wait for memory.
const LARGE_TABLE_BYTES: usize = 24 << 20;

/// Writes the table, which shares no byte with the others. An update is `combine` of the element
/// and the walked one, or else the walked one.
pub fn scatter(context: &Context, mut lookup: Lookup, combine: Option<Op>) -> Result<()> {
    let table = lookup.views[TABLE];
    assert!(table.is_writable() && lookup.views.iter().all(View::is_on_host));
    let update = combine.map_or_else(|| setting(table.dtype()), |op| combining(op, table.dtype()));
    if combine.is_none() {
        lookup = lookup.as_bits();
    }
    // No axis is reversed, so the updates of one element stay in order.
    let coarseness = |dim: &Dim| [WALKED, TABLE].map(|side| dim.steps[side].abs());
    lookup.dims.retain(|dim| dim.extent > 1);
    if lookup.dims.iter().all(|dim| dim.steps[WALKED] != 0) {
        lookup.dims.sort_by_key(|dim| std::cmp::Reverse(coarseness(dim)));
    }
    merge_axes(&mut lookup.dims, 3);

    let (width, threads) = (table.dtype().width(), context.workers.threads());
    let tasks =
        context.tasks_for((volume(&lookup.dims) as usize).saturating_mul(BYTES_PER_UNIT / 2));
    let parts_of = |dim: &Dim| {
        let bytes = (dim.steps[TABLE].abs() * dim.extent) as usize * width;
        (bytes / LEAST_PART_BYTES).min(dim.extent as usize).min(tasks)
    };
    let widest = (0..lookup.dims.len()).max_by_key(|&k| parts_of(&lookup.dims[k])).unwrap_or(0);
    let parts = parts_of(&lookup.dims[widest]).max(1);
    // If updates wait for memory, it is worth each thread's while to read all the indices, and to
    // make only the updates that are its own.
    let is_large = table.dtype().bytes(table.numel()) > LARGE_TABLE_BYTES;
    let owners = if is_large { (tasks.min(threads) / parts).max(1) } else { 1 };
    context.run_tasks(parts * owners, &|task| {
        let mut own = lookup.clone();
        let (dim, range) =
            (&mut own.dims[widest], even_part(lookup.dims[widest].extent, task / owners, parts));
        own.firsts.iter_mut().zip(dim.steps).for_each(|(first, step)| *first += range.start * step);
        dim.extent = range.end - range.start;
        let owned = (owners > 1).then(|| owned_positions(&own, task % owners, owners));
        let units = Units::new(context.level, own, combine.is_none());
        in_order(&units, owned, combine, update)
    })
}

/// One owner's share of the positions that the lookup can reach in its table.
fn owned_positions(lookup: &Lookup, owner: usize, owners: usize) -> Range<i64> {
    let axes = lookup.dims.iter().map(|dim| (dim.extent, dim.steps[TABLE]));
    let (below, above) = reach(axes.chain([(lookup.extent, lookup.step)]));
    let (first, own) = (lookup.firsts[TABLE] - below, even_part(1 + below + above, owner, owners));
    first + own.start..first + own.end
}

/// Makes the updates of the units that start at the `owned` positions, or else all.
fn in_order(
    units: &Units,
    owned: Option<Range<i64>>,
    combine: Option<Op>,
    update: Update,
) -> Result<()> {
    let (mut room, mut staged, mut chosen) = (Staged::new(), Staged::new(), Vec::new());
    let mut offsets = Offsets::new(&mut room);
    chosen.resize(if owned.is_some() { PIECE } else { 0 }, 0u16);
    let [walked, _, table] = units.lookup.views;
    let alone = Context { level: units.level, workers: &Serial };
    let on_runs = combine
        .filter(|_| units.row.is_some_and(|row| is_plain(&row, table.dtype())))
        .and_then(|op| loop_on_runs(units.level, op, table.dtype()));
    for piece in (0..units.pieces.pieces()).map(|k| units.pieces.piece(k)) {
        let (offsets, corner) = (units.locate(&piece, &mut offsets), units.corner(&piece, TABLE));
        let chosen = owned.as_ref().map(|owned| {
            let count = offsets.iter().zip(0..).fold(0, |count, (offset, unit)| {
                let position = corner.position + offset;
                chosen[count] = unit;
                count + usize::from((owned.start <= position) & (position < owned.end))
            });
            &chosen[..count]
        });
        let Some(row) = &units.row else {
            // SAFETY: the positions are the table's, and there is a value for each unit.
            unsafe {
                let values = units.run(&piece, WALKED).unwrap_or_else(|| {
                    units.transfer(&piece, WALKED, staged.as_ptr(), false);
                    staged.as_ptr()
                });
                update(corner, offsets, chosen, values);
            }
            continue;
        };
        let (shape, [from, _, to, ..]) = ([row.extent], row.steps.map(|step| [step]));
        let nth = |k: usize| chosen.map_or(Some(k), |all| all.get(k).map(|&unit| unit.into()));
        for (k, unit) in (0..piece.len).map_while(nth).enumerate() {
            units.prefetch_row(row, &piece, nth(k + ROWS_AHEAD).and_then(|it| offsets.get(it)));
            let [src, dst] = units.starts(&piece, unit, offsets[unit]);
            // SAFETY: both are rows of their arrays.
            unsafe {
                if let Some(each) = on_runs {
                    let runs = [dst, dst, src].map(Place::address);
                    each(units.level, &Row::of_runs(&runs, row.extent as usize));
                } else if let Some(op) = combine {
                    let dst = table.with_dims(dst.position, &shape, &to);
                    elementwise(
                        &alone,
                        op,
                        &[dst, dst, walked.with_dims(src.position, &shape, &from)],
                    )?;
                } else {
                    let (extent, to, from) = (shape[0] as usize, to[0] as isize, from[0] as isize);
                    copy_row(units.level, dst, src, Axis { extent, dst: to, src: from });
                }
            }
        }
    }
    Ok(())
}
