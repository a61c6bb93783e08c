//! Rounding counts up.

/// How many parts of `size` it takes to cover a positive `count`.
pub(crate) fn parts(count: i64, size: i64) -> i64 {
    (count - 1) / size + 1
}

/// The least power of two that is at least `n`.
pub(crate) fn power_of_two_from(n: i64) -> i64 {
    (n as u64).next_power_of_two() as i64
}
