//! Which dtypes a stored array may be asked for in.

use nx_array_core::element::Scalar;
use nx_array_core::error::Quoted;
use nx_array_core::{Dtype, Kind, Result, require, with_scalar};

fn holds_every(to: Dtype, integers: Dtype) -> bool {
    let (least, most) = integers.integer_range();
    // Of the integers in a range, the greatest has the most digits.
    let is_exact = |x: f64| with_scalar!(to, T => <T as Scalar>::from_f64(x).convert::<f64>() == x);
    match to.kind() {
        Kind::Float => integers.bits() < 64 && is_exact(least as f64) && is_exact(most as f64),
        _ => to.is_integer() && to.integer_range().0 <= least && most <= to.integer_range().1,
    }
}

/// Any other cast would more likely hide a mistake, such as reading packed weights as numbers.
pub(super) fn check(name: &str, stored: Dtype, wanted: Dtype) -> Result<()> {
    let are_floats = stored.kind() == Kind::Float && wanted.kind() == Kind::Float;
    require!(
        stored == wanted || are_floats || (stored.is_integer() && holds_every(wanted, stored)),
        "{} is {stored}, which does not convert to {wanted}. Take it with Checkpoint.find, and \
         then use bitcast for the same bits, or Ops.cast for the nearest values",
        Quoted(name)
    );
    Ok(())
}
