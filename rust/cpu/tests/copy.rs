//! Copies, fills and comparisons on every instruction set.

mod common;

use common::{Bytes, contexts, layouts};
use fastrand::Rng;
use nx_array_core::Dtype::{self, *};
use nx_array_core::{Layout, LayoutBuf, View};

/// A copy sees only widths, and whether a nibble is signed.
const WIDTHS: [Dtype; 8] = [Bit, Int4, Uint4, Uint8, Float16, Float32, Int64, Complex128];

fn assert_copies(rng: &mut Rng, dtype: Dtype, dst: &Layout, src: &Layout) {
    let input = Bytes::random(rng, dtype, src);
    let copy: common::Kernel = |context, dst, src| context.copy(dst, src);
    common::assert_maps(rng, copy, (dtype, dst), (dtype, src, &input), |code| code);
}

#[test]
fn short_runs_at_every_alignment() {
    let rng = &mut Rng::with_seed(1);
    for dtype in WIDTHS {
        for (len, step) in (1..=70).flat_map(|len| (-2..=3).map(move |step| (len, step))) {
            for first in 0..8 {
                let src = layouts::placed(rng.i64(0..8), &[len], &[step]);
                assert_copies(rng, dtype, &layouts::placed(first, &[len], &[1]), &src);
            }
        }
    }
}

#[test]
fn small_transposes() {
    let rng = &mut Rng::with_seed(2);
    for dtype in WIDTHS {
        for (rows, cols) in (1..=35).flat_map(|rows| (1..=35).map(move |cols| (rows, cols))) {
            let src = layouts::placed(rng.i64(0..4), &[rows, cols], &[1, rows]);
            let dst = layouts::placed(rng.i64(0..4), &[rows, cols], &[cols, 1]);
            assert_copies(rng, dtype, &dst, &src);
        }
    }
}

#[test]
fn transposes_of_whole_squares_and_of_rows_that_share_cache_sets() {
    let rng = &mut Rng::with_seed(7);
    for dtype in [Uint8, Float16, Float32, Int64] {
        let (side, way) = (64 / dtype.width() as i64, 4096 / dtype.width() as i64);
        for rows in [side, side + 1, 3 * side - 1] {
            for cols in [side, 2 * side + 5, way / 4, way / 3, way + 1] {
                let step = if rng.bool() { rows } else { -rows - 3 };
                let src = layouts::placed(rng.i64(0..4), &[rows, cols], &[1, step]);
                let dst = layouts::placed(rng.i64(0..4), &[rows, cols], &[cols, 1]);
                assert_copies(rng, dtype, &dst, &src);
            }
        }
    }
}

#[test]
fn windows_that_slide() {
    let rng = &mut Rng::with_seed(8);
    for dtype in WIDTHS.repeat(150) {
        let (count, height, width) = (rng.i64(1..40), rng.i64(1..6), rng.i64(1..12));
        let (step, pitch) = (rng.i64(1..=width + 1), rng.i64(-60..60));
        let shape = [rng.i64(1..3), count, height, width];
        let src = layouts::placed(rng.i64(0..4), &shape, &[pitch, step, pitch, 1]);
        let steps = [count * height * width + 1, height * width, width, 1];
        let dst = layouts::placed(rng.i64(0..4), &shape, &steps);
        assert_copies(rng, dtype, &dst, &src);
    }
}

#[test]
fn a_few_channels_reversed_or_on_the_far_side_of_a_transpose() {
    let rng = &mut Rng::with_seed(10);
    for dtype in WIDTHS.repeat(12) {
        let (a, b, few) = (rng.i64(1..300), rng.i64(1..70), rng.i64(2..6));
        let (few, sign) = (if rng.u8(..4) == 0 { 3 * few } else { few }, rng.i64(-1..=1));
        for (shape, steps) in [
            ([few, b, 1, a], [1, few, 0, few * b]),
            ([few, b, 2, a], [1, few, few * b * a, sign * few * b]),
            ([2, a, b, few], [a * b * few, 1, a, sign * a * b]),
            ([1, a, b, few], [0, few * b, few, -1]),
        ] {
            let dst = LayoutBuf::contiguous(&shape).unwrap();
            assert_copies(rng, dtype, &dst, &layouts::placed(1, &shape, &steps));
        }
    }
}

