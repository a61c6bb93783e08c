//! Loops that map a tile's elements with a few numbers for each output.

use super::at_level::run_for;
use super::patch::Rows;
use super::state::{State, Vector, with_lanes};
use nx_array_loops::Level;
use nx_array_loops::simd::one_round_at_a_time;
use nx_array_ops::native::Native;
use std::mem::MaybeUninit;

pub(super) trait Mapper<T> {
    type Factors: State;

    fn result(value: T, factors: Self::Factors, scale: T, bias: T) -> T;
}

/// The rows to write, the values, the scales and the biases. All have one shape, and the first is
/// one of the others or apart from it.
pub(super) type Operands = [Rows; 4];

/// With the factors for each row, and with those for each column.
#[derive(Clone, Copy)]
pub(super) struct MapLoops([unsafe fn(Level, Operands, Vector); 2]);

impl MapLoops {
    pub(super) fn of<M: Mapper<T>, T: Native>() -> MapLoops {
        MapLoops(with_lanes!(T, L => [map::<M, T, L, true>, map::<M, T, L, false>]))
    }

    /// # Safety
    /// The rows are valid, and there are factors for each output.
    pub(super) unsafe fn run(self, level: Level, is_along: bool, rows: Operands, factors: Vector) {
        // SAFETY: the caller's promise.
        unsafe { self.0[usize::from(!is_along)](level, rows, factors) }
    }
}

unsafe fn map<M: Mapper<T>, T: Native, const L: usize, const IS_ALONG: bool>(
    level: Level,
    [dst, values, scales, biases]: Operands,
    factors: Vector,
) {
    run_for::<T>(
        level,
        #[inline(always)]
        // SAFETY: every (row, column) below is one of the caller's, and a register is filled before
        // it is stored.
        move || unsafe {
            for row in 0..dst.count {
                let own: M::Factors = State::read(factors, if IS_ALONG { row } else { 0 });
                let read = |rows: Rows, col| T::load(rows.row::<T::Stored>(row).add(col).read());
                let at = |col: usize| {
                    let factors = if IS_ALONG { own } else { State::read(factors, col) };
                    M::result(read(values, col), factors, read(scales, col), read(biases, col))
                        .store()
                };
                let target = dst.row::<T::Stored>(row);
                if dst.len < L {
                    for col in 0..dst.len {
                        one_round_at_a_time();
                        target.add(col).write(at(col));
                    }
                    continue;
                }
                macro_rules! register_from {
                    ($first:expr) => {{
                        let mut register = [MaybeUninit::<T::Stored>::uninit(); L];
                        for (i, slot) in register.iter_mut().enumerate() {
                            slot.write(at($first + i));
                        }
                        register
                    }};
                }
                // The last register steps back to stay inside the row. It is computed first, since
                // the others may overwrite what it reads.
                let last = register_from!(dst.len - L);
                for first in (0..(dst.len - 1) / L).map(|k| k * L) {
                    one_round_at_a_time();
                    target.add(first).cast::<[_; L]>().write(register_from!(first));
                }
                target.add(dst.len - L).cast::<[_; L]>().write(last);
            }
        },
    );
}
