//! Reducing an angle by a multiple of `pi / 2`.
//!
//! A float can be within `2^-61` of such a multiple, so the subtraction needs far more digits of
//! `pi` than the format has.

use super::coefficients::{HALF_PI, TWO_OVER_PI};
use super::float_parts::{exact_product, exact_sum, rounder, sign_bit, two_to};
use super::table::by_format;
use crate::number::Float;
use std::f64::consts::FRAC_2_PI;

/// An angle whose magnitude is `count pi / 2 + high + low`, with `|high|` up to about `pi / 4`.
#[derive(Clone, Copy)]
pub struct QuarterTurns<F: Float> {
    pub(super) sign_bit: F::Bits,
    /// Only its two low bits are right.
    pub(super) count: F::Bits,
    pub(super) high: F,
    pub(super) low: F,
}

/// Whether the angle needs [`QuarterTurns::of_huge`].
#[inline(always)]
pub fn is_huge<F: Float>(angle: F) -> F::Truth {
    two_to::<F>(by_format::<F, _>(17, 36)).is_below(angle.magnitude())
}

/// How many chunks of `2 / pi` can matter to one angle.
const WINDOW: usize = 5;

impl<F: Float> QuarterTurns<F> {
    /// By Cody and Waite's method: it subtracts `pi / 2` in three parts.
    #[inline(always)]
    pub fn of(angle: F) -> Self {
        let rounded = angle.magnitude().mul_add(F::of(FRAC_2_PI), rounder());
        let minus_count = rounder::<F>() - rounded;
        let exact = minus_count.mul_add(HALF_PI.get(0), angle.magnitude());
        // Were this fused, `exact - high` might round.
        let high = exact + minus_count * HALF_PI.get(1);
        let error = minus_count.mul_add(HALF_PI.get(1), exact - high);
        let low = minus_count.mul_add(HALF_PI.get(2), error);
        QuarterTurns { sign_bit: sign_bit(angle), count: rounded.bits(), high, low }
    }

    /// By Payne and Hanek's: it multiplies by `2 / pi`, but skips the leading digits, whose
    /// products are whole turns.
    #[inline(always)]
    pub fn of_huge(angle: F) -> Self {
        let (next_chunk, zero): (F, F) = (two_to(-F::DIGITS), F::of(0.0));
        let mut scaled = angle.magnitude() * next_chunk;
        let mut window: [F; WINDOW] = std::array::from_fn(|k| TWO_OVER_PI.get(k));
        for skipped in 1..(F::MAX_EXPONENT / F::DIGITS) as usize {
            let is_a_multiple_of_four = !scaled.is_below(two_to(F::DIGITS + 1));
            scaled = F::select(is_a_multiple_of_four, scaled * next_chunk, scaled);
            for (k, chunk) in window.iter_mut().enumerate() {
                *chunk = F::select(is_a_multiple_of_four, TWO_OVER_PI.get(skipped + k), *chunk);
            }
        }
        // The whole part is moved to `count` after each term, so a sum that cancels stays exact.
        let (mut count, mut high, mut low) = (rounder::<F>(), zero, zero);
        for chunk in window {
            let (product, error) = exact_product(scaled, chunk);
            for term in [product, error] {
                let turns = (term * F::of(0.25)).nearest_integer();
                let (sum, sum_low) = exact_sum(high, turns.mul_add(F::of(-4.0), term));
                let whole = sum.nearest_integer();
                (count, (high, low)) = (count + whole, exact_sum(sum - whole, sum_low + low));
            }
            scaled = scaled * next_chunk;
        }
        let (radians, error) = exact_product(high, HALF_PI.get(0));
        let low = low.mul_add(HALF_PI.get(0), high.mul_add(HALF_PI.get(1), error));
        QuarterTurns { sign_bit: sign_bit(angle), count: count.bits(), high: radians, low }
    }
}
