//! The innermost loops of a reduction. The order in which each combines is fixed by its text, so
//! the result is the same however it is vectorised.

use super::Reduction;
use nx_array_core::Dtype;
use nx_array_core::in_family;
use nx_array_core::number::{Arithmetic, Ordered};
use nx_array_loops::Level;
use nx_array_loops::simd::prefetch_bytes;

/// Rows of accumulators' type, each contiguous.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub start: *const u8,
    pub count: usize,
    pub len: usize,
    /// In elements.
    pub pitch: isize,
}

/// Each function writes the accumulators at its second argument. There is a row, with an element.
#[derive(Clone, Copy)]
pub(super) struct Leaves {
    /// One accumulator for each row.
    pub along_rows: unsafe fn(Level, *mut u8, Rows),
    /// One accumulator for each column. They may be the first row itself.
    pub down_columns: unsafe fn(Level, *mut u8, Rows),
}

trait Monoid<T> {
    const IDENTITY: T;
    fn join(a: T, b: T) -> T;
}

macro_rules! monoids {
    ($($name:ident: $family:ident, $identity:ident, $join:ident;)*) => {$(
        struct $name;

        impl<T: $family> Monoid<T> for $name {
            const IDENTITY: T = T::$identity;

            #[inline(always)]
            fn join(a: T, b: T) -> T { a.$join(b) }
        }
    )*};
}

monoids! {
    Sum: Arithmetic, NOTHING, add;
    Min: Ordered, GREATEST, minimum;
    Max: Ordered, LEAST, maximum;
}

impl Leaves {
    pub(super) fn new(reduction: Reduction, accumulator: Dtype) -> Option<Leaves> {
        fn of<T: Copy, M: Monoid<T>>() -> Leaves {
            Leaves { along_rows: along_rows::<T, M>, down_columns: down_columns::<T, M> }
        }
        use nx_array_core::element::Complex;
        match reduction {
            Reduction::Sum => in_family!(
                [Float64 f64, Float32 f32, Int64 i64, Int32 i32, Complex128 Complex<f64>, Complex64 Complex<f32>]
                accumulator, T => of::<T, Sum>()
            ),
            Reduction::Min => in_family!(ordered, accumulator, T => of::<T, Min>()),
            Reduction::Max => in_family!(ordered, accumulator, T => of::<T, Max>()),
        }
    }
}

const LANES: usize = 32;

#[inline(always)]
fn join_four<T, M: Monoid<T>>(at: impl Fn(usize) -> T) -> T {
    M::join(M::join(at(0), at(1)), M::join(at(2), at(3)))
}

/// Joins the upper half of the first `2 * HALF` lanes into the lower.
#[inline(always)]
fn halve<T: Copy, M: Monoid<T>, const HALF: usize>(lanes: &[T]) -> [T; HALF] {
    std::array::from_fn(|lane| M::join(lanes[lane], lanes[lane + HALF]))
}

/// Elements that one set of lanes takes. Rounding errors grow with it.
const STRETCH: usize = 2048;
const PREFETCH_BYTES: usize = 1024;

/// Joins element i into lane `i % LANES`, for all but the last `len % LANES`.
#[inline(always)]
unsafe fn into_lanes<T: Copy, M: Monoid<T>>(row: *const T, len: usize) -> [T; LANES] {
    // SAFETY: every index below is less than `len`.
    let at = |i: usize| unsafe { row.add(i).read() };
    let (mut lanes, mut done) = ([M::IDENTITY; LANES], 0);
    while done + 4 * LANES <= len {
        let ahead = row.wrapping_add(done).cast::<u8>().wrapping_add(PREFETCH_BYTES);
        prefetch_bytes(ahead, 4 * LANES * size_of::<T>());
        for (i, lane) in lanes.iter_mut().enumerate() {
            *lane = M::join(*lane, join_four::<T, M>(|k| at(done + k * LANES + i)));
        }
        done += 4 * LANES;
    }
    while done + LANES <= len {
        for (i, lane) in lanes.iter_mut().enumerate() {
            *lane = M::join(*lane, at(done + i));
        }
        done += LANES;
    }
    // Without the barrier, the compiler narrows the loops above to suit what follows.
    std::hint::black_box(lanes)
}

#[inline(always)]
unsafe fn along_row<T: Copy, M: Monoid<T>>(row: *const T, len: usize) -> T {
    // SAFETY: every index below is less than `len`.
    let at = |i: usize| unsafe { row.add(i).read() };
    let done = len - len % LANES;
    // SAFETY: each stretch is inside the row.
    let mut lanes = unsafe { into_lanes::<T, M>(row, STRETCH.min(len)) };
    for first in (STRETCH..done).step_by(STRETCH) {
        // SAFETY: as above.
        let stretch = unsafe { into_lanes::<T, M>(row.add(first), STRETCH.min(len - first)) };
        lanes = std::hint::black_box(std::array::from_fn(|i| M::join(lanes[i], stretch[i])));
    }
    let four = halve::<T, M, 4>(&halve::<T, M, 8>(&halve::<T, M, 16>(&lanes)));
    M::join(join_four::<T, M>(|k| four[k]), (done..len).map(at).fold(M::IDENTITY, M::join))
}

unsafe fn along_rows<T: Copy, M: Monoid<T>>(level: Level, totals: *mut u8, rows: Rows) {
    level.run(
        #[inline(always)]
        move || {
            for k in 0..rows.count {
                // SAFETY: the caller's rows, and one total for each.
                unsafe {
                    let row = rows.start.cast::<T>().offset(k as isize * rows.pitch);
                    totals.cast::<T>().add(k).write(along_row::<T, M>(row, rows.len));
                }
            }
        },
    );
}

unsafe fn down_columns<T: Copy, M: Monoid<T>>(level: Level, totals: *mut u8, rows: Rows) {
    let totals = totals.cast::<T>();
    // SAFETY: every (row, column) below is one of the caller's, and each column has a total.
    let at = move |row: usize, col: usize| unsafe {
        rows.start.cast::<T>().offset(row as isize * rows.pitch).add(col).read()
    };
    level.run(
        #[inline(always)]
        // SAFETY: as above.
        move || unsafe {
            let eight = |row: usize, col: usize| {
                M::join(
                    join_four::<T, M>(|k| at(row + k, col)),
                    join_four::<T, M>(|k| at(row + 4 + k, col)),
                )
            };
            let mut row = if rows.count >= 8 { 8 } else { 1 };
            if row == 8 {
                (0..rows.len).for_each(|col| totals.add(col).write(eight(0, col)));
            } else if totals.cast_const().cast() != rows.start {
                totals.copy_from(rows.start.cast(), rows.len);
            }
            while row + 8 <= rows.count {
                (0..rows.len).for_each(|col| {
                    totals.add(col).write(M::join(totals.add(col).read(), eight(row, col)))
                });
                row += 8;
            }
            for row in row..rows.count {
                (0..rows.len).for_each(|col| {
                    totals.add(col).write(M::join(totals.add(col).read(), at(row, col)))
                });
            }
        },
    );
}
