//! The kernels that look for elements, or widen them, give the result of a naive loop, wherever in
//! a long row the element that decides it is.

mod common;

use bytemuck::{bytes_of, cast_slice, cast_slice_mut};
use fastrand::Rng;
use nx_array_core::element::{Bool, Scalar, bf16, f16};
use nx_array_core::{Dtype, LayoutBuf, View};
use nx_array_cpu::{Selection, reduce};
use nx_array_ops::Reduction;

const LENGTHS: [usize; 14] = [7, 8, 15, 16, 31, 33, 127, 128, 129, 255, 257, 513, 2049, 4200];

/// `rows` has rows of `len`, and `R` is the result's type.
fn assert_gives<T: Scalar, R: Scalar>(
    (reduction, dtype): (Reduction, Dtype),
    (rows, len): (&[T], usize),
    naive: impl Fn(&[T]) -> R,
) {
    let shape = [(rows.len() / len) as i64, len as i64];
    let request = reduction.request(dtype, &shape, Some(&[1])).unwrap();
    let [src, dst] = [&shape[..], &shape[..1]].map(|it| LayoutBuf::contiguous(it).unwrap());
    let expected: Vec<R> = rows.chunks(len).map(naive).collect();
    for context in common::contexts() {
        let mut actual = vec![R::zeroed(); expected.len()];
        let dst = View::of_bytes_mut(cast_slice_mut(&mut actual), R::DTYPE, &dst);
        reduce(&context, &request, dst, View::of_bytes(cast_slice(rows), T::DTYPE, &src)).unwrap();
        let agree = |(a, b): (&R, &R)| {
            bytes_of(a) == bytes_of(b) || [a, b].iter().all(|it| it.convert::<f64>().is_nan())
        };
        let (is_same, level) = (actual.iter().zip(&expected).all(agree), context.level.name());
        assert!(is_same, "{reduction:?} of {len} {} on {level}", T::DTYPE);
    }
}

/// Rows of one of the values, each with a few others planted in it, most often near its end.
fn planted<T: Copy>(rng: &mut Rng, len: usize, values: &[T]) -> Vec<T> {
    let mut rows = Vec::new();
    for _ in 0..60 {
        let mut row = vec![values[rng.usize(..values.len())]; len];
        for _ in 0..rng.usize(..4) {
            let from_end = if rng.bool() { rng.usize(..len.min(70)) } else { rng.usize(..len) };
            row[len - 1 - from_end] = values[rng.usize(..values.len())];
        }
        rows.extend(row);
    }
    rows
}

fn first_extremes<T: Scalar + PartialOrd>(rng: &mut Rng, values: &[T]) {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    for len in LENGTHS {
        let rows = planted(rng, len, values);
        for reduction in [Reduction::argmax, Reduction::argmin] {
            let beats = |x: T, best: T| {
                let is_beyond = if reduction == Reduction::argmax { x > best } else { x < best };
                !is_nan(best) && (is_nan(x) || is_beyond)
            };
            assert_gives((reduction, T::DTYPE), (&rows, len), |row| {
                (0..len).fold(0, |best, i| if beats(row[i], row[best]) { i } else { best }) as i64
            });
        }
    }
}

#[test]
fn argmax_and_argmin() {
    let rng = &mut Rng::with_seed(1);
    macro_rules! floats {
        ($($T:ty),*) => {$(
            let infinity = <$T>::INFINITY;
            first_extremes::<$T>(rng, &[0.0, -0.0, 1.5, -1.5, -3.0, infinity, -infinity]);
            first_extremes::<$T>(rng, &[0.0, -0.0, 2.0, infinity, <$T>::NAN, -<$T>::NAN]);
        )*};
    }
    macro_rules! integers {
        ($($T:ty),*) => {$(
            first_extremes::<$T>(rng, &[<$T>::MIN, <$T>::MAX, 0, 1, !0, <$T>::MAX / 2 + 1]);
        )*};
    }
    floats!(f32, f64);
    integers!(i8, u8, i16, u16, i32, u32, i64, u64);
}

