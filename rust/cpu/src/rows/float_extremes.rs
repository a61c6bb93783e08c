//! `max` and `min` along a row of floats, from their bits alone.
//!
//! A float's order, with its NaNs and its two zeros, takes several dependent instructions for each
//! register. Three extremes of the bits as integers take one each, and need no conversion.

use super::at_level::hidden;
use super::patch::Rows;
use super::state::{State, Vector};
use nx_array_core::element::{Scalar, bf16, f16};
use nx_array_loops::Level;
use nx_array_loops::simd::{one_round_at_a_time, prefetch_ahead};

#[derive(Clone, Copy)]
pub(super) struct Search {
    pub is_least: bool,
    /// How many bytes ahead to prefetch.
    pub ahead: isize,
}

macro_rules! extremes {
    ($($name:ident: $Stored:ty, $Signed:ty, $Unsigned:ty => $Computed:ty;)*) => {$(
        /// Writes each row's greatest element, or its least.
        ///
        /// # Safety
        /// The rows are valid and fill a cache line, and the vector has room for their states.
        pub(super) unsafe fn $name(level: Level, states: Vector, rows: Rows, search: Search) {
            const L: usize = 64 / size_of::<$Stored>();
            let infinity = <$Stored>::INFINITY.to_bits();
            let sign = <$Signed>::MIN as $Unsigned;
            level.run_wide(
                #[inline(always)]
                move || {
                    for k in 0..rows.count {
                        let row = rows.row::<$Unsigned>(k).cast_const();
                        let (mut signed, mut highest, mut lowest) =
                            ([<$Signed>::MIN; L], [0; L], [<$Unsigned>::MAX; L]);
                        // The last two registers step back to stay inside the row.
                        for first in (0..rows.len).step_by(2 * L) {
                            one_round_at_a_time();
                            prefetch_ahead(row.wrapping_add(first).cast(), search.ahead, 128);
                            // SAFETY: both are inside the row.
                            let [a, b] = [first, first + L].map(|first| unsafe {
                                row.add(first.min(rows.len - L)).cast::<[$Unsigned; L]>().read()
                            });
                            for i in 0..L {
                                signed[i] = signed[i].max((a[i] as $Signed).max(b[i] as $Signed));
                            }
                            for i in 0..L {
                                highest[i] = highest[i].max(a[i].max(b[i]));
                            }
                            for i in 0..L {
                                lowest[i] = lowest[i].min(a[i].min(b[i]));
                            }
                        }
                        // With both signs in the row, these are the largest of each.
                        let positive = hidden(signed).into_iter().fold(<$Signed>::MIN, Ord::max);
                        let negative = hidden(highest).into_iter().fold(0, Ord::max);
                        let (wanted, other, has_wanted) = match search.is_least {
                            false => (positive as $Unsigned, negative, positive >= 0),
                            true => (negative, positive as $Unsigned, negative >= sign),
                        };
                        let bits = match (other & !sign > infinity, has_wanted) {
                            (true, _) => other,
                            (_, true) => wanted,
                            _ => hidden(lowest).into_iter().fold(!0, Ord::min),
                        };
                        let extreme: $Computed = <$Stored>::from_bits(bits).convert();
                        // SAFETY: the caller's promise.
                        unsafe { (extreme,).write(states, k) };
                    }
                },
            );
        }
    )*};
}

extremes! {
    of_long_float16: f16, i16, u16 => f32;
    of_bfloat16: bf16, i16, u16 => f32;
    of_float32: f32, i32, u32 => f32;
    of_float64: f64, i64, u64 => f64;
}

/// [`of_long_float16`], for rows of any length but 0. No fold reads `float16`, so this must also
/// take the short block that may end a long row.
///
/// # Safety
/// The rows are valid, and the vector has room for their states.
pub(super) unsafe fn of_float16(level: Level, states: Vector, rows: Rows, search: Search) {
    const L: usize = 64 / size_of::<f16>();
    // SAFETY: the caller's promise, and a line that repeats a row has the same extremes.
    unsafe {
        if rows.len >= L {
            return of_long_float16(level, states, rows, search);
        }
        for k in 0..rows.count {
            let mut line: [f16; L] =
                std::array::from_fn(|i| rows.row::<f16>(k).add(i.min(rows.len - 1)).read());
            let padded = Rows { start: line.as_mut_ptr().cast(), count: 1, len: L, ..rows };
            let own = Vector { start: states.start.add(k * size_of::<f32>()), ..states };
            of_long_float16(level, own, padded, search);
        }
    }
}
