//! A quicksort in vector registers.
//!
//! It partitions a register at a time, until a range fits in a few registers, and sorts those by
//! Batcher's bitonic network. After too many bad pivots it hands over to the standard library's
//! sort, so it takes `n log n` at worst.

use super::registers::{Avx2, Avx512, Lane, Register};
use nx_array_loops::Level;
use nx_array_ops::number::{Arithmetic, Number, Ordered};
use std::mem::MaybeUninit;

/// The registers that a partition reads before it chooses a side again.
const BATCH: usize = 4;
/// The registers of the largest network.
const NETWORK: usize = 2 * BATCH;

/// Expands `$body` with `$R` as the level's register for each key.
macro_rules! at_level {
    ($level:expr, $R:ident => $body:expr) => {{
        assert!($level.is_vector());
        if $level.is_wide() {
            type $R<K> = Avx512<K>;
            $level.run_wide(
                #[inline(always)]
                // SAFETY: the level has the instructions.
                move || unsafe { $body },
            )
        } else {
            type $R<K> = Avx2<K>;
            $level.run(
                #[inline(always)]
                // SAFETY: the level has the instructions.
                move || unsafe { $body },
            )
        }
    }};
}

/// Sorts each `len` keys.
pub(super) fn sort_rows<K: Lane>(level: Level, keys: &mut [K], len: usize) {
    at_level!(level, R => {
        let mut waiting = Vec::new();
        for row in keys.chunks_mut(len) {
            sort::<R<K>>(row, &mut waiting);
        }
    });
}

/// Moves the keys, of which there are many, and returns the two ranges that are left to be sorted.
pub(super) fn partition<K: Lane>(level: Level, keys: &mut [K]) -> [&mut [K]; 2] {
    at_level!(level, R => around_a_pivot::<R<K>>(keys))
}

/// `waiting` is room for the ranges that are left, each with the partitions that it may still take.
///
/// # Safety
/// Here and below, the processor has the register's instructions.
#[inline(always)]
unsafe fn sort<'a, R: Register>(
    keys: &'a mut [R::Key],
    waiting: &mut Vec<(&'a mut [R::Key], u32)>,
) {
    let depth = 2 * keys.len().max(1).ilog2();
    let mut next = Some((keys, depth));
    while let Some((keys, depth)) = next.take().or_else(|| waiting.pop()) {
        // SAFETY: the caller's promise, and each network has room for the keys.
        unsafe {
            match keys.len().div_ceil(R::LANES) {
                0..=1 => by_network::<R, 1>(keys),
                2 => by_network::<R, 2>(keys),
                3..=4 => by_network::<R, 4>(keys),
                5..=NETWORK => by_network::<R, NETWORK>(keys),
                _ if depth == 0 => keys.sort_unstable(),
                _ => {
                    let [low, high] = around_a_pivot::<R>(keys);
                    waiting.push((high, depth - 1));
                    next = Some((low, depth - 1));
                }
            }
        }
    }
}

#[inline(always)]
fn median<K: Lane>([a, b, c]: [K; 3]) -> K {
    a.min(b).max(a.max(b).min(c))
}

/// # Safety
/// As for [`sort`].
#[inline(always)]
unsafe fn around_a_pivot<R: Register>(keys: &mut [R::Key]) -> [&mut [R::Key]; 2] {
    // An odd gap is less likely to fall in step with a period of the keys.
    let samples = if keys.len() < 2048 { 9 } else { 27 };
    let gap = (keys.len() / samples - 1) | 1;
    let three = |k: usize| median([k, k + 1, k + 2].map(|k| keys[gap / 2 + k * gap]));
    let nine = |k: usize| median([three(k), three(k + 3), three(k + 6)]);
    let mut pivot = if samples == 9 { nine(0) } else { median([nine(0), nine(9), nine(18)]) };
    let mut is_least = false;
    loop {
        // SAFETY: the caller's promise.
        match unsafe { move_below::<R>(keys, pivot) } {
            equal if is_least => return [&mut [], &mut keys[equal..]],
            0 if pivot == R::Key::greatest() => return [&mut [], &mut []],
            // The keys that equal the least can be put in their place for good.
            0 => (pivot, is_least) = (pivot.plus(R::Key::one()), true),
            below => return keys.split_at_mut(below).into(),
        }
    }
}

