//! Which instruction sets the loops along axes are compiled for.

use nx_array_core::Dtype;
use nx_array_core::element::Scalar;
use nx_array_loops::Level;
use nx_array_loops::simd::one_round_at_a_time;
use nx_array_ops::native::Native;
use std::hint::black_box;

/// Runs `step` on each of `0..len`, at the level.
#[inline(always)]
pub(super) fn each(level: Level, len: usize, step: impl Fn(usize)) {
    level.run(
        #[inline(always)]
        move || {
            for i in 0..len {
                step(i);
            }
        },
    );
}

/// Runs `body` at the level. Only floats and the usual integers are worth a copy for AVX-512.
#[inline(always)]
pub(super) fn run_for<T: Native>(level: Level, body: impl FnOnce()) {
    use Dtype::{Float32, Float64, Int32, Int64, Uint32, Uint64};
    if const { matches!(T::Stored::DTYPE, Float32 | Float64 | Int32 | Int64 | Uint32 | Uint64) } {
        level.run_wide(body);
    } else {
        level.run(body);
    }
}

/// [`run_for`], with `$brief` as a constant. Few x86-64 processors lack AVX2, so their copy of
/// `$body` is a brief one, which takes an element at a time.
macro_rules! run_briefly_for {
    ($T:ty, $level:expr, $brief:ident => $body:expr) => {
        if cfg!(target_arch = "x86_64") && !$level.is_vector() {
            const $brief: bool = true;
            $body
        } else {
            const $brief: bool = false;
            $crate::rows::at_level::run_for::<$T>(
                $level,
                #[inline(always)]
                move || $body,
            )
        }
    };
}
pub(super) use run_briefly_for;

/// Runs `step` on each of `0..len`. A brief loop is neither unrolled nor vectorised.
#[inline(always)]
pub(super) fn each_briefly<const IS_BRIEF: bool>(len: usize, mut step: impl FnMut(usize)) {
    for i in 0..if IS_BRIEF { black_box(len).min(len) } else { len } {
        if IS_BRIEF {
            one_round_at_a_time();
        }
        step(i);
    }
}

/// The compiler keeps lanes in a register only if it cannot see how they are joined afterwards.
#[inline(always)]
pub(super) fn hidden<T>(lanes: T) -> T {
    /// A load must wait long for a store that straddles two cache lines.
    #[repr(align(64))]
    struct InOneLine<T>(T);
    black_box(InOneLine(lanes)).0
}
