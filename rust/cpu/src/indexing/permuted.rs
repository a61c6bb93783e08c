//! Gathers from a table whose axes are in another order than the output's. They leave the
//! transposition to the loop engine.

use super::units::{Offsets, Staged, Units};
use crate::owned::Owned;
use nx_array_core::axes::{Dim, volume};
use nx_array_core::{Few, LayoutBuf, Result, View};
use nx_array_loops::simd::CACHE_LINE;
use nx_array_loops::{Context, Serial, Workers};
use nx_array_ops::indexing::{INDICES, Lookup, TABLE, WALKED};

/// A slice with fewer elements is not worth a call of the loop engine.
pub(super) const LARGE_SLICE: i64 = 1024;

/// Whether each index picks many elements, which a walk in the output's order would read far apart.
pub(super) fn has_permuted_slices(Lookup { dims, views, step, .. }: &Lookup) -> bool {
    let (finest, width) = (&dims[dims.len() - 1], views[TABLE].dtype().width() as i64);
    let in_slice = || dims.iter().filter(|dim| dim.steps[INDICES] == 0);
    let jump = if finest.steps[INDICES] == 0 { finest.steps[TABLE] } else { *step }.abs();
    // Slices must share neither the table's cache lines, nor many of the output's.
    in_slice().map(|dim| dim.extent).product::<i64>() >= LARGE_SLICE
        && in_slice().any(|dim| (1..jump).contains(&dim.steps[TABLE].abs()))
        && step.abs() * width >= CACHE_LINE as i64 / 4
        && (finest.steps[INDICES] == 0 || finest.extent <= 4)
}

/// Whether the table's rows are interleaved, and about as many are read as it has.
pub(super) fn is_worth_transposing(Lookup { dims, views, step, .. }: &Lookup) -> bool {
    let finest = &dims[dims.len() - 1];
    finest.steps[INDICES] == 0
        && (1..finest.steps[TABLE].abs()).contains(&step.abs())
        && !views[TABLE].dtype().is_packed()
        && views[TABLE].numel() / 2 <= views[WALKED].numel()
}

/// Gathers from a copy of the table that is in the order of the walk, so that its rows are runs.
pub(super) fn from_transposed(
    context: &Context,
    mut lookup: Lookup,
    gather: fn(&Context, Lookup) -> Result<()>,
) -> Result<()> {
    let table = lookup.views[TABLE];
    let moves = |dim: &&mut Dim| dim.steps[TABLE] != 0;
    let mut dims: Vec<_> = lookup.dims.iter_mut().filter(moves).collect();
    let mut axes: Vec<_> = dims.iter().map(|dim| (dim.extent, dim.steps[TABLE])).collect();
    let picked = axes.len() - 1;
    axes.insert(picked, (lookup.extent, lookup.step));
    let own = LayoutBuf::of_axes(lookup.firsts[TABLE], axes)?;
    let dense = LayoutBuf::contiguous(own.shape())?;
    let mut bytes = Owned::<u8>::zeros(table.dtype().bytes(dense.numel()))?;
    let copy = View::of_bytes_mut(&mut bytes, table.dtype(), &dense);
    // SAFETY: those are the table's own axes.
    context.copy(copy, unsafe { table.with_dims(own.offset(), own.shape(), own.strides()) })?;
    let mut steps = dense.strides().to_vec();
    lookup.step = steps.remove(picked);
    dims.iter_mut().zip(steps).for_each(|(dim, step)| dim.steps[TABLE] = step);
    lookup.firsts[TABLE] = 0;
    gather(context, Lookup { views: [lookup.views[WALKED], lookup.views[INDICES], copy], ..lookup })
}

/// Has the loop engine copy each index's slice, since it knows how to transpose.
pub(super) fn by_slices(context: &Context, mut lookup: Lookup) -> Result<()> {
    let (slice, mut picks): (Vec<Dim>, _) =
        lookup.dims.iter().partition(|it| it.steps[INDICES] == 0);
    let shape: Few<i64> = slice.iter().map(|dim| dim.extent).collect();
    let [to, from] =
        [WALKED, TABLE].map(|side| Few::from_iter(slice.iter().map(|it| it.steps[side])));
    picks.push(Dim::new(1, []));
    picks.rotate_right(1);
    assert!(volume(&picks) * volume(&slice) == lookup.views[WALKED].numel());
    let (count, width) = (volume(&picks) as usize, lookup.views[TABLE].dtype().width());
    let slice_bytes = 2 * width * volume(&slice) as usize;
    // The threads share the slices, unless each one is enough for all of them.
    let (tasks, workers) = match context.tasks_for(slice_bytes) {
        own if own >= context.workers.threads() => (1, context.workers),
        _ => (context.tasks_for(count.saturating_mul(slice_bytes)), &Serial as &dyn Workers),
    };
    let (copier, share) = (Context { workers, ..*context }, count.div_ceil(tasks));
    lookup.dims = picks;
    let units = Units::new(context.level, lookup, true);
    let [walked, _, table] = &units.lookup.views;
    context.run_tasks(count.div_ceil(share), &|task| {
        let (mut room, mut before) = (Staged::new(), 0);
        let mut offsets = Offsets::new(&mut room);
        for piece in (0..units.pieces.pieces()).map(|k| units.pieces.piece(k)) {
            let edge = |task: usize| (task * share).saturating_sub(before).min(piece.len);
            let own = edge(task)..edge(task + 1);
            before += piece.len;
            if own.is_empty() {
                continue;
            }
            let offsets = units.locate(&piece, &mut offsets);
            for unit in own {
                let [dst, src] = units.starts(&piece, unit, offsets[unit]).map(|it| it.position);
                // SAFETY: both are slices of their arrays.
                unsafe {
                    copier.copy(
                        walked.with_dims(dst, &shape, &to),
                        table.with_dims(src, &shape, &from),
                    )?;
                }
            }
        }
        Ok(())
    })
}
