//! The integers that hold codes and ranks, and sorting rows of them.

use crate::sharing::{each_chunk, share};
use nx_array_core::Result;
use nx_array_core::element::Scalar;
use nx_array_core::panics::lock;
use nx_array_loops::{Context, Level};
use nx_array_ops::number::Integer;
use std::sync::Mutex;

/// What sorting a key costs, in bytes moved.
pub(super) const BYTES_PER_KEY: usize = 48;
/// A shorter row is not worth a table of counts.
pub(super) const COUNTED: usize = 256;

pub(super) trait Key: Scalar + Integer<Truth = bool> + Ord + Into<i64> {
    /// Whether threads should share the sorting of one row.
    const IS_SLOW: bool = true;

    /// Sorts each `len` keys.
    fn sort_rows(level: Level, keys: &mut [Self], len: usize);

    /// Moves the keys, and returns the two ranges, at its ends, that are left to be sorted.
    fn partition(_: Level, keys: &mut [Self]) -> [&mut [Self]; 2] {
        at_the_median(keys)
    }
}

fn at_the_median<K: Ord>(keys: &mut [K]) -> [&mut [K]; 2] {
    let (low, _, high) = keys.select_nth_unstable(keys.len() / 2);
    [low, high]
}

impl Key for i8 {
    const IS_SLOW: bool = false;

    fn sort_rows(_: Level, keys: &mut [i8], len: usize) {
        for mut row in keys.chunks_mut(len) {
            // With one table, each of a run of equal keys would wait for the one before it.
            let mut counts = [[0usize; 2]; 256];
            for (i, &key) in row.iter().enumerate() {
                counts[usize::from(key as u8)][i % 2] += 1;
            }
            for key in i8::MIN..=i8::MAX {
                let count = counts[usize::from(key as u8)].iter().sum();
                row.split_off_mut(..count).expect("they were counted").fill(key);
            }
        }
    }
}

macro_rules! compared {
    ($($K:ty),*) => {$(
        impl Key for $K {
            fn sort_rows(level: Level, keys: &mut [$K], len: usize) {
                #[cfg(target_arch = "x86_64")]
                if level.is_vector() {
                    return super::quicksort::sort_rows(level, keys, len);
                }
                let _ = level;
                keys.chunks_mut(len).for_each(<[$K]>::sort_unstable);
            }

            #[cfg(target_arch = "x86_64")]
            fn partition(level: Level, keys: &mut [$K]) -> [&mut [$K]; 2] {
                match level.is_vector() {
                    true => super::quicksort::partition(level, keys),
                    false => at_the_median(keys),
                }
            }
        }
    )*};
}
compared!(i32, i64);

/// Expands `$body` with `$K` as the key for rows of `$len` elements of a dtype.
macro_rules! with_key {
    ($dtype:expr, $len:expr, $K:ident => $body:expr) => {
        match $dtype.bits() {
            ..=8 if $len >= super::keys::COUNTED => {
                type $K = i8;
                $body
            }
            ..=32 => {
                type $K = i32;
                $body
            }
            _ => {
                type $K = i64;
                $body
            }
        }
    };
}
pub(super) use with_key;

/// Sorts each `len` keys.
pub(super) fn sort_rows<K: Key>(context: &Context, keys: &mut [K], len: usize) -> Result<()> {
    let (level, tasks) = (context.level, context.tasks_for(BYTES_PER_KEY * keys.len()));
    if tasks == 1 {
        K::sort_rows(level, keys, len);
        return Ok(());
    }
    let (longest, mut parts) = (keys.len() / tasks, keys.chunks_mut(len).collect::<Vec<_>>());
    // Bad pivots leave long parts, which cost the other threads' help and nothing more.
    for _ in (0..tasks.ilog2() + 2).filter(|_| K::IS_SLOW) {
        let (long, short): (Vec<_>, _) = parts.into_iter().partition(|it| it.len() > longest);
        let next = Mutex::new(short);
        share(context, long.len(), long.into_iter(), |part| {
            let halves = K::partition(level, part);
            lock(&next).extend(halves);
            Ok(())
        })?;
        parts = std::mem::take(&mut *lock(&next));
    }
    parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
    share(context, tasks, parts.into_iter(), |part| {
        K::sort_rows(level, part, part.len().max(1));
        Ok(())
    })
}

/// Replaces each key by `f` of it.
pub(super) fn map_keys<K: Key>(
    context: &Context,
    keys: &mut [K],
    f: impl Fn(K) -> K + Sync + Copy,
) -> Result<()> {
    each_chunk(context, keys, |_, keys| {
        context.level.run_wide(
            #[inline(always)]
            move || keys.iter_mut().for_each(|key| *key = f(*key)),
        );
    })
}
