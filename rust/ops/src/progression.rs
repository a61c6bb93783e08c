//! Evenly spaced numbers.

use crate::number::{Float, Integer};
use nx_array_core::{Dtype, Kind, Result, require};

/// The elements of a vector, before they are converted to its dtype.
#[derive(Clone, Copy)]
pub enum Progression {
    /// The arguments of [`integer_at`].
    Integers([i64; 2]),
    /// The arguments of [`float_at`].
    Floats([f64; 4]),
}

#[inline(always)]
pub fn integer_at<N: Integer>([start, step]: [N; 2], index: N) -> N {
    start.plus(index.times(step))
}

/// It measures from the nearer end, so both ends are exact and no product overflows. The product
/// is rounded by itself, so that five steps of 0.2 from -1 reach 0.
#[inline(always)]
pub fn float_at<N: Float>([first, last, step, steps]: [N; 4], index: N) -> N {
    let is_early = (index + index).is_at_most(steps);
    let (end, away) = (N::select(is_early, first, last), N::select(is_early, index, index - steps));
    N::select(away.equals(N::zero()), end, away * step + end)
}

impl Progression {
    /// Python's `range`, and its length.
    pub fn range(dtype: Dtype, start: i64, stop: i64, step: i64) -> Result<(Progression, i64)> {
        require!(step != 0, "the step is 0");
        require!(
            dtype.kind() != Kind::Boolean,
            "arange is not defined for {dtype}, only for numbers"
        );
        let span = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
        let count = (span.max(0) as u128).div_ceil(step.unsigned_abs().into());
        let count = i64::try_from(count).unwrap_or(i64::MAX);
        if dtype.is_integer() && count > 0 {
            let (least, greatest) = dtype.integer_range();
            for end in [start, integer_at([start, step], count - 1)] {
                require!(
                    (least..=greatest).contains(&end.into()),
                    "{end} is out of range for {dtype}, which holds {least} to {greatest}"
                );
            }
        }
        Ok((Progression::Integers([start, step]), count))
    }

    pub fn between(first: f64, last: f64, count: i64) -> Result<Progression> {
        require!(count >= 0, "the count {count} is negative");
        let steps = (count - 1) as f64;
        let step = match last - first {
            span if span.is_finite() => span / steps,
            _ => last / steps - first / steps,
        };
        Ok(Progression::Floats([first, last, step, steps]))
    }
}
