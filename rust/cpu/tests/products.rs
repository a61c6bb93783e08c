//! Matrix products give the portable path's bits on each instruction set and thread count.
//! test/gpu/products.ml checks the values of large ones.

mod common;
mod levels;

use bytemuck::{cast_slice, cast_slice_mut};
use common::{Bytes, layouts};
use fastrand::Rng;
use levels::{dissenter, numbers};
use nx_array_core::{Dtype, LayoutBuf, View};
use nx_array_cpu::{cast, matmul};
use nx_array_loops::{Context, Level, Serial};
use nx_array_ops::product::Product;

fn oriented(rng: &mut Rng, shape @ [rows, columns]: [i64; 2]) -> LayoutBuf {
    match rng.u8(..5) {
        0 => layouts::any(rng, &shape),
        1 | 2 => LayoutBuf::new(0, &shape, &[1, rows]).unwrap(),
        _ => LayoutBuf::new(0, &shape, &[columns, 1]).unwrap(),
    }
}

/// `blocks` are those of the scales and of the zero points.
fn check(
    rng: &mut Rng,
    [weights, result]: [Dtype; 2],
    [m, k, n]: [i64; 3],
    blocks: [Option<[i64; 2]>; 2],
) {
    let mut array = |dtype, shape| {
        let layout = oriented(rng, shape);
        // Most results must be finite, or they would agree whatever the order.
        (numbers(rng, dtype, &layout, 16 * k as u32), dtype, layout)
    };
    let factors = [array(result, [m, k]), array(weights, [k, n])];
    let entries =
        blocks.map(|it| it.map(|[tall, wide]| array(Dtype::Bfloat16, [k / tall, n / wide])));
    let run = |context: &Context, dst: View| {
        let factors = factors.each_ref().map(|it| View::of_bytes(it.0.get(), it.1, &it.2));
        let entries = entries
            .each_ref()
            .map(|it| it.as_ref().map(|it| View::of_bytes(it.0.get(), it.1, &it.2)));
        matmul(context, Product::new(dst, factors, entries))
    };
    let dst = layouts::distinct(rng, &[m, n]);
    let strides = factors.each_ref().map(|it| it.2.strides());
    assert_eq!(
        dissenter(rng, (result, &dst), run),
        None,
        "{m} × {k} by {n} of {weights}, strides {strides:?}, {blocks:?}"
    );
}

#[test]
fn floats() {
    let rng = &mut Rng::with_seed(1);
    let shapes = [[1, 4200, 37], [3, 50, 700], [13, 131, 21], [41, 400, 101], [150, 70, 3]];
    for (shape, dtype) in
        shapes.into_iter().flat_map(|it| [(it, Dtype::Float32), (it, Dtype::Float64)])
    {
        (0..3).for_each(|_| check(rng, [dtype; 2], shape, [None; 2]));
    }
}

#[test]
fn every_count_of_last_rows_and_columns() {
    let rng = &mut Rng::with_seed(3);
    for columns in 17..=66 {
        for (dtype, depth) in [(Dtype::Float32, 5), (Dtype::Float64, 7), (Dtype::Float64, 200)] {
            check(rng, [dtype; 2], [17 + columns % 9, depth, columns], [None; 2]);
        }
    }
}

#[test]
fn every_count_of_last_terms() {
    let rng = &mut Rng::with_seed(4);
    for (depth, dtype) in (1..=35).flat_map(|it| [(it, Dtype::Float32), (it, Dtype::Float64)]) {
        (1..=4).for_each(|rows| check(rng, [dtype; 2], [rows, depth, 36 - depth], [None; 2]));
    }
}

