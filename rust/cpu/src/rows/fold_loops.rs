//! The innermost loops of a fold. The order in which each joins is fixed by its text, so the result
//! is the same however it is vectorised.

use super::at_level::{each_briefly, run_briefly_for, run_for};
use super::finders::Finder;
use super::patch::Rows;
use super::state::{State, Vector, with_lanes};
use crate::format::{Format, Plain};
use bytemuck::Zeroable;
use nx_array_core::Kind;
use nx_array_core::element::Scalar;
use nx_array_loops::Level;
use nx_array_loops::simd::prefetch_ahead;
use nx_array_ops::fold::{Batch, Fold};
use nx_array_ops::native::Native;
use std::hint::black_box;
use std::marker::PhantomData;

/// What is known of a tile's batches, of which each output has one.
#[derive(Clone, Copy)]
pub(super) struct Batches {
    /// Of the computed dtype. Down columns, they are contiguous.
    pub pivots: *const u8,
    pub pivot_pitch: isize,
    pub count: i64,
    pub first_index: i64,
    pub index_step: i64,
    /// How many bytes ahead to prefetch, or 0 not to.
    pub ahead: isize,
}

impl Batches {
    /// # Safety
    /// There is a pivot at that offset.
    #[inline(always)]
    pub(super) unsafe fn at<T: Native>(self, offset: isize) -> Batch<T> {
        // SAFETY: the caller's promise.
        let pivot = T::load(unsafe { self.pivots.cast::<T::Stored>().offset(offset).read() });
        let Batches { count, first_index, index_step, .. } = self;
        Batch { pivot, count, first_index, index_step }
    }
}

/// The loops of one fold at one type. Each writes its second argument.
#[derive(Clone, Copy)]
pub(super) struct FoldLoops {
    /// A register of states for each row. Element `i` goes into lane `i % lanes`, but for the last
    /// few, which go into the last lanes.
    pub along_rows: unsafe fn(Level, Vector, Rows, Batches),
    /// It replaces `along_rows` and `join_pairs`, if the order of the joins cannot matter.
    pub finder: Option<Finder>,
    /// So many states, each the join of two neighbours in the other vector. Repeated, it joins the
    /// lanes of many rows at once, which for short rows is far faster than one row at a time.
    pub join_pairs: unsafe fn(Level, Vector, Vector, usize),
    /// One state for each column.
    pub down_columns: unsafe fn(Level, Vector, Rows, Batches),
    /// Whether no later element can change any of so many states. Only truth values are asked.
    pub are_decided: Option<unsafe fn(Vector, usize) -> bool>,
    /// Of each field of a state.
    pub widths: &'static [usize],
}

impl FoldLoops {
    pub(super) fn of<F: Fold<T, State: State>, T: Native, H: Format<T>>() -> FoldLoops {
        FoldLoops {
            along_rows: with_lanes!(T, L => Loops::<F, T, H>::along_rows::<L>),
            finder: None,
            join_pairs: Loops::<F, T, Plain>::join_pairs,
            down_columns: Loops::<F, T, H>::down_columns,
            are_decided: match const { is_truth::<T>() } {
                true => Some(Loops::<F, T, Plain>::are_decided),
                false => None,
            },
            widths: F::State::WIDTHS,
        }
    }
}

const fn is_truth<T: Native>() -> bool {
    matches!(T::Stored::DTYPE.kind(), Kind::Boolean)
}

/// Rounds of four registers that go into one set of lanes before a fresh set starts. Rounding
/// errors grow with it.
const STRETCH: usize = 16;

/// For elements in the format `H`.
struct Loops<F, T, H>(PhantomData<(F, T, H)>);

/// Each `unsafe` function here needs valid rows and pivots, and vectors with room for their states.
impl<F: Fold<T, State: State>, T: Native, H: Format<T>> Loops<F, T, H> {
    /// A fold of narrower elements has no use for a pivot, and its rows hold none.
    #[inline(always)]
    unsafe fn batch(batches: Batches, offset: isize) -> Batch<T> {
        let zero = T::Stored::zeroed();
        // SAFETY: the caller's promise.
        unsafe {
            match const { size_of::<H::Stored>() == size_of::<T::Stored>() } {
                true => batches.at(offset),
                false => Batches { pivots: (&raw const zero).cast(), ..batches }.at(0),
            }
        }
    }

    #[inline(always)]
    fn join_four(at: impl Fn(usize) -> F::State) -> F::State {
        F::join_in_order(F::join_in_order(at(0), at(1)), F::join_in_order(at(2), at(3)))
    }

    #[inline(always)]
    fn join_lanes<const L: usize, const IS_BRIEF: bool>(
        lanes: &mut <F::State as State>::Lanes<L>,
        other: impl Fn(usize) -> F::State,
    ) {
        each_briefly::<IS_BRIEF>(
            L,
            #[inline(always)]
            |i| F::join_in_order(State::get(lanes, i), other(i)).set(lanes, i),
        );
    }

