//! The loops that scan one tile.

use super::patch::Rows;
use super::reducer_loops::join;
use super::state::{State, Vector};
#[cfg(target_arch = "x86_64")]
use nx_array_core::Dtype;
use nx_array_core::element::Scalar;
use nx_array_loops::Level;
use nx_array_loops::simd::one_round_at_a_time;
use nx_array_ops::family::Instance;
use nx_array_ops::native::Native;
use nx_array_ops::reduction::Reducer;
use nx_array_ops::scan::Scanner;
use std::array::from_fn;
use std::marker::PhantomData;

pub(super) struct ScanLoops {
    /// Sets so many states to the identity.
    pub clear: unsafe fn(Vector, usize),
    /// Joins so many states of the second vector into the first.
    pub join: unsafe fn(Level, Vector, Vector, usize),
    /// Given the results and the elements, which are apart, and the carries. They write each
    /// output's total for the block in the last vector.
    pub along_rows: unsafe fn(Level, [Rows; 2], [Vector; 2]),
    pub down_columns: unsafe fn(Level, [Rows; 2], [Vector; 2]),
}

impl<S: Scanner<T>, T: Native> Instance<S, T> for ScanLoops {
    fn make() -> ScanLoops {
        ScanLoops {
            clear: Loops::<S::Reducer, T>::clear,
            join: join::<S::Reducer, T>,
            along_rows: Loops::<S::Reducer, T>::along_rows,
            down_columns: Loops::<S::Reducer, T>::down_columns,
        }
    }
}

/// Gives each lane the element of the lane that it names, or else the last argument.
trait Spread<T, const L: usize>: Fn([T; L], [Option<usize>; L], T) -> [T; L] {}
impl<T, const L: usize, F: Fn([T; L], [Option<usize>; L], T) -> [T; L]> Spread<T, L> for F {}

#[inline(always)]
fn spread<T: Copy, const L: usize>(lanes: [T; L], from: [Option<usize>; L], other: T) -> [T; L] {
    from_fn(|i| from[i].map_or(other, |lane| lanes[lane]))
}

/// [`spread`] as one instruction, which the compiler does not find by itself.
///
/// # Safety
/// It needs the wide level, and lanes of 64 bytes in all.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn spread_in_a_register<T: Copy, const L: usize>(
    lanes: [T; L],
    from: [Option<usize>; L],
    other: T,
) -> [T; L] {
    use std::arch::x86_64::{__m512i, _mm512_permutex2var_epi32};
    use std::mem::transmute_copy;
    let (mut words, each) = ([0u32; 16], 16 / L);
    for (k, word) in words.iter_mut().enumerate() {
        *word = (from[k / each].unwrap_or(L) * each + k % each) as u32;
    }
    // SAFETY: the caller's promise, and each element of the result is one of those given.
    unsafe {
        let (lanes, others) = (transmute_copy(&lanes), transmute_copy(&[other; L]));
        let mut words: __m512i = transmute_copy(&words);
        // If it knew the order, the compiler would take the register apart.
        std::arch::asm!(
            "/* {0} */",
            inout(zmm_reg) words,
            options(pure, nomem, nostack, preserves_flags)
        );
        transmute_copy(&_mm512_permutex2var_epi32(lanes, words, others))
    }
}

struct Loops<R, T>(PhantomData<(R, T)>);

/// Each function needs valid rows, and vectors with a state for each output.
impl<R: Reducer<T, State = (T,)>, T: Native> Loops<R, T> {
    unsafe fn clear(states: Vector, len: usize) {
        // SAFETY: the caller's promise.
        (0..len).for_each(|i| unsafe { R::identity().write(states, i) });
    }

    /// The running totals of a register. In each round, the upper half of every group of lanes
    /// takes in the lower half's total. So sums of positive elements never decrease.
    #[inline(always)]
    fn running<const L: usize>(mut lanes: [T; L], spread: &impl Spread<T, L>) -> [T; L] {
        macro_rules! rounds {
            ($($half:literal)*) => {$(
                if $half < L {
                    let lower = |i| (i & !(2 * $half - 1)) + $half - 1;
                    let sources = from_fn(|i| (i & $half != 0).then(|| lower(i)));
                    let taken = spread(lanes, sources, R::identity().0);
                    for i in 0..L {
                        lanes[i] = R::join((taken[i],), (lanes[i],)).0;
                    }
                }
            )*};
        }
        rounds!(1 2 4 8);
        lanes
    }

    /// Each register is totalled apart, so that they do not wait for each other.
    #[inline(always)]
    unsafe fn along_rows_by<const L: usize>(
        [results, rows]: [Rows; 2],
        [carries, totals]: [Vector; 2],
        spread: impl Spread<T, L>,
    ) {
        for row in 0..rows.count {
            let (to, from) = (results.row::<T::Stored>(row), rows.row::<T::Stored>(row));
            // SAFETY: the caller's promise, and every index is below the row's length.
            unsafe {
                let (carry, mut before) = (State::read(carries, row), R::identity());
                let result = |before, own| R::join(carry, R::join(before, (own,))).0.store();
                // Integers add so fast that one after another is best.
                let registers =
                    if const { T::Stored::DTYPE.is_integer() } { 0 } else { rows.len / L };
                for first in (0..registers).map(|k| k * L) {
                    one_round_at_a_time();
                    let own = from.add(first).cast::<[T::Stored; L]>().read().map(T::load);
                    let own = Self::running(own, &spread);
                    to.add(first).cast::<[T::Stored; L]>().write(own.map(|it| result(before, it)));
                    before = R::join(before, (own[L - 1],));
                }
                let mut own = R::identity();
                for i in registers * L..rows.len {
                    own = R::join(own, (T::load(from.add(i).read()),));
                    to.add(i).write(result(before, own.0));
                }
                R::join(before, own).write(totals, row);
            }
        }
    }

    unsafe fn along_rows(level: Level, rows: [Rows; 2], vectors: [Vector; 2]) {
        macro_rules! by {
            ($spread:ident) => {
                match const { size_of::<T>() <= 4 } {
                    true => Self::along_rows_by::<16>(
                        rows,
                        vectors,
                        #[inline(always)]
                        |a, b, c| $spread(a, b, c),
                    ),
                    false => Self::along_rows_by::<8>(
                        rows,
                        vectors,
                        #[inline(always)]
                        |a, b, c| $spread(a, b, c),
                    ),
                }
            };
        }
        // SAFETY: the caller's promise. The wide level has the instruction, and the lanes fill one
        // of its registers.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            #[allow(clippy::collapsible_if)]
            if const { matches!(T::Stored::DTYPE, Dtype::Float32 | Dtype::Float64) } {
                if level.is_wide() {
                    return level.run_wide(
                        #[inline(always)]
                        move || by!(spread_in_a_register),
                    );
                }
            }
            let _ = level;
            by!(spread)
        }
    }

    unsafe fn down_columns(
        level: Level,
        [results, rows]: [Rows; 2],
        [carries, totals]: [Vector; 2],
    ) {
        level.run(
            #[inline(always)]
            // SAFETY: the caller's promise.
            move || unsafe {
                Self::clear(totals, rows.len);
                for row in 0..rows.count {
                    let (to, from) = (results.row::<T::Stored>(row), rows.row::<T::Stored>(row));
                    for col in 0..rows.len {
                        let total =
                            R::join(State::read(totals, col), (T::load(from.add(col).read()),));
                        total.write(totals, col);
                        to.add(col).write(R::join(State::read(carries, col), total).0.store());
                    }
                }
            },
        );
    }
}
