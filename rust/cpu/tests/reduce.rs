//! Each instruction set and thread count gives the portable path's bits, in float sums too.
//! test/oracles/reductions.py checks the values.

mod common;
mod levels;

use common::layouts::{self, placed};
use fastrand::Rng;
use levels::{dissenter, numbers};
use nx_array_core::dtype::DTYPES;
use nx_array_core::{Dtype, Layout, View};
use nx_array_cpu::reduce;
use nx_array_ops::Reduction;

/// A reduction, with the dtypes of its input and of what that is converted to.
type Case = (Reduction, Dtype, Dtype);

fn cases() -> impl Iterator<Item = Case> {
    let of_dtype = |&dtype: &Dtype| {
        let widened = [Dtype::Int64, Dtype::Float32].map(|to| (Reduction::sum, dtype, to));
        let widened = widened.into_iter().filter(move |case| case.2 != dtype);
        Reduction::ALL.iter().map(move |&reduction| (reduction, dtype, dtype)).chain(widened)
    };
    let is_defined = |&(reduction, _, to): &Case| reduction.request(to, &[], None).is_ok();
    DTYPES.iter().flat_map(of_dtype).filter(is_defined)
}

fn check(rng: &mut Rng, case @ (reduction, from, to): Case, src: &Layout, is_reduced: &[bool]) {
    let axes: Vec<i64> = (0..src.rank() as i64).filter(|&axis| is_reduced[axis as usize]).collect();
    let request = reduction.request(to, src.shape(), Some(&axes)).unwrap();
    let shape = request.shape(src.shape(), rng.bool());
    let dst = layouts::distinct(rng, &shape);
    // Most results must be finite, or they would agree whatever the order.
    let rarity = 8 * (src.numel() / dst.numel()) as u32;
    let input = numbers(rng, from, src, rarity);
    let dissenter = dissenter(rng, (request.typing.result, &dst), |context, dst| {
        reduce(context, &request, dst, View::of_bytes(input.get(), from, src))
    });
    assert_eq!(dissenter, None, "{case:?} of {src} over {is_reduced:?}");
}

#[test]
fn rows_of_every_short_length_and_alignment() {
    let rng = &mut Rng::with_seed(1);
    for case in cases() {
        let per_vector = 32 / case.1.width() as i64;
        for len in (1..=161).chain([255, 256, 257, 2047, 2048, 2049]) {
            // With an odd pitch, the rows start at each alignment in turn.
            let src = placed(0, &[per_vector, len], &[len | 1, 1]);
            check(rng, case, &src, &[false, true]);
        }
    }
}

#[test]
fn columns_of_every_short_width_and_height() {
    let rng = &mut Rng::with_seed(2);
    for case in cases() {
        for width in 1..=97 {
            let src = placed(rng.i64(0..32), &[1 + width % 26, width], &[width | 1, 1]);
            check(rng, case, &src, &[true, false]);
        }
    }
}

#[test]
fn any_layouts_and_axes() {
    let rng = &mut Rng::with_seed(3);
    for case in cases() {
        for _ in 0..10 {
            let shape = layouts::shape(rng, 3, 45);
            let is_reduced: Vec<bool> = shape.iter().map(|_| rng.bool()).collect();
            let src = layouts::any(rng, &shape);
            check(rng, case, &src, &is_reduced);
        }
    }
}

#[test]
fn jobs_that_threads_share() {
    let rng = &mut Rng::with_seed(4);
    let jobs: [(&[i64], &[bool]); 5] = [
        (&[700_001], &[true]),
        (&[3, 200_003], &[false, true]),
        (&[15_013, 41], &[true, false]),
        (&[97, 6_007], &[true, false]),
        (&[83, 79, 89], &[true, false, true]),
    ];
    for case in [
        (Reduction::sum, Dtype::Float32, Dtype::Float32),
        (Reduction::sum, Dtype::Float16, Dtype::Float32),
        (Reduction::sum, Dtype::Complex64, Dtype::Complex64),
        (Reduction::sum, Dtype::Int4, Dtype::Int4),
        (Reduction::max, Dtype::Float64, Dtype::Float64),
        (Reduction::max, Dtype::Float16, Dtype::Float16),
        (Reduction::argmax, Dtype::Int8, Dtype::Int8),
        (Reduction::var, Dtype::Float32, Dtype::Float32),
        (Reduction::logsumexp, Dtype::Float64, Dtype::Float64),
    ] {
        for (shape, is_reduced) in jobs {
            let src = layouts::distinct(rng, shape);
            check(rng, case, &src, is_reduced);
        }
    }
}

#[test]
fn long_rows_of_float16_among_other_axes() {
    let rng = &mut Rng::with_seed(40);
    for _ in 0..100 {
        let mut shape = [rng.i64(1..40), rng.i64(1..4), rng.i64(250..600)];
        rng.shuffle(&mut shape);
        let (src, is_reduced) = (layouts::any(rng, &shape), shape.map(|it| it > 40 || rng.bool()));
        check(rng, (Reduction::min, Dtype::Float16, Dtype::Float16), &src, &is_reduced);
    }
}
