//! Putting borders round an array.

use crate::backend::Backend;
use crate::call::Call;
use crate::caller::Caller;
use nx_array_core::{AnyElement, MAX_NUMEL, Result, View, invalid, require};
use nx_array_memory::{Array, Door};
use std::ops::Range;

/// Up to so many elements, one fill of the whole takes less time than a call for each border does.
const FEW_ON_THE_HOST: i64 = 1 << 13;
const FEW_ON_A_GPU: i64 = 1 << 22;
/// The borders of shorter rows are in most cache lines, so each would be a pass over all of memory.
const SHORT_ROW_BYTES: usize = 384;
/// Such rows are filled and then copied into, so many bytes at a time, which stay in the cache.
const SLAB_BYTES: usize = 128 << 10;

/// `widths` has how many go before and after, for each axis.
pub fn pad(
    caller: &mut impl Caller,
    door: &mut Door,
    widths: &[(i64, i64)],
    element: AnyElement,
) -> Result<Option<Array>> {
    let call = Call::admit_apart(caller, door)?;
    let (src, rank) = (call.inputs[0].view(), call.inputs[0].shape().len());
    require!(widths.len() == rank, "there are {} pairs of widths for {rank} axes", widths.len());
    if let Some((before, after)) = widths.iter().find(|(before, after)| *before.min(after) < 0) {
        return Err(invalid!("({before}, {after}) has a negative width: slice takes elements off"));
    }
    if let Some((before, after)) = widths.iter().find(|(before, after)| before + after > MAX_NUMEL)
    {
        return Err(invalid!("({before}, {after}) is more than the 2^53 elements of any array"));
    }
    let padded = |(n, (before, after)): (&i64, &(i64, i64))| n + before + after;
    let shape: Vec<i64> = src.shape().iter().zip(widths).map(padded).collect();
    let padding = Padding { backend: call.backend, widths, element };
    call.produce(caller, (src.dtype(), &shape), 0, |dst| padding.beyond(0, dst, src))
}

/// Each method is given a `dst` whose axes before `axis` are those of `src`.
struct Padding<'a> {
    backend: Backend,
    widths: &'a [(i64, i64)],
    element: AnyElement,
}

impl Padding<'_> {
    fn inside(&self, axis: usize, src: View) -> Range<i64> {
        self.widths[axis].0..self.widths[axis].0 + src.shape()[axis]
    }

    fn beyond(&self, axis: usize, dst: View, src: View) -> Result<()> {
        if self.widths[axis..].iter().all(|&widths| widths == (0, 0)) {
            return self.backend.copy(dst, src);
        }
        if dst.numel() <= if dst.is_on_host() { FEW_ON_THE_HOST } else { FEW_ON_A_GPU } {
            return self.over_a_fill(axis, dst, src);
        }
        let inside = self.inside(axis, src);
        for border in [0..inside.start, inside.end..dst.shape()[axis]] {
            dst.with_part(axis, border, |border| self.backend.fill(border, self.element))?;
        }
        dst.with_part(axis, inside, |dst| match self.slab_along(axis, dst) {
            Some(0) => (0..dst.shape()[axis]).try_for_each(|k| {
                dst.with_part(axis, k..k + 1, |dst| {
                    src.with_part(axis, k..k + 1, |src| self.beyond(axis + 1, dst, src))
                })
            }),
            Some(slab) => self.by_slabs((axis, slab), dst, src),
            None => self.beyond(axis + 1, dst, src),
        })
    }

    fn over_a_fill(&self, axis: usize, dst: View, src: View) -> Result<()> {
        self.backend.fill(dst, self.element)?;
        self.copy_inside(axis, dst, src)
    }

    fn copy_inside(&self, axis: usize, dst: View, src: View) -> Result<()> {
        if axis == self.widths.len() {
            return self.backend.copy(dst, src);
        }
        dst.with_part(axis, self.inside(axis, src), |dst| self.copy_inside(axis + 1, dst, src))
    }

    /// The extent of a slab, if the rows are short and have borders. It is 0 if even one slice is
    /// too large. `axis` has no borders any more.
    fn slab_along(&self, axis: usize, dst: View) -> Option<i64> {
        let (last, dtype) = (self.widths.len() - 1, dst.dtype());
        let suits = dst.is_on_host() && dst.numel() > 0 && !dtype.is_packed() && axis < last;
        let has_short_rows =
            self.widths[last] != (0, 0) && dtype.bytes(dst.shape()[last]) <= SHORT_ROW_BYTES;
        let slice = (suits && has_short_rows).then(|| dst.numel() / dst.shape()[axis])?;
        Some((SLAB_BYTES / dtype.bytes(slice)) as i64)
    }

    fn by_slabs(&self, (axis, slab): (usize, i64), dst: View, src: View) -> Result<()> {
        let (context, extent) = (nx_array_cpu::context(), dst.shape()[axis]);
        let slabs = ((extent - 1) / slab + 1) as usize;
        let share = slabs.div_ceil(context.tasks_for(2 * dst.dtype().bytes(dst.numel())));
        context.run_tasks(slabs.div_ceil(share), &|task| {
            (task * share..slabs.min((task + 1) * share)).try_for_each(|k| {
                let own = k as i64 * slab..extent.min((k as i64 + 1) * slab);
                dst.with_part(axis, own.clone(), |dst| {
                    src.with_part(axis, own, |src| self.over_a_fill(axis + 1, dst, src))
                })
            })
        })
    }
}