fn extremes<T: Scalar>(rng: &mut Rng, lengths: &[usize]) {
    let (infinity, nan) = (f64::INFINITY, f64::NAN);
    let sets: [&[f64]; 5] = [
        &[0.0, -0.0, 1.5, -1.5, -3.0, infinity, -infinity],
        &[0.0, -0.0],
        &[-0.0, -1.0, -2.0, -infinity, -nan],
        &[0.0, 1.0, 2.0, infinity, nan],
        &[1.0, -1.0, nan, -nan],
    ];
    for (len, values) in lengths.iter().flat_map(|&len| sets.map(|it| (len, it))) {
        let rows: Vec<T> = planted(rng, len, values).into_iter().map(Scalar::convert).collect();
        for reduction in [Reduction::max, Reduction::min] {
            assert_gives((reduction, T::DTYPE), (&rows, len), |row| -> T {
                let all = || row.iter().map(|it| it.convert::<f64>());
                let extreme = match reduction == Reduction::max {
                    true => all().max_by(f64::total_cmp),
                    false => all().min_by(f64::total_cmp),
                };
                all().find(|it| it.is_nan()).or(extreme).unwrap().convert()
            });
        }
    }
}

#[test]
fn max_and_min_of_floats() {
    let rng = &mut Rng::with_seed(5);
    extremes::<f16>(rng, &LENGTHS);
    // The last block of these rows is shorter than a register.
    extremes::<f16>(rng, &[(1 << 15) + 5]);
    extremes::<bf16>(rng, &LENGTHS);
    extremes::<f32>(rng, &LENGTHS);
    extremes::<f64>(rng, &LENGTHS);
}

#[test]
fn any_and_all_take_every_byte_but_zero_as_true() {
    let rng = &mut Rng::with_seed(2);
    for len in LENGTHS {
        let bytes = planted(rng, len, &[0u8, 0, 1, 2, 0x80, 0xff]);
        let rows = (cast_slice::<u8, Bool>(&bytes), len);
        let [any, all] = [Reduction::any, Reduction::all].map(|it| (it, Dtype::Bool));
        assert_gives(any, rows, |row| Bool::new(row.iter().any(|it| it.get())));
        assert_gives(all, rows, |row| Bool::new(row.iter().all(|it| it.get())));
    }
}

#[test]
fn totals_widen_each_element_first() {
    fn check<T: Scalar>(rng: &mut Rng, value: impl Fn(T) -> i64) {
        for len in LENGTHS {
            let mut rows = vec![T::zeroed(); 3 * len];
            rng.fill(cast_slice_mut(&mut rows));
            let [sum, prod] = [Reduction::sum, Reduction::prod].map(|it| (it, Dtype::Int64));
            assert_gives(sum, (&rows, len), |row| row.iter().map(|&it| value(it)).sum::<i64>());
            assert_gives(prod, (&rows, len), |row| {
                row.iter().map(|&it| value(it)).fold(1, i64::wrapping_mul)
            });
        }
    }
    let rng = &mut Rng::with_seed(3);
    check::<Bool>(rng, |it| it.get().into());
    check::<u8>(rng, i64::from);
    check::<i8>(rng, i64::from);
    check::<i16>(rng, i64::from);
    check::<i32>(rng, i64::from);
}

#[test]
fn nonzero_carries_from_axis_to_axis() {
    let (rng, context) = (&mut Rng::with_seed(4), nx_array_cpu::context());
    for shape in [[3, 2, 16_384], [2, 3, 16_385], [20_000, 1, 3], [2, 16_383, 2], [41, 37, 29]] {
        let layout = LayoutBuf::contiguous(&shape).unwrap();
        let mask: Vec<u8> = (0..layout.numel()).map(|_| rng.u8(..2)).collect();
        let index = |k: i64| [k / shape[2] / shape[1], k / shape[2] % shape[1], k % shape[2]];
        let expected: Vec<i64> =
            (0..layout.numel()).filter(|&k| mask[k as usize] != 0).flat_map(index).collect();
        let selection =
            Selection::of(&context, View::of_bytes(&mask, Dtype::Bool, &layout)).unwrap();
        let (mut actual, rows) = (vec![0; expected.len()], [selection.count(), 3]);
        let rows = LayoutBuf::contiguous(&rows).unwrap();
        let dst = View::of_bytes_mut(cast_slice_mut::<i64, u8>(&mut actual), Dtype::Int64, &rows);
        selection.nonzero(&context, dst).unwrap();
        assert!(actual == expected, "{shape:?}");
    }
}