/// Moves the keys that are below the pivot to the start, and returns how many they are.
///
/// The keys at both ends are set aside, which leaves room there. Each batch is then read from the
/// side that has less room, so that either side can take all of it.
///
/// # Safety
/// As for [`sort`].
#[inline(always)]
unsafe fn move_below<R: Register>(keys: &mut [R::Key], pivot: R::Key) -> usize {
    let (start, len, batch) = (keys.as_mut_ptr(), keys.len(), BATCH * R::LANES);
    assert!(len >= 2 * batch);
    let mut aside = MaybeUninit::<[R; 3 * BATCH]>::uninit();
    let (aside, held) = (aside.as_mut_ptr().cast::<R::Key>(), 2 * batch + len % batch);
    // The keys from `first` to `last` are still to be read. Those below `low`, and from `high` on,
    // are done.
    let (mut first, mut last, mut low, mut high) = (batch, len - (held - batch), 0, len);
    // SAFETY: once a batch is read, each side has room for it. What was set aside fills the gap.
    unsafe {
        let pivots = R::splat(pivot);
        aside.cast::<[R; BATCH]>().write(start.cast::<[R; BATCH]>().read_unaligned());
        aside.add(batch).copy_from_nonoverlapping(start.add(last), held - batch);
        macro_rules! place {
            ($register:expr) => {{
                let below = $register.split(pivots, start.add(low), start.add(high));
                (low, high) = (low + below, high - (R::LANES - below));
            }};
        }
        while first < last {
            let from = if first - low <= high - last {
                first += batch;
                first - batch
            } else {
                last -= batch;
                last
            };
            for register in start.add(from).cast::<[R; BATCH]>().read_unaligned() {
                place!(register);
            }
        }
        for k in held - held % R::LANES..held {
            let key = aside.add(k).read();
            start.add(low).write(key);
            start.add(high - 1).write(key);
            (low, high) = (low + usize::from(key < pivot), high - usize::from(key >= pivot));
        }
        for k in 0..held / R::LANES {
            place!(aside.cast::<R>().add(k).read());
        }
    }
    low
}

/// Orders each lane with lane `i ^ partner`.
#[inline(always)]
unsafe fn order_lanes<R: Register, const N: usize>(registers: &mut [R; N], partner: usize) {
    for register in registers.iter_mut().filter(|_| partner < R::LANES) {
        // SAFETY: as for `sort`.
        unsafe {
            let (low, high) = register.ordered(register.exchanged(partner));
            *register = low.blended(high, 1 << partner.ilog2());
        }
    }
}

/// Orders each register with register `i ^ partner`. If it `mirrors`, the first lane of one
/// meets the last of the other.
#[inline(always)]
unsafe fn order_registers<R: Register, const N: usize>(
    registers: &mut [R; N],
    partner: usize,
    mirrors: bool,
) {
    for k in 0..N {
        if partner < N && k < k ^ partner {
            // SAFETY: as for `sort`.
            unsafe {
                let other = registers[k ^ partner];
                // The lanes stay reversed, which the later steps do not mind.
                let other = if mirrors { other.exchanged(R::LANES - 1) } else { other };
                (registers[k], registers[k ^ partner]) = registers[k].ordered(other);
            }
        }
    }
}

/// # Safety
/// As for [`sort`], and `N` registers hold the keys.
#[inline(always)]
unsafe fn by_network<R: Register, const N: usize>(keys: &mut [R::Key]) {
    let (start, len) = (keys.as_mut_ptr(), keys.len());
    let lanes_of = |k: usize| len.saturating_sub(k * R::LANES).min(R::LANES);
    // SAFETY: only the keys' own lanes are loaded and stored.
    unsafe {
        let mut all = [R::splat(R::Key::greatest()); N];
        for (k, register) in all.iter_mut().enumerate() {
            *register = R::load_first(start.wrapping_add(k * R::LANES), lanes_of(k));
        }
        // Each step is written out, so that its constants choose its instructions.
        macro_rules! lanes {
            ($($size:literal: $($partner:literal)*;)*) => {
                $(if $size <= R::LANES { $(order_lanes(&mut all, $partner);)* })*
            };
        }
        macro_rules! registers {
            ($($size:literal: $($partner:literal)*;)*) => {$(
                if $size <= N {
                    order_registers(&mut all, $size - 1, true);
                    $(order_registers(&mut all, $partner, false);)*
                    lanes!(1: 8 4 2 1;);
                }
            )*};
        }
        lanes!(2: 1; 4: 3 1; 8: 7 2 1; 16: 15 4 2 1;);
        registers!(2: ; 4: 1; 8: 2 1;);
        for (k, register) in all.iter().enumerate() {
            register.store_first(start.wrapping_add(k * R::LANES), lanes_of(k));
        }
    }
}
