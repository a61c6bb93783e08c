//! Filling a vector with evenly spaced numbers.

use nx_array_core::element::Scalar;
use nx_array_core::{Result, View};
use nx_array_loops::convert::{BLOCK, Conversion, ConversionBlock};
use nx_array_loops::{Axis, Context, Place, move_box};
use nx_array_ops::progression::{Progression, float_at, integer_at};

/// `dst` is contiguous.
pub fn progression(context: &Context, dst: View, progression: Progression) -> Result<()> {
    let is_narrow = |n: i64| i32::try_from(n).is_ok();
    match progression {
        // AVX2 converts 32-bit integers a register at a time, and 64-bit ones singly.
        Progression::Integers(given)
            if is_narrow(given[0]) && is_narrow(integer_at(given, dst.numel() - 1)) =>
        {
            let given = given.map(|n| n as i32);
            fill_by(context, dst, |first, i| integer_at(given, (first as i32).wrapping_add(i)))
        }
        Progression::Integers(given) => {
            fill_by(context, dst, |first, i| integer_at(given, first as i64 + i64::from(i)))
        }
        Progression::Floats(given) => {
            fill_by(context, dst, |first, i| float_at(given, first as f64 + f64::from(i)))
        }
    }
}

/// `at` is given the index of a block's first element, and a place in the block.
fn fill_by<T: Scalar>(
    context: &Context,
    dst: View,
    at: impl Fn(usize, i32) -> T + Sync + Copy,
) -> Result<()> {
    let (level, dtype, len) = (context.level, dst.dtype(), dst.numel() as usize);
    assert!(len == 0 || (dst.is_writable() && dst.is_on_host() && dst.is_contiguous()));
    let tasks = context.tasks_for(2 * len * dtype.width());
    let (share, conversion) =
        (len.div_ceil(tasks * BLOCK) * BLOCK, Conversion::new(T::DTYPE, dtype));
    context.run_tasks(tasks, &|task| {
        let (mut numbers, mut unpacked) = (ConversionBlock::new(), ConversionBlock::new());
        let (numbers, unpacked): (*mut u8, *mut u8) = (numbers.as_ptr(), unpacked.as_ptr());
        for first in (task * share..len.min((task + 1) * share)).step_by(BLOCK) {
            let count = BLOCK.min(len - first);
            let place = Place::of(&dst, dst.offset() + first as i64);
            // SAFETY: each block holds `BLOCK` elements of any dtype, and `dst` has `count` left.
            unsafe {
                level.run(
                    #[inline(always)]
                    move || {
                        (0..BLOCK)
                            .for_each(|i| numbers.cast::<T>().add(i).write(at(first, i as i32)))
                    },
                );
                if dtype.is_packed() {
                    conversion.run(level, unpacked, numbers, count);
                    let run = [Axis { extent: count, dst: 1, src: 1 }];
                    move_box(level, place, Place::staging(unpacked, dtype), run.into_iter());
                } else {
                    conversion.run(level, place.address(), numbers, count);
                }
            }
        }
        Ok(())
    })
}