#[test]
fn few_rows_by_a_deep_and_narrow_matrix() {
    let rng = &mut Rng::with_seed(6);
    for (columns, least) in (2..=17).flat_map(|columns| [(columns, 64), (columns, 4096)]) {
        let [rows, depth] = [rng.i64(1..=4), least + rng.i64(0..9)];
        check(rng, [Dtype::Float32; 2], [rows, depth, columns], [None; 2]);
        check(rng, [Dtype::Float64; 2], [rows, depth, columns], [None; 2]);
        for pitch in [columns, columns + 3, -columns, 0, 1] {
            let layouts = [([rows, depth], depth), ([depth, columns], pitch)]
                .map(|(shape, pitch)| layouts::placed(0, &shape, &[pitch, 1]));
            // Small integers, so that every order of the sums gives the same.
            let [a, b]: [Vec<f32>; 2] = layouts
                .each_ref()
                .map(|it| (0..it.span().1).map(|_| rng.i8(-9..=9).into()).collect());
            let term = |at: i64, t: i64| {
                let in_right = layouts[1].offset() + t * pitch + at % columns;
                a[(at / columns * depth + t) as usize] * b[in_right as usize]
            };
            let sums = (0..rows * columns).map(|at| (0..depth).map(|t| term(at, t)).sum());
            let expected: Vec<f32> = sums.collect();
            let dense = LayoutBuf::contiguous(&[rows, columns]).unwrap();
            let dtype = [Dtype::Float32, Dtype::Float64][rng.usize(..2)];
            let wide = [&a, &b].map(|it| Vec::from_iter(it.iter().map(|&x| f64::from(x))));
            let stored: [&[u8]; 2] = match dtype {
                Dtype::Float32 => [&a, &b].map(|it| cast_slice(it)),
                _ => wide.each_ref().map(|it| cast_slice(it)),
            };
            for context in common::contexts() {
                let mut actual = vec![f32::NAN; expected.len()];
                let out = View::of_bytes_mut(cast_slice_mut(&mut actual), Dtype::Float32, &dense);
                let factors = [0, 1].map(|k| View::of_bytes(stored[k], dtype, &layouts[k]));
                matmul(&context, Product::new(out, factors, [None; 2])).unwrap();
                assert_eq!(actual, expected, "{rows} × {depth} by {columns}, pitch {pitch}");
            }
        }
    }
}

/// The elements are small integers, so every order of the sums gives the same.
#[test]
fn batches_of_small_products() {
    use Dtype::*;
    let (rng, plain) =
        (&mut Rng::with_seed(5), &Context { level: Level::PORTABLE, workers: &Serial });
    for round in 0..200 {
        let [m, k, n] = [(); 3].map(|()| rng.i64(1..=6));
        let batch = [rng.i64(1..=3), rng.i64(8..400)];
        // Some are enough for several threads.
        let batch = if round % 20 == 0 { [3, 80_000 / (m * k + k * n + m * n) + 8] } else { batch };
        let shapes = [[m, n], [m, k], [k, n]].map(|it| [batch, it].concat());
        let dense = shapes.each_ref().map(|it| LayoutBuf::contiguous(it).unwrap());
        let [a, b]: [Vec<i8>; 2] =
            [1, 2].map(|side| (0..dense[side].numel()).map(|_| rng.i8(-1..=1)).collect());
        let sum = |at: i64| -> i8 {
            let (item, i, j) = (at / (m * n), at / n % m, at % n);
            let term =
                |t| a[((item * m + i) * k + t) as usize] * b[((item * k + t) * n + j) as usize];
            (0..k).map(term).sum()
        };
        let expected: Vec<i8> = (0..dense[0].numel()).map(sum).collect();
        let mut arrays = [&expected, &a, &b].map(|_| None);
        for (side, values) in [&expected, &a, &b].into_iter().enumerate() {
            let dtype =
                [Float32, Float64, Bfloat16, Int4, Int8, Int16, Int64, Complex64][rng.usize(..8)];
            let layout = layouts::distinct(rng, &shapes[side]);
            let mut bytes = Bytes::random(rng, dtype, &layout);
            let src = View::of_bytes(cast_slice(values), Int8, &dense[side]);
            let before = bytes.clone();
            cast(plain, View::of_bytes_mut(bytes.get_mut(), dtype, &layout), src).unwrap();
            arrays[side] = Some((bytes, dtype, layout, before));
        }
        let [(expected, dtype, layout, before), factors @ ..] = arrays.map(Option::unwrap);
        for context in common::contexts() {
            let mut actual = before.clone();
            let out = View::of_bytes_mut(actual.get_mut(), dtype, &layout);
            let factors = factors.each_ref().map(|it| View::of_bytes(it.0.get(), it.1, &it.2));
            matmul(&context, Product::new(out, factors, [None; 2])).unwrap();
            assert!(actual == expected, "{shapes:?} into {dtype} on {}", context.level.name());
        }
    }
}

#[test]
fn narrow_weights() {
    use Dtype::*;
    let rng = &mut Rng::with_seed(2);
    let blocks = [None, Some([32, 1]), Some([1, 32]), Some([96, 1]), Some([4, 8]), Some([16, 16])];
    for weights in
        [Bfloat16, Float16, Float8E4m3fn, Float8E5m2, Float4E2m1fn, Int8, Uint8, Int4, Uint4]
    {
        for _ in 0..24 {
            let blocks = [blocks[rng.usize(..6)], blocks[rng.usize(..6)].filter(|_| rng.bool())];
            let rows = [1, 2, 3, 5, 8, 20][rng.usize(..6)];
            check(rng, [weights, Float32], [rows, 96, 64], blocks);
        }
    }
}
