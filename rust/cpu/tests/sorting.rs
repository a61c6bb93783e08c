//! Sorts give the standard library's result on each instruction set and thread count, at every
//! length around a network's and a partition's. test/oracles/indexing.py has the dtypes and the
//! layouts.

use bytemuck::{cast_slice, cast_slice_mut};
use fastrand::Rng;
use nx_array_core::element::Scalar;
use nx_array_core::{Dtype, LayoutBuf, View};
use nx_array_cpu::{argsort, sort};
use nx_array_ops::order::Order;

mod common;

fn patterns(rng: &mut Rng, len: i64) -> Vec<Vec<i64>> {
    let each = |f: &mut dyn FnMut(i64) -> i64| (0..len).map(f).collect();
    let extremes = [i64::MIN, i64::MAX, i32::MIN.into(), i32::MAX.into()];
    vec![
        each(&mut |_| rng.i64(..)),
        each(&mut |i| i),
        each(&mut |i| -i),
        each(&mut |_| 7),
        each(&mut |i| i.min(len - i)),
        each(&mut |_| extremes[rng.usize(..4)]),
        // Too close for an argsort's tagged keys to tell apart, beside one outlier.
        each(&mut |i| if i == 0 { i64::MAX } else { rng.i64(0..99) }),
        // Most keys of any range are its least, so the pivots are as bad as can be.
        each(&mut |_| rng.u64(..).trailing_zeros().into()),
    ]
}

fn check<T: Scalar + Ord + std::fmt::Debug>(keys: &[T], kept: usize) {
    let order = Order::new(T::DTYPE, false).unwrap();
    let [whole, first] = [keys.len(), kept].map(|n| LayoutBuf::contiguous(&[n as i64]).unwrap());
    let mut expected: Vec<i64> = (0..keys.len() as i64).collect();
    expected.sort_by_key(|&i| keys[i as usize]);
    let src = View::of_bytes(cast_slice(keys), T::DTYPE, &whole);
    for context in common::contexts() {
        let (mut sorted, mut positions) = (keys.to_vec(), vec![0i64; kept]);
        let dst = View::of_bytes_mut(cast_slice_mut(&mut sorted), T::DTYPE, &whole);
        sort(&context, order, 0, dst, src).unwrap();
        let dst = View::of_bytes_mut(cast_slice_mut(&mut positions), Dtype::Int64, &first);
        argsort(&context, order, 0, dst, src).unwrap();
        let is_sorted = sorted.into_iter().eq(expected.iter().map(|&i| keys[i as usize]));
        let (level, len) = (context.level.name(), keys.len());
        assert!(is_sorted && positions == expected[..kept], "{len} {} on {level}", T::DTYPE);
    }
}

#[test]
fn every_length_and_pattern() {
    let mut rng = Rng::with_seed(15);
    for len in (1..280).chain([1000, 2049, 70_001]) {
        for keys in patterns(&mut rng, len) {
            check(&keys, keys.len());
            let narrow: Vec<i32> = keys.iter().map(|&key| key as i32).collect();
            check(&narrow, if len % 3 == 0 { keys.len() / 3 } else { keys.len() });
        }
    }
    for keys in patterns(&mut rng, 200_000) {
        check(&keys, 10);
    }
}

#[test]
fn the_first_positions_of_many_short_rows() {
    let mut rng = Rng::with_seed(16);
    for (rows, len, kept) in [(4, 1, 1), (17, 2, 2), (300, 16, 16), (50, 39, 3), (19, 2048, 2)] {
        let keys: Vec<i64> = (0..rows).flat_map(|_| patterns(&mut rng, len)).flatten().collect();
        let expected = keys.chunks(len as usize).flat_map(|row| {
            let mut positions: Vec<i64> = (0..len).collect();
            positions.sort_by_key(|&i| std::cmp::Reverse(row[i as usize]));
            positions.into_iter().take(kept as usize)
        });
        let (expected, rows): (Vec<i64>, _) = (expected.collect(), keys.len() as i64 / len);
        let [whole, first] = [len, kept].map(|n| LayoutBuf::contiguous(&[rows, n]).unwrap());
        let src = View::of_bytes(cast_slice(&keys), Dtype::Int64, &whole);
        for context in common::contexts() {
            let mut positions = vec![0i64; expected.len()];
            let dst = View::of_bytes_mut(cast_slice_mut(&mut positions), Dtype::Int64, &first);
            argsort(&context, Order::new(Dtype::Int64, true).unwrap(), 1, dst, src).unwrap();
            assert!(positions == expected, "{kept} of {len} on {}", context.level.name());
        }
    }
}
