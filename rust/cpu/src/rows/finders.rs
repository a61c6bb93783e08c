//! Reductions that only have to find an element of a row, such as `argmax` and `any`.
//!
//! No order of joins bears on their results. So they can keep less in each lane than a fold does,
//! and some can stop as soon as they know.

use super::at_level::hidden;
use super::float_extremes::{self, Search};
use super::patch::Rows;
use super::state::{State, Vector};
use nx_array_core::{Dtype, Kind};
use nx_array_loops::Level;
use nx_array_loops::simd::{one_round_at_a_time, prefetch_ahead};
use nx_array_ops::Reduction;
use nx_array_ops::number::Ordered;

/// It stands in for the fold of a reducer's terms, along rows that are not too short.
#[derive(Clone, Copy)]
pub(super) struct Finder {
    each_row: unsafe fn(Level, Vector, Rows, Options),
    /// As in [`Options`].
    flip: i64,
    /// The fewest elements that a row may have.
    pub shortest: usize,
}

#[derive(Clone, Copy)]
struct Options {
    /// The bits to flip in each element, so that one loop serves both directions and both signs.
    flip: i64,
    /// How many bytes ahead to prefetch.
    ahead: isize,
}

impl Finder {
    /// The rows' elements are of the dtype `read`, which may be narrower than the computed one.
    pub(super) fn of(reduction: Reduction, computed: Dtype, read: Dtype) -> Option<Finder> {
        let is_least = match reduction {
            Reduction::max => return Finder::of_floats::<false>(read),
            Reduction::min => return Finder::of_floats::<true>(read),
            Reduction::any => return Some(Finder::of_truths::<true>()),
            Reduction::all => return Some(Finder::of_truths::<false>()),
            Reduction::argmax => false,
            Reduction::argmin => true,
            _ => return None,
        };
        let (width, sign) = (computed.width(), 1 << (8 * computed.width() - 1));
        let reversal = -i64::from(is_least);
        let (each_row, flip): (unsafe fn(Level, Vector, Rows, Options), _) = match computed {
            Dtype::Float32 => (first_greatest::<f32, 16>, reversal & sign),
            Dtype::Float64 => (first_greatest::<f64, 8>, reversal & sign),
            _ if !computed.is_integer() => return None,
            _ => (
                match width {
                    1 => first_greatest::<i8, 64>,
                    2 => first_greatest::<i16, 32>,
                    4 => first_greatest::<i32, 16>,
                    _ => first_greatest::<i64, 8>,
                },
                reversal ^ if computed.kind() == Kind::Unsigned { sign } else { 0 },
            ),
        };
        Some(Finder { each_row, flip, shortest: 128 })
    }

    fn of_floats<const IS_LEAST: bool>(read: Dtype) -> Option<Finder> {
        macro_rules! by {
            ($find:path) => {
                // SAFETY: the promise of `Finder::run`.
                |level, states, rows, Options { ahead, .. }| unsafe {
                    $find(level, states, rows, Search { is_least: IS_LEAST, ahead })
                }
            };
        }
        let each_row: unsafe fn(Level, Vector, Rows, Options) = match read {
            Dtype::Float16 => by!(float_extremes::of_float16),
            Dtype::Bfloat16 => by!(float_extremes::of_bfloat16),
            Dtype::Float32 => by!(float_extremes::of_float32),
            Dtype::Float64 => by!(float_extremes::of_float64),
            _ => return None,
        };
        // No fold reads `float16`, so none can take its short rows.
        Some(Finder { each_row, flip: 0, shortest: if read == Dtype::Float16 { 0 } else { 256 } })
    }

    fn of_truths<const WANTED: bool>() -> Finder {
        Finder { each_row: has_truth::<WANTED>, flip: 0, shortest: 8 }
    }

    /// Writes the fold's state for each row.
    ///
    /// # Safety
    /// The rows are valid and long enough, and the vector has room for their states.
    pub(super) unsafe fn run(&self, level: Level, states: Vector, rows: Rows, ahead: isize) {
        // SAFETY: the caller's promise.
        unsafe { (self.each_row)(level, states, rows, Options { flip: self.flip, ahead }) }
    }
}

