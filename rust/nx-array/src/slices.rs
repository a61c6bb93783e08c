//! Vectorised work on a slice of floats, such as a line of [`along`](crate::along()): totals, and
//! each function of [`maths`](crate::maths) in place. The bits are the same on every processor.
//!
//! The compiler vectorises a loop that maps elements, but not one that adds floats up.
//!
//! ```standalone_crate
//! let mut line = [0.0f32; 100];
//! nx_array::slices::exp(&mut line);
//! assert_eq!(nx_array::slices::sum(&line), 100.0);
//! ```

use crate::maths::{Float, for_each_function};
use nx_array_loops::Level;
use nx_array_loops::maths_loop::{padded, whole_blocks};
use nx_array_ops::elementwise::{self, Definition};
use nx_array_ops::fold::{Fold, Greatest, Least, Sum};

fn in_place<D: Definition<T, Inputs = (T,), Output = T>, T: Float>(slice: &mut [T]) {
    let whole: unsafe fn(Level, &[*mut u8], usize) = |level, runs, blocks| {
        // SAFETY: `padded` gives whole blocks of the slice's type.
        unsafe {
            whole_blocks(
                level,
                runs,
                blocks,
                #[inline(always)]
                |x| D::apply(x),
                (
                    #[inline(always)]
                    |x| D::is_rare(x),
                    #[inline(always)]
                    |x| D::apply_rare(x),
                ),
            );
        }
    };
    let (bytes, run) = (size_of_val(slice), slice.as_mut_ptr().cast());
    // SAFETY: the output is the input, and both are the slice.
    unsafe { padded(Level::best(), whole, &[run, run], bytes) };
}

macro_rules! define {
    ($($name:ident $doc:literal)*) => {$(
        #[doc = concat!($doc, ", of each element.")]
        pub fn $name<T: Float>(slice: &mut [T]) {
            in_place::<elementwise::$name, T>(slice);
        }
    )*};
}
for_each_function!(define);

/// Totals that are kept side by side, so that a loop vectorises without reassociating.
const LANES: usize = 32;
/// A longer slice is halved first, so that rounding errors grow only with the logarithm.
const STRETCH: usize = 64 * LANES;

#[inline(never)]
fn total<F: Fold<T, State = (T,)>, T: Float>(slice: &[T]) -> T {
    #[inline(always)]
    fn join_all<F: Fold<T, State = (T,)>, T: Float>(totals: &mut [T], others: &[T]) {
        for (total, &other) in totals.iter_mut().zip(others) {
            *total = F::join((*total,), (other,)).0;
        }
    }
    if slice.len() > STRETCH {
        let (early, late) = slice.split_at((slice.len() / 2).next_multiple_of(LANES));
        return F::join((total::<F, T>(early),), (total::<F, T>(late),)).0;
    }
    Level::best().run_wide(
        #[inline(always)]
        || {
            let (mut lanes, (blocks, rest)) =
                ([F::identity().0; LANES], slice.as_chunks::<LANES>());
            for block in blocks {
                join_all::<F, T>(&mut lanes, block);
            }
            if !rest.is_empty() {
                let mut last = [F::identity().0; LANES];
                last[..rest.len()].copy_from_slice(rest);
                join_all::<F, T>(&mut lanes, &last);
            }
            for half in [16, 8, 4, 2, 1] {
                let (low, high) = lanes.split_at_mut(half);
                join_all::<F, T>(low, high);
            }
            lanes[0]
        },
    )
}

/// The sum, taken pairwise.
pub fn sum<T: Float>(slice: &[T]) -> T {
    if slice.is_empty() { T::zeroed() } else { total::<Sum, T>(slice) }
}

/// The greatest element, or a NaN if there is one. That of none is minus infinity.
pub fn max<T: Float>(slice: &[T]) -> T {
    total::<Greatest, T>(slice)
}

/// The least element, or a NaN if there is one. That of none is infinity.
pub fn min<T: Float>(slice: &[T]) -> T {
    total::<Least, T>(slice)
}
