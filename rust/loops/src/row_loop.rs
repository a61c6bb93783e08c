//! The loop for a light definition.
//!
//! An input that is one element all along a row, such as a scalar or a broadcast column, is not
//! staged. The loop reads one block of copies of it again and again.

use crate::blocks::{Inputs, block_len, map_block, with_block};
use crate::simd::{Level, one_round_at_a_time};
use nx_array_core::Kind;
use nx_array_core::element::Scalar;

pub(crate) const MOST_INPUTS: usize = 3;

/// It needs a row of the dtypes that it was compiled for.
pub type Loop = unsafe fn(Level, &Row);

/// A run of the output and of each input, as for a [`crate::Body`].
pub struct Row {
    pub(crate) output: *mut u8,
    pub(crate) inputs: [*mut u8; MOST_INPUTS],
    /// All ones, or 0 for an input that is only one block long, by [`block_len`].
    pub(crate) masks: [usize; MOST_INPUTS],
    pub(crate) len: usize,
}

impl Row {
    /// The output comes first.
    #[inline(always)]
    pub fn of_runs(runs: &[*mut u8], len: usize) -> Row {
        let inputs = [1, 2, 3].map(|k| runs.get(k).copied().unwrap_or(std::ptr::null_mut()));
        Row { output: runs[0], inputs, masks: [usize::MAX; MOST_INPUTS], len }
    }

    /// The reverse of [`Row::of_runs`].
    #[inline(always)]
    pub fn as_runs(&self) -> ([*mut u8; 1 + MOST_INPUTS], usize) {
        assert!(!self.masks.contains(&0));
        let [first, second, third] = self.inputs;
        ([self.output, first, second, third], self.len)
    }

    /// Where the block from element `first` on is, in inputs of these widths.
    #[inline(always)]
    pub(crate) fn at(&self, first: usize, widths: &[usize]) -> [*mut u8; MOST_INPUTS] {
        let mut all = self.inputs;
        for (k, width) in widths.iter().enumerate() {
            all[k] = all[k].wrapping_add((first & self.masks[k]) * width);
        }
        all
    }
}

/// Stores `f` of the inputs in the output. `f` has no effects, and may be called twice for an
/// element, which makes the end of a row as fast as the rest.
///
/// # Safety
/// The row has those types.
#[inline(always)]
pub unsafe fn map<I: Inputs, O: Scalar>(level: Level, row: &Row, f: impl Fn(I) -> O) {
    // SAFETY: the caller's promise.
    unsafe {
        // Few processors lack AVX2, so their copy is a short one.
        if cfg!(target_arch = "x86_64") && !level.is_vector() {
            return by_blocks::<I, O, 1>(row, false, f);
        }
        if const { matches!(O::DTYPE.kind(), Kind::Complex) } {
            return level.run(
                #[inline(always)]
                move || by_elements(row, f),
            );
        }
        level.run_wide(
            #[inline(always)]
            move || {
                let may_repeat = !row.inputs[..I::COUNT].contains(&row.output);
                with_block!(I, O, BLOCK => by_blocks::<I, O, BLOCK>(row, may_repeat, f))
            },
        );
    }
}

#[inline(always)]
unsafe fn by_blocks<I: Inputs, O: Scalar, const BLOCK: usize>(
    row: &Row,
    may_repeat: bool,
    f: impl Fn(I) -> O,
) {
    // A copy stays in registers, whatever the stores might change.
    let (row @ Row { len, .. }, output) = (Row { ..*row }, row.output.cast::<O>());
    // The last block may step back, to end with the row.
    let end = if may_repeat && len >= BLOCK { len } else { len - len % BLOCK };
    // SAFETY: the caller's promise, and every index is below `len`.
    unsafe {
        for first in (0..end.div_ceil(BLOCK)).map(|k| (k * BLOCK).min(end - BLOCK)) {
            one_round_at_a_time();
            map_block::<I, O, BLOCK>(output.add(first), I::runs(&row.at(first, I::WIDTHS)), 0, &f);
        }
        for i in end..len {
            one_round_at_a_time();
            output.add(i).write(f(I::read(I::runs(&row.at(i, I::WIDTHS)), 0)));
        }
    }
}

/// In a block, the compiler would move the parts of complex numbers one by one.
#[inline(always)]
unsafe fn by_elements<I: Inputs, O: Scalar>(row: &Row, f: impl Fn(I) -> O) {
    let block = block_len(I::NARROWEST.min(size_of::<O>()));
    let most = if row.masks.contains(&0) { block } else { row.len.max(1) };
    for first in (0..row.len).step_by(most) {
        let inputs = I::runs(&row.at(first, I::WIDTHS));
        for i in 0..most.min(row.len - first) {
            // SAFETY: the caller's promise, and no more than a block of a repeated input is read.
            unsafe { row.output.cast::<O>().add(first + i).write(f(I::read(inputs, i))) };
        }
    }
}