/// The compiler joins the lanes of a register quickly only if they are integers.
trait Element: Ordered<Truth = bool> {
    /// An integer as wide.
    type Key: Copy + Ord + From<i8> + Into<i64>;

    fn flipped(self, bits: i64) -> Self;
    /// Numbers have the order of their keys.
    fn key(self) -> Self::Key;
    fn of_key(key: Self::Key) -> Self;

    /// Those of NaNs are above that of infinity.
    #[inline(always)]
    fn size(self) -> Self::Key {
        0.into()
    }
}

macro_rules! floats {
    ($($T:ty: $Key:ty),*) => {$(
        impl Element for $T {
            type Key = $Key;

            #[inline(always)]
            fn flipped(self, bits: i64) -> $T {
                <$T>::from_bits((self.to_bits() as $Key ^ bits as $Key) as _)
            }

            #[inline(always)]
            fn key(self) -> $Key {
                let bits = self.to_bits() as $Key;
                if bits < 0 { bits ^ <$Key>::MAX } else { bits }
            }

            #[inline(always)]
            fn of_key(key: $Key) -> $T { <$T>::from_bits(<$T>::from_bits(key as _).key() as _) }

            #[inline(always)]
            fn size(self) -> $Key { self.to_bits() as $Key & <$Key>::MAX }
        }
    )*};
}
floats!(f32: i32, f64: i64);

macro_rules! integers {
    ($($T:ty),*) => {$(
        impl Element for $T {
            type Key = $T;

            #[inline(always)]
            fn flipped(self, bits: i64) -> $T { self ^ bits as $T }

            #[inline(always)]
            fn key(self) -> $T { self }

            #[inline(always)]
            fn of_key(key: $T) -> $T { key }
        }
    )*};
}
integers!(i8, i16, i32, i64);

/// The registers that are read before their lanes are joined. Only one such stretch is read again.
const STRETCH: usize = 32;

/// `L` elements fill a cache line.
unsafe fn first_greatest<T: Element, const L: usize>(
    level: Level,
    states: Vector,
    rows: Rows,
    options: Options,
) {
    level.run_wide(
        #[inline(always)]
        move || {
            for k in 0..rows.count {
                let row = rows.row::<T>(k).cast_const();
                // SAFETY: the caller's promise.
                unsafe {
                    let (greatest, start) = best_stretch::<T, L>((row, rows.len), options);
                    let place = place_of::<T, L>((row, rows.len), options.flip, greatest, start);
                    (row.add(place).read(), place as i32).write(states, k);
                }
            }
        },
    );
}

/// The greatest flipped element, and the start of the first stretch that has it; or else `None`,
/// and the start of the first that has a NaN.
#[inline(always)]
unsafe fn best_stretch<T: Element, const L: usize>(
    (row, len): (*const T, usize),
    Options { flip, ahead }: Options,
) -> (Option<T>, usize) {
    let higher = |a: T, b: T| T::select(a.is_below(b), b, a);
    let mut best = (T::least(), 0);
    for start in (0..len).step_by(STRETCH * L) {
        let (mut lanes, mut sizes) = ([T::least(); L], [T::Key::from(0); L]);
        // The last two registers step back to stay inside the row. What they see again cannot win.
        for first in (start..len.min(start + STRETCH * L)).step_by(2 * L) {
            one_round_at_a_time();
            prefetch_ahead(row.wrapping_add(first).cast(), ahead, 2 * L * size_of::<T>());
            // SAFETY: both are inside the row.
            let [early, late] = [first, first + L]
                .map(|first| unsafe { row.add(first.min(len - L)).cast::<[T; L]>().read() });
            for i in 0..L {
                lanes[i] = higher(lanes[i], higher(early[i].flipped(flip), late[i].flipped(flip)));
            }
            for i in 0..L {
                sizes[i] = sizes[i].max(early[i].size().max(late[i].size()));
            }
        }
        let (lanes, sizes) = (hidden(lanes), hidden(sizes));
        if sizes.into_iter().fold(T::Key::from(0), Ord::max) > T::greatest().size() {
            return (None, start);
        }
        let own = T::of_key(lanes.into_iter().map(T::key).fold(T::least().key(), Ord::max));
        best = if best.0.is_below(own) { (own, start) } else { best };
    }
    (Some(best.0), best.1)
}

