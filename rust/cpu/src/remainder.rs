//! The remainder of floats, a register at a time. The C library's takes a step for each bit of the
//! quotient, so it is left only the rare quotients that are too large to be exact.

use nx_array_core::Dtype;
use nx_array_loops::Level;
use nx_array_loops::maths_loop::{padded, whole_blocks};
use nx_array_loops::row_loop::Loop;

macro_rules! loop_at {
    ($T:ty) => {{
        /// # Safety
        /// As for [`whole_blocks`].
        unsafe fn whole(level: Level, runs: &[*mut u8], blocks: usize) {
            #[inline(always)]
            fn quotient((a, b): ($T, $T)) -> $T {
                (a.abs() / b.abs()).trunc()
            }
            #[inline(always)]
            fn usual(pair @ (a, b): ($T, $T)) -> $T {
                // The quotient may have rounded up to the next integer. Both steps are exact.
                let rest = (-quotient(pair)).mul_add(b.abs(), a.abs());
                if rest < 0.0 { rest + b.abs() } else { rest }.copysign(a)
            }
            /// A divisor of 0, such as pads a block, gives NaN in the usual way.
            #[inline(always)]
            fn is_rare(pair @ (_, b): ($T, $T)) -> bool {
                (b != 0.0) & !((quotient(pair) < 1.0 / <$T>::EPSILON) & (b.abs() < <$T>::INFINITY))
            }
            // Hidden, or the compiler would work it out for every element of a register.
            let rare = |(a, b): ($T, $T)| std::hint::black_box(a) % b;
            // SAFETY: the caller's promise.
            unsafe { whole_blocks(level, runs, blocks, usual, (is_rare, rare)) }
        }
        |level, row| {
            let (runs, len) = row.as_runs();
            // SAFETY: a loop is given a row of its dtype.
            unsafe { padded(level, whole, &runs[..3], len * size_of::<$T>()) }
        }
    }};
}

/// It takes no repeated input.
pub(crate) fn of_floats(computed: Dtype) -> Option<Loop> {
    match computed {
        Dtype::Float32 => Some(loop_at!(f32)),
        Dtype::Float64 => Some(loop_at!(f64)),
        _ => None,
    }
}
