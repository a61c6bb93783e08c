//! The overlap search against the sets of bytes that two operands really reach.

mod common;

use fastrand::Rng;
use nx_array_core::overlap::{Budget, Footprint};
use nx_array_core::{Layout, LayoutBuf};
use std::collections::HashSet;

/// What the door grants one pair.
const DOOR_BUDGET: usize = 4096;
const WIDTHS: [usize; 7] = [1, 4, 8, 16, 32, 64, 128];

fn footprint(origin: u64, bits: usize, layout: &Layout) -> Footprint<'_> {
    let (offset, shape, strides) = (layout.offset(), layout.shape(), layout.strides());
    Footprint { origin, bits, offset, shape, strides }
}

fn bytes(operand: &Footprint) -> HashSet<u64> {
    let layout = LayoutBuf::new(operand.offset, operand.shape, operand.strides).unwrap();
    let of_element = |position: i64| {
        let first = operand.origin + position as u64 * operand.bits as u64 / 8;
        first..first + operand.bits.div_ceil(8) as u64
    };
    common::positions(&layout).into_iter().flat_map(of_element).collect()
}

/// Counts only the pairs that spans alone cannot settle.
#[derive(Default)]
struct Tally {
    overlapping: usize,
    disjoint: usize,
    admitted: usize,
}

impl Tally {
    fn judge(&mut self, a: Footprint, b: Footprint) {
        let (of_a, of_b) = (bytes(&a), bytes(&b));
        let truth = !of_a.is_disjoint(&of_b);
        let show = |f: Footprint| format!("{:?}", (f.origin, f.bits, f.offset, f.shape, f.strides));
        let answer = |budget| a.may_overlap(&b, &mut Budget(budget));
        assert_eq!(answer(usize::MAX), truth, "{} and {}", show(a), show(b));
        if truth {
            assert!([0, 1, 2, 5, DOOR_BUDGET].into_iter().all(answer), "{}, {}", show(a), show(b));
            self.overlapping += 1;
        } else if of_a.iter().min() < of_b.iter().max() && of_b.iter().min() < of_a.iter().max() {
            self.disjoint += 1;
            self.admitted += usize::from(!answer(DOOR_BUDGET));
        }
    }

    fn until_quota(seed: u64, mut trial: impl FnMut(&mut Rng, &mut Tally)) {
        let (mut rng, mut tally) = (Rng::with_seed(seed), Tally::default());
        while tally.overlapping.min(tally.disjoint) < 3000 {
            trial(&mut rng, &mut tally);
        }
        let Tally { admitted, disjoint, .. } = tally;
        assert!(admitted * 100 >= disjoint * 98, "admitted {admitted} of {disjoint}");
    }
}

#[test]
fn slices_of_one_array() {
    for bits in WIDTHS {
        Tally::until_quota(bits as u64, |rng, tally| {
            let whole = LayoutBuf::contiguous(&common::shape(rng, 4, 20)).unwrap();
            let (a, b) = (common::slice(rng, &whole), common::slice(rng, &whole));
            tally.judge(footprint(64, bits, &a), footprint(64, bits, &b));
        });
    }
}

#[test]
fn mixed_widths_origins_and_strides() {
    Tally::until_quota(1, |rng, tally| {
        let [a, b] = [(); 2].map(|()| {
            let (shape, bits) = (common::shape(rng, 3, 6), rng.choice(WIDTHS).unwrap());
            let widest = 400 / bits as i64 + 3;
            let strides: Vec<i64> = shape.iter().map(|_| rng.i64(-widest..=widest)).collect();
            (rng.u64(..40), bits, common::placed(rng.i64(0..9), &shape, &strides))
        });
        tally.judge(footprint(a.0, a.1, &a.2), footprint(b.0, b.1, &b.2));
    });
}

#[test]
fn the_largest_layouts_are_decided_without_overflow() {
    let column = |first| LayoutBuf::new(first, &[1 << 26, 1 << 25], &[1 << 27, 2]).unwrap();
    let (even, odd) = (column(0), column(1));
    for origin in [0, u64::MAX >> 2] {
        let meets = |a, b| {
            footprint(origin, 128, a).may_overlap(&footprint(origin, 128, b), &mut Budget(16))
        };
        assert!(!meets(&even, &odd) && meets(&odd, &odd));
    }
}

#[test]
fn identity_is_by_first_bit_width_and_dimensions() {
    let row = |offset, stride| LayoutBuf::new(offset, &[4], &[stride]).unwrap();
    let a = row(2, 1);
    let is_a =
        |origin, bits, b: &Layout| footprint(8, 4, &a).is_identical(&footprint(origin, bits, b));
    assert!(is_a(9, 4, &row(0, 1)));
    assert!(!is_a(9, 4, &row(1, 1)) && !is_a(9, 8, &row(0, 1)) && !is_a(9, 4, &row(0, 2)));
}