/// The first place in the stretch at `start` that has that flipped element, or else a NaN. It is
/// inside the row even if another thread has changed the elements meanwhile.
#[inline(always)]
unsafe fn place_of<T: Element, const L: usize>(
    (row, len): (*const T, usize),
    flip: i64,
    greatest: Option<T>,
    start: usize,
) -> usize {
    // SAFETY: every index below is less than `len`.
    let at = |i: usize| unsafe { row.add(i).read() }.flipped(flip);
    let Some(greatest) = greatest else {
        return (start..len).find(|&i| !at(i).equals(at(i))).unwrap_or(start);
    };
    // Each lane keeps the first round in which it had the element.
    let mut rounds = [T::Key::from(STRETCH as i8); L];
    for round in (0..(len - start).div_ceil(L).min(STRETCH)).rev() {
        one_round_at_a_time();
        let (first, own) = ((start + round * L).min(len - L), T::Key::from(round as i8));
        for (i, lane) in rounds.iter_mut().enumerate() {
            *lane = if at(first + i).equals(greatest) { own } else { *lane };
        }
    }
    let (rounds, mut places) = (hidden(rounds), [0; L]);
    for (i, place) in places.iter_mut().enumerate() {
        *place = rounds[i].into() as i16 * L as i16 + i as i16;
    }
    let place = hidden(places).into_iter().fold(i16::MAX, Ord::min) as usize;
    (start + place / L * L).min(len - L) + place % L
}

/// Each state is `WANTED` if its row has that truth value, and otherwise the opposite.
unsafe fn has_truth<const WANTED: bool>(
    level: Level,
    states: Vector,
    rows: Rows,
    Options { ahead, .. }: Options,
) {
    level.run(
        #[inline(always)]
        // SAFETY: the caller's promise, and each arm has rows as long as it needs.
        move || unsafe {
            match rows.len {
                ..16 => by_ends::<WANTED, 1>(states, rows),
                16..32 => by_ends::<WANTED, 2>(states, rows),
                32..256 => by_pieces::<WANTED, 32>(states, rows, ahead),
                _ => by_pieces::<WANTED, 256>(states, rows, ahead),
            }
        },
    );
}

/// It reads `WORDS` words from each end of a row, which has `8 * WORDS` to `16 * WORDS` bytes.
#[inline(always)]
unsafe fn by_ends<const WANTED: bool, const WORDS: usize>(states: Vector, rows: Rows) {
    const ONES: u64 = u64::MAX / 255;
    // The second of these is not 0 just when some byte is.
    let found =
        |word: u64| if WANTED { word } else { word.wrapping_sub(ONES) & !word & (ONES << 7) };
    for k in 0..rows.count {
        one_round_at_a_time();
        // SAFETY: the caller's promise, and both ends are inside the row.
        unsafe {
            let end =
                |first: usize| rows.row::<u8>(k).add(first).cast::<[u64; WORDS]>().read_unaligned();
            let ends = [end(0), end(rows.len - 8 * WORDS)];
            let is_found = ends.as_flattened().iter().fold(0, |all, &word| all | found(word)) != 0;
            (is_found == WANTED,).write(states, k);
        }
    }
}

#[inline(always)]
unsafe fn by_pieces<const WANTED: bool, const PIECE: usize>(
    states: Vector,
    rows: Rows,
    ahead: isize,
) {
    for k in 0..rows.count {
        let (row, mut is_found) = (rows.row::<u8>(k).cast_const(), false);
        // The last piece steps back to stay inside the row.
        for first in (0..rows.len).step_by(PIECE).map(|first| first.min(rows.len - PIECE)) {
            one_round_at_a_time();
            prefetch_ahead(row.wrapping_add(first), ahead, PIECE);
            // SAFETY: the piece is inside the row.
            let bytes = (0..PIECE).map(|i| unsafe { row.add(first + i).read() });
            is_found |= match WANTED {
                true => bytes.fold(0, |all, byte| all | byte) != 0,
                false => bytes.fold(false, |any, byte| any | (byte == 0)),
            };
            // In a short row, a branch that cannot be foreseen would cost more than it saves.
            if PIECE > 32 && is_found {
                break;
            }
        }
        // SAFETY: the caller's promise.
        unsafe { (is_found == WANTED,).write(states, k) };
    }
}
