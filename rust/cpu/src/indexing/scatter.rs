//! Updating the elements that indices pick.
//!
//! Each element of the table belongs to one task, which makes its updates in order.

use super::units::{
    BYTES_PER_UNIT, Offsets, PIECE, ROWS_AHEAD, Staged, Units, copy_row, with_bits,
};
use crate::elementwise;
use nx_array_core::axes::{Dim, merge_axes, volume};
use nx_array_core::element::{
    Bit, Bool, Complex, F4E2M1, F8E4M3, F8E5M2, F8E8M0, I4, Scalar, U4, bf16, f16,
};
use nx_array_core::view::{load, store};
use nx_array_core::{Dtype, Result, View};
use nx_array_loops::{Axis, Context, Place, Serial};
use nx_array_ops::Op;
use nx_array_ops::indexing::{Lookup, TABLE, WALKED};
use nx_array_ops::native::Native;
use nx_array_ops::number::{Number, Ordered};
use std::ops::Range;

/// Threads whose parts of the table are closer than this would fight for cache lines.
const LEAST_PART_BYTES: usize = 1024;

/// Updates of a larger table wait for memory.
const LARGE_TABLE_BYTES: usize = 24 << 20;

/// Updates the table at offsets from this place, by the values of the chosen units, or else of all.
type Update = unsafe fn(Place, &[i64], Option<&[u16]>, *const u8);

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
        let reach = (dim.steps[TABLE].abs() * dim.extent) as usize * width;
        (reach / LEAST_PART_BYTES).min(dim.extent as usize).min(tasks)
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
            (&mut own.dims[widest], part(lookup.dims[widest].extent, task / owners, parts));
        own.firsts.iter_mut().zip(dim.steps).for_each(|(first, step)| *first += range.start * step);
        dim.extent = range.end - range.start;
        let owned = (owners > 1).then(|| owned_positions(&own, task % owners, owners));
        let units = Units::new(context.level, own, combine.is_none());
        in_order(&units, owned, combine, update)
    })
}

fn part(extent: i64, k: usize, parts: usize) -> Range<i64> {
    let edge = |k: usize| (extent as u128 * k as u128 / parts as u128) as i64;
    edge(k)..edge(k + 1)
}

/// One owner's share of the positions that the lookup can reach in its table.
fn owned_positions(lookup: &Lookup, owner: usize, owners: usize) -> Range<i64> {
    let axes = lookup.dims.iter().map(|dim| (dim.extent, dim.steps[TABLE]));
    let reaches = axes.chain([(lookup.extent, lookup.step)]).map(|(len, step)| (len - 1) * step);
    let first = lookup.firsts[TABLE] + reaches.clone().map(|reach| reach.min(0)).sum::<i64>();
    let own = part(1 + reaches.map(i64::abs).sum::<i64>(), owner, owners);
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
                if let Some(op) = combine {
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

/// The [`Update`] by a function of the element and the value.
macro_rules! update_by {
    ($T:ty, $f:expr) => {
        (|Place { base, position: first, .. }, offsets, chosen, values| {
            // SAFETY: the caller gives positions in the table, and a value for each.
            let update = move |unit: usize| unsafe {
                let (position, value) = (first + offsets[unit], values.cast::<$T>().add(unit));
                store::<$T>(base, position, $f(|| load::<$T>(base, position), value.read()));
            };
            match chosen {
                None => (0..offsets.len()).for_each(update),
                Some(chosen) => chosen.iter().map(|&unit| unit.into()).for_each(update),
            }
        }) as Update
    };
}

fn setting(dtype: Dtype) -> Update {
    with_bits!(dtype.as_bits(), T => update_by!(T, |_, value| value))
}

#[inline(always)]
fn converted<A: Scalar, B: Scalar>(x: A) -> B {
    if A::DTYPE == B::DTYPE { bytemuck::cast(x) } else { x.convert() }
}

/// `f`, computed as `N` and rounded to `T`.
#[inline(always)]
fn rounded<T: Scalar, N: Native, F: Fn() -> T>(f: impl Fn(N, N) -> N) -> impl Fn(F, T) -> T {
    move |old, value| converted(f(N::load(converted(old())), N::load(converted(value))).store())
}

fn combining(op: Op, dtype: Dtype) -> Update {
    macro_rules! by_dtype {
        ($($T:ty as $N:ty),*; $($C:ty),*) => {
            match (op, dtype) {
                $(
                    (Op::add, <$T>::DTYPE) => update_by!($T, rounded::<_, $N, _>(Number::plus)),
                    (Op::minimum, <$T>::DTYPE) => {
                        update_by!($T, rounded::<_, $N, _>(Ordered::lesser))
                    }
                    (Op::maximum, <$T>::DTYPE) => {
                        update_by!($T, rounded::<_, $N, _>(Ordered::greater))
                    }
                )*
                $((Op::add, <$C>::DTYPE) => update_by!($C, rounded::<_, $C, _>(Number::plus)),)*
                _ => panic!("a scatter cannot combine {dtype} by {op:?}"),
            }
        };
    }
    by_dtype!(
        f64 as f64, f32 as f32, f16 as f32, bf16 as f32, F8E4M3 as f32, F8E5M2 as f32,
        F8E8M0 as f32, F4E2M1 as f32, i64 as i64, u64 as u64, i32 as i32, u32 as u32, i16 as i16,
        u16 as u16, i8 as i8, u8 as u8, I4 as i8, U4 as u8, Bool as bool, Bit as bool;
        Complex<f64>, Complex<f32>
    )
}