    /// Writes the states from `first` on. The row has at least `L` elements.
    #[inline(always)]
    unsafe fn along_row<const L: usize, const IS_BRIEF: bool>(
        (totals, first): (Vector, usize),
        (row, len): (*const H::Stored, usize),
        (batch, places): (Batch<T>, [i32; L]),
        batches: Batches,
    ) {
        let at = |first: usize, i: usize| {
            // SAFETY: every index below is less than `len`.
            let element = H::load(unsafe { row.add(first + i).read() });
            F::lift(element, (first as i32).wrapping_add(places[i]), batch)
        };
        let prefetch = |done: usize, count: usize| {
            let own = row.wrapping_add(done).cast();
            prefetch_ahead(own, batches.ahead, count * size_of::<H::Stored>());
        };
        let (mut done, mut all) = (0, F::identity().in_every_lane::<L>());
        // A short row would notice one more join.
        if len < 4 * L {
            prefetch(0, L);
            each_briefly::<IS_BRIEF>(
                L,
                #[inline(always)]
                |i| at(0, i).set(&mut all, i),
            );
            done = L;
        }
        while len - done >= 4 * L {
            let mut lanes = F::identity().in_every_lane::<L>();
            // A test that an element decides is most often decided at once.
            let rounds = if const { is_truth::<T>() } { 1 + done / L } else { STRETCH };
            for _ in 0..rounds.min((len - done) / (4 * L)) {
                prefetch(done, 4 * L);
                Self::join_lanes::<L, IS_BRIEF>(
                    &mut lanes,
                    #[inline(always)]
                    |i| {
                        Self::join_four(
                            #[inline(always)]
                            |k| at(done + k * L, i),
                        )
                    },
                );
                done += 4 * L;
            }
            Self::join_lanes::<L, IS_BRIEF>(&mut all, |i| State::get(&lanes, i));
            if const { is_truth::<T>() }
                && (0..L).fold(false, |any, i| any | F::is_decided(State::get(&all, i)))
            {
                done = len;
            }
        }
        while len - done >= L {
            prefetch(done, L);
            Self::join_lanes::<L, IS_BRIEF>(&mut all, |i| at(done, i));
            done += L;
        }
        if done < len {
            // The last register steps back to stay inside the row, and skips what it sees again.
            let seen = (L - (len - done)) as i32;
            Self::join_lanes::<L, IS_BRIEF>(
                &mut all,
                #[inline(always)]
                |i| {
                    let state = at(len - L, i);
                    if places[i] < seen { F::identity() } else { state }
                },
            );
        }
        each_briefly::<IS_BRIEF>(
            L,
            #[inline(always)]
            // SAFETY: the caller's promise.
            |i| unsafe { F::State::get(&all, i).write(totals, first + i) },
        );
    }

    unsafe fn along_rows<const L: usize>(
        level: Level,
        totals: Vector,
        rows: Rows,
        batches: Batches,
    ) {
        // SAFETY: the caller's promise.
        let batch =
            move |k: usize| unsafe { Self::batch(batches, k as isize * batches.pivot_pitch) };
        if rows.len < L {
            for (k, i) in (0..rows.count * L).map(|lane| (lane / L, lane % L)) {
                // SAFETY: as above. Volatile keeps the compiler from vectorising this rare case.
                let element = (i < rows.len)
                    .then(|| unsafe { rows.row::<H::Stored>(k).add(i).read_volatile() });
                let state =
                    element.map_or(F::identity(), |it| F::lift(H::load(it), i as i32, batch(k)));
                // SAFETY: as above.
                unsafe { state.write(totals, k * L + i) };
            }
            return;
        }
        run_briefly_for!(T, level, IS_BRIEF => {
            // Those of a register's lanes, hidden so that they are not redone in 64 bits.
            let places = black_box(std::array::from_fn(|i| i as i32));
            for k in 0..rows.count {
                let (row, own) = (rows.row::<H::Stored>(k).cast_const(), (batch(k), places));
                // SAFETY: the caller's promise.
                unsafe {
                    Self::along_row::<L, IS_BRIEF>((totals, k * L), (row, rows.len), own, batches)
                };
            }
        });
    }

    unsafe fn are_decided(states: Vector, len: usize) -> bool {
        // SAFETY: the caller's promise.
        (0..len).fold(true, |all, i| all & F::is_decided(unsafe { State::read(states, i) }))
    }

    unsafe fn join_pairs(level: Level, totals: Vector, other: Vector, len: usize) {
        run_for::<T>(
            level,
            #[inline(always)]
            move || {
                for i in 0..len {
                    // SAFETY: the caller's promise.
                    unsafe {
                        F::join(State::read(other, 2 * i), State::read(other, 2 * i + 1))
                            .write(totals, i)
                    };
                }
            },
        );
    }

    unsafe fn down_columns(level: Level, totals: Vector, rows: Rows, batches: Batches) {
        // SAFETY: the caller's promise.
        run_briefly_for!(T, level, IS_BRIEF => unsafe {
            Self::columns::<IS_BRIEF>(totals, rows, batches)
        });
    }

    #[inline(always)]
    unsafe fn columns<const IS_BRIEF: bool>(totals: Vector, rows: Rows, batches: Batches) {
        macro_rules! each_column {
            (|$col:ident| $state:expr) => {
                each_briefly::<IS_BRIEF>(
                    rows.len,
                    #[inline(always)]
                    |$col| $state.write(totals, $col),
                )
            };
        }
        // SAFETY: every (row, column) below is one of the caller's.
        unsafe {
            let at = |row: usize, col: usize| {
                let element = rows.row::<H::Stored>(row).add(col).read();
                F::lift(H::load(element), row as i32, Self::batch(batches, col as isize))
            };
            // With few rows, a pass to clear the states would count.
            let started = usize::from(rows.count < 8);
            match rows.count < 8 {
                true => each_column!(|col| at(0, col)),
                false => each_column!(|col| F::identity()),
            }
            for row in (0..rows.count / 8).map(|eight| eight * 8) {
                each_column!(|col| {
                    let early = Self::join_four(
                        #[inline(always)]
                        |k| at(row + k, col),
                    );
                    let late = Self::join_four(
                        #[inline(always)]
                        |k| at(row + 4 + k, col),
                    );
                    F::join_in_order(State::read(totals, col), F::join_in_order(early, late))
                });
            }
            for row in rows.count / 8 * 8 + started..rows.count {
                each_column!(|col| F::join_in_order(State::read(totals, col), at(row, col)));
            }
        }
    }
}
