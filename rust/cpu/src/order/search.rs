//! Binary search, for many values in step, so that their loads overlap.

use super::keys::Key;
use crate::indexing::load_each;
use nx_array_core::{Dtype, Result, View};
use nx_array_loops::convert::{BLOCK, Conversion, ConversionBlock};
use nx_array_loops::{Context, Level, Work};
use nx_array_ops::order::Order;

/// Writes how many elements of the vector `sorted` come before each of `values`. With `is_right`,
/// those that equal it do. `dst` is apart from `sorted`.
pub fn search_sorted(
    context: &Context,
    (order, is_right): (Order, bool),
    [dst, values, sorted]: [View; 3],
) -> Result<()> {
    assert!(dst.dtype() == Dtype::Int64 && [values.dtype(), sorted.dtype()] == [order.dtype; 2]);
    assert!(sorted.is_on_host() && sorted.shape().len() == 1 && sorted.numel() > 0);
    let search = Search { level: context.level, order, is_right, sorted: sorted.as_bits() };
    let block = if order.dtype.bits() == 64 { Search::block::<i64> } else { Search::block::<i32> };
    context.each_run_of(Work::Heavy, &[dst, values.as_bits()], 1, &|runs, len| {
        for first in (0..len).step_by(BLOCK) {
            let results = runs[0].cast::<i64>().wrapping_add(first);
            let values = runs[1].wrapping_add(first * order.dtype.width());
            // SAFETY: each run has so many elements left.
            unsafe { block(&search, results, values, BLOCK.min(len - first)) };
        }
    })
}

struct Search<'a> {
    level: Level,
    order: Order,
    is_right: bool,
    sorted: View<'a>,
}

impl Search<'_> {
    /// # Safety
    /// There are `len` results and values, which is at most [`BLOCK`].
    unsafe fn block<K: Key>(&self, results: *mut i64, values: *const u8, len: usize) {
        let Search { level, order, is_right, sorted } = *self;
        let (widen, step) = (Conversion::new(sorted.dtype(), K::DTYPE), sorted.strides()[0]);
        let (mut wanted, mut found) = ([K::zero(); BLOCK], [K::zero(); BLOCK]);
        let (mut before, mut positions, mut codes) =
            ([0; BLOCK], [0; BLOCK], ConversionBlock::new());
        // SAFETY: the caller's promise. Each answer is from `before` to `before + left`, and that
        // is at most the vector's length, whatever the vector holds.
        unsafe {
            widen.run(level, wanted.as_mut_ptr().cast(), values, len);
            wanted[..len].iter_mut().for_each(|code| *code = order.rank(*code));
            let mut left = sorted.numel();
            while left > 0 {
                let (passed, first) = (left - left / 2, sorted.offset());
                let (before, positions) = (&mut before[..len], &mut positions[..len]);
                level.run_wide(
                    #[inline(always)]
                    || {
                        for (position, before) in positions.iter_mut().zip(&*before) {
                            *position = first + (before + passed - 1) * step;
                        }
                    },
                );
                load_each(&sorted, positions.iter().copied(), codes.as_ptr());
                widen.run(level, found.as_mut_ptr().cast(), codes.as_ptr(), len);
                let pairs = found.iter().zip(&wanted);
                level.run_wide(
                    #[inline(always)]
                    move || {
                        for (before, (&code, &wanted)) in before.iter_mut().zip(pairs) {
                            let rank = order.rank(code);
                            let is_before = (rank < wanted) | (is_right & (rank == wanted));
                            *before += if is_before { passed } else { 0 };
                        }
                    },
                );
                left /= 2;
            }
            results.copy_from(before.as_ptr(), len);
        }
    }
}
