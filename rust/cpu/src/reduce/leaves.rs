//! The innermost loops of a reduction. The order in which each joins is fixed by its text, so the
//! result is the same however it is vectorised.

use super::state::{LANES, State, Vector};
use nx_array_loops::Level;
use nx_array_loops::simd::prefetch_bytes;
use nx_array_ops::family::Instance;
use nx_array_ops::native::Native;
use nx_array_ops::reduction::Reducer;
use std::hint::black_box;
use std::marker::PhantomData;

/// Rows of the computed dtype, each contiguous. `count` and `len` are at least 1.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub start: *const u8,
    pub count: usize,
    pub len: usize,
    /// In elements.
    pub pitch: isize,
    /// The index that the reducer is given for the first element, and its step along the reduced
    /// axis.
    pub index: i64,
    pub index_step: i64,
}

/// The loops of one reducer at one type. Each writes its second argument.
#[derive(Clone, Copy)]
pub(super) struct Leaves {
    /// One state for each row.
    pub along_rows: unsafe fn(Level, Vector, Rows),
    /// One state for each column.
    pub down_columns: unsafe fn(Level, Vector, Rows),
    /// Joins so many states of the second vector into the first.
    pub join: unsafe fn(Level, Vector, Vector, usize),
    /// The results of so many states.
    pub finish: unsafe fn(Level, *mut u8, Vector, usize),
    /// Of each field of a state.
    pub widths: &'static [usize],
}

impl<R: Reducer<T, State: State, Output: Native>, T: Native> Instance<R, T> for Leaves {
    fn make() -> Leaves {
        Leaves {
            along_rows: Loops::<R, T>::along_rows,
            down_columns: Loops::<R, T>::down_columns,
            join: Loops::<R, T>::join,
            finish: Loops::<R, T>::finish,
            widths: R::State::WIDTHS,
        }
    }
}

/// Elements that go into one set of lanes before a fresh set starts. Rounding errors grow with it.
const STRETCH: usize = 2048;
const PREFETCH_BYTES: usize = 1024;

struct Loops<R, T>(PhantomData<(R, T)>);

type Lanes<R, T> = <<R as Reducer<T>>::State as State>::Lanes;

/// Each `unsafe` function here needs valid rows, and vectors with room for their states.
impl<R: Reducer<T, State: State, Output: Native>, T: Native> Loops<R, T> {
    /// The state of one element, which is `place` steps along the reduced axis.
    #[inline(always)]
    unsafe fn lift(rows: Rows, element: *const T::Stored, place: usize) -> R::State {
        // SAFETY: the caller's promise.
        R::lift(T::load(unsafe { element.read() }), rows.index + place as i64 * rows.index_step)
    }

    #[inline(always)]
    fn join_four(at: impl Fn(usize) -> R::State) -> R::State {
        R::join(R::join(at(0), at(1)), R::join(at(2), at(3)))
    }

    /// Joins `other(i)` into lane i, for the first `count` lanes.
    #[inline(always)]
    fn join_lanes(lanes: &mut Lanes<R, T>, count: usize, other: impl Fn(usize) -> R::State) {
        for i in 0..count {
            R::join(State::get(lanes, i), other(i)).set(lanes, i);
        }
    }

    /// Joins element `first + i` of a row into lane `i % LANES`, for as many whole rounds of the
    /// lanes as fit in a stretch.
    #[inline(always)]
    unsafe fn stretch(rows: Rows, row: *const T::Stored, first: usize) -> Lanes<R, T> {
        // SAFETY: every index below is less than `end`.
        let at = |i: usize| unsafe { Self::lift(rows, row.add(i), i) };
        let (mut lanes, mut done) = (R::identity().in_every_lane(), first);
        let end = rows.len.min(first + STRETCH);
        while done + 4 * LANES <= end {
            let ahead = row.wrapping_add(done).cast::<u8>().wrapping_add(PREFETCH_BYTES);
            prefetch_bytes(ahead, 4 * LANES * size_of::<T::Stored>());
            Self::join_lanes(
                &mut lanes,
                LANES,
                #[inline(always)]
                |i| Self::join_four(|k| at(done + k * LANES + i)),
            );
            done += 4 * LANES;
        }
        while done + LANES <= end {
            Self::join_lanes(&mut lanes, LANES, |i| at(done + i));
            done += LANES;
        }
        // Without `black_box`, the compiler uses narrower vectors in the loops above, to suit the
        // halving that follows.
        black_box(lanes)
    }