#[test]
fn random_layouts() {
    let rng = &mut Rng::with_seed(3);
    for (trials, axes, longest) in [(1000, 5, 6), (100, 12, 3), (60, 3, 70), (12, 2, 900)] {
        for dtype in WIDTHS.repeat(trials) {
            let shape = layouts::shape(rng, axes, longest);
            let (dst, src) = (layouts::distinct(rng, &shape), layouts::any(rng, &shape));
            assert_copies(rng, dtype, &dst, &src);
        }
    }
}

#[test]
fn outputs_large_enough_to_stream() {
    let rng = &mut Rng::with_seed(4);
    for dtype in [Float16, Float32, Complex128] {
        let (rows, cols) = (1031, (16 << 10) / dtype.width() as i64 + 3);
        let shape = &[rows, cols];
        for (pitch, strides) in
            [(cols, [cols, 1]), (cols, [1, rows]), (cols + 5, [cols, -1]), (cols, [0, 1])]
        {
            let dst = layouts::placed(rng.i64(0..4), shape, &[pitch, 1]);
            assert_copies(rng, dtype, &dst, &layouts::placed(1, shape, &strides));
        }
    }
}

#[test]
fn large_transposes_into_rows_of_whole_lines() {
    let rng = &mut Rng::with_seed(9);
    for dtype in [Uint8, Float16, Float32, Int64] {
        // The last tile has more rows than a square, or else fewer.
        let side = 64 / dtype.width() as i64;
        let rows = 128 * side + if dtype.width() % 4 == 0 { side + 1 } else { side - 1 };
        let cols = ((13 << 20) / (2 * rows * 64) + 1) * side;
        let shape = &[2, rows, cols];
        let dst = layouts::placed(side, shape, &[rows * (cols + side), cols + side, 1]);
        let step = if dtype.width() % 8 == 0 { -rows } else { rows };
        assert_copies(rng, dtype, &dst, &layouts::placed(1, shape, &[rows * cols, 1, step]));
    }
}

#[test]
fn fill_stores_one_element_everywhere() {
    let rng = &mut Rng::with_seed(5);
    let fill: common::Kernel = |context, dst, src| {
        // SAFETY: the source is the test's own, with room for any element.
        nx_array_cpu::fill(context, dst, unsafe { src.base().cast::<u128>().read() })
    };
    for dtype in WIDTHS {
        let mut shapes: Vec<Vec<i64>> = (0..300).map(|_| layouts::shape(rng, 3, 24)).collect();
        shapes.push(vec![1031, if dtype.width() >= 8 { 2051 } else { 1027 }]);
        for shape in shapes {
            let dst = layouts::distinct(rng, &shape);
            let src = LayoutBuf::contiguous(&[]).unwrap().broadcast(&shape).unwrap();
            let input = Bytes::random(rng, dtype, &src);
            common::assert_maps(rng, fill, (dtype, &dst), (dtype, &src, &input), |code| code);
        }
    }
}

#[test]
fn same_bits_finds_one_changed_bit() {
    let rng = &mut Rng::with_seed(6);
    for dtype in WIDTHS.repeat(100) {
        let shape = layouts::shape(rng, 3, 40);
        let (left, right) = (layouts::distinct(rng, &shape), layouts::any(rng, &shape));
        let (mut a, b) = (Bytes::random(rng, dtype, &left), Bytes::random(rng, dtype, &right));
        let b = View::of_bytes(b.get(), dtype, &right);
        contexts()[0].copy(View::of_bytes_mut(a.get_mut(), dtype, &left), b).unwrap();
        let changed = rng.choice(layouts::positions(&left)).unwrap() as usize * dtype.bits();
        let changed = changed + rng.usize(..dtype.bits());
        for expected in [true, false] {
            for context in contexts() {
                let a = View::of_bytes(a.get(), dtype, &left);
                assert_eq!(nx_array_cpu::same_bits(&context, a, b), Ok(expected));
                assert_eq!(nx_array_cpu::same_bits(&context, b, a), Ok(expected));
            }
            a.get_mut()[changed / 8] ^= 1 << (changed % 8);
        }
    }
}
