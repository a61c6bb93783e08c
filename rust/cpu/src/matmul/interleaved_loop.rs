//! The innermost loop of a batch of small products, with one in each lane.

use super::register::{InstructionSet, Register};
use nx_array_ops::product::{LEFT, OUT, RIGHT};

/// One matrix of each product. An element is a run, with a value for each.
#[derive(Clone, Copy)]
pub(super) struct Staged {
    pub start: *mut u8,
    /// Between rows and between columns, in values.
    pub steps: [usize; 2],
}

pub(super) struct Products {
    pub staged: [Staged; 3],
    /// The rows, the depth and the columns.
    pub size: [usize; 3],
    /// The runs have room to make up a last register.
    pub count: usize,
}

/// It takes two rows by four columns at a time. One past the last repeats that one.
///
/// # Safety
/// The processor has the registers, and the staged matrices have the products' size.
pub(super) unsafe fn each_lane<I: InstructionSet, R: Register>(products: &Products) {
    let &Products { staged, size: [rows, depth, columns], count } = products;
    // SAFETY: the caller's promise.
    unsafe {
        I::run(
            #[inline(always)]
            move || {
                for lane in (0..count).step_by(R::LANES) {
                    let at = |side: usize, row: usize, column: usize| {
                        let Staged { start, steps } = staged[side];
                        start.cast::<R::Element>().add(lane + row * steps[0] + column * steps[1])
                    };
                    for row in (0..rows).step_by(2) {
                        let own_rows = [row, (row + 1).min(rows - 1)];
                        for column in (0..columns).step_by(4) {
                            let own_column = |n: usize| (column + n).min(columns - 1);
                            let mut sums = [<[R; 4]>::zero(); 2];
                            for k in 0..depth {
                                let mut right = <[R; 4]>::zero();
                                for (n, own) in right.iter_mut().enumerate() {
                                    *own = R::load(at(RIGHT, k, own_column(n)));
                                }
                                for (sums, row) in sums.iter_mut().zip(own_rows) {
                                    *sums =
                                        sums.plus_product([R::load(at(LEFT, row, k)); 4], right);
                                }
                            }
                            for (sums, row) in sums.into_iter().zip(own_rows) {
                                for (n, sum) in sums.into_iter().enumerate() {
                                    sum.store(at(OUT, row, own_column(n)));
                                }
                            }
                        }
                    }
                }
            },
        );
    }
}