    #[inline(always)]
    unsafe fn along_row(rows: Rows, row: *const T::Stored) -> R::State {
        let done = rows.len - rows.len % LANES;
        // SAFETY: the caller's promise.
        let mut lanes = unsafe { Self::stretch(rows, row, 0) };
        for first in (STRETCH..done).step_by(STRETCH) {
            // SAFETY: the caller's promise.
            let stretch = unsafe { Self::stretch(rows, row, first) };
            Self::join_lanes(&mut lanes, LANES, |i| State::get(&stretch, i));
            lanes = black_box(lanes);
        }
        let mut halve = |half: usize| {
            let whole = lanes;
            Self::join_lanes(&mut lanes, half, |i| State::get(&whole, half + i));
        };
        halve(16);
        halve(8);
        halve(4);
        // SAFETY: every index is less than the row's length.
        let rest = (done..rows.len).map(|i| unsafe { Self::lift(rows, row.add(i), i) });
        R::join(Self::join_four(|k| State::get(&lanes, k)), rest.fold(R::identity(), R::join))
    }

    unsafe fn along_rows(level: Level, totals: Vector, rows: Rows) {
        level.run(
            #[inline(always)]
            move || {
                for k in 0..rows.count {
                    // SAFETY: the caller's promise.
                    unsafe {
                        let row = rows.start.cast::<T::Stored>().offset(k as isize * rows.pitch);
                        Self::along_row(rows, row).write(totals, k);
                    }
                }
            },
        );
    }

    /// Joins `other(i)` into state i of `totals`.
    #[inline(always)]
    unsafe fn join_each(totals: Vector, len: usize, other: impl Fn(usize) -> R::State) {
        for i in 0..len {
            // SAFETY: the caller's promise.
            unsafe { R::join(State::read(totals, i), other(i)).write(totals, i) };
        }
    }

    #[inline(always)]
    unsafe fn in_column(rows: Rows, row: usize, col: usize) -> R::State {
        let first = rows.start.cast::<T::Stored>();
        // SAFETY: the caller's promise.
        unsafe { Self::lift(rows, first.offset(row as isize * rows.pitch).add(col), row) }
    }

    /// Eight elements of a column, from `row` on.
    #[inline(always)]
    unsafe fn eight(rows: Rows, row: usize, col: usize) -> R::State {
        // SAFETY: the caller's promise.
        let at = |k: usize| unsafe { Self::in_column(rows, row + k, col) };
        R::join(Self::join_four(at), Self::join_four(|k| at(4 + k)))
    }

    unsafe fn down_columns(level: Level, totals: Vector, rows: Rows) {
        level.run(
            #[inline(always)]
            // SAFETY: every (row, column) below is one of the caller's.
            move || unsafe {
                let mut row = if rows.count >= 8 { 8 } else { 1 };
                if row == 8 {
                    for col in 0..rows.len {
                        Self::eight(rows, 0, col).write(totals, col);
                    }
                } else {
                    for col in 0..rows.len {
                        Self::in_column(rows, 0, col).write(totals, col);
                    }
                }
                while row + 8 <= rows.count {
                    Self::join_each(
                        totals,
                        rows.len,
                        #[inline(always)]
                        |col| Self::eight(rows, row, col),
                    );
                    row += 8;
                }
                for row in row..rows.count {
                    Self::join_each(totals, rows.len, |col| Self::in_column(rows, row, col));
                }
            },
        );
    }

    unsafe fn join(level: Level, totals: Vector, other: Vector, len: usize) {
        level.run(
            #[inline(always)]
            // SAFETY: the caller's promise.
            move || unsafe { Self::join_each(totals, len, |i| State::read(other, i)) },
        );
    }

    unsafe fn finish(level: Level, results: *mut u8, totals: Vector, len: usize) {
        let results = results.cast::<<R::Output as Native>::Stored>();
        level.run(
            #[inline(always)]
            move || {
                for i in 0..len {
                    // SAFETY: the caller's promise.
                    unsafe { results.add(i).write(R::finish(State::read(totals, i)).store()) };
                }
            },
        );
    }
}
