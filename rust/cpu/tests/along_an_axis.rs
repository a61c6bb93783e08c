//! Scans and row kernels give the portable path's bits on each instruction set and thread count,
//! and into any layout. test/oracles/reductions.py checks the values.

mod common;
mod levels;

use common::Bytes;
use common::layouts::{self, placed};
use fastrand::Rng;
use levels::{dissenter, numbers, same_numbers};
use nx_array_core::dtype::DTYPES;
use nx_array_core::{Dtype, Layout, LayoutBuf, Result, View};
use nx_array_cpu::{cast, context, row_kernel, scan};
use nx_array_loops::Context;
use nx_array_ops::{RowKernel, Scan};

#[derive(Clone, Copy, Debug)]
enum Kernel {
    Scan(Scan),
    Row(RowKernel),
}

fn cases() -> impl Iterator<Item = (Kernel, Dtype)> {
    let of_dtype = |dtype: Dtype| {
        let scans = Scan::ALL.iter().filter(move |it| it.request(dtype, 1, 0).is_ok());
        let rows = RowKernel::ALL.iter().filter(move |it| it.request(dtype, 1, 0, 0.0).is_ok());
        let kernels = scans.map(|&it| Kernel::Scan(it)).chain(rows.map(|&it| Kernel::Row(it)));
        kernels.map(move |kernel| (kernel, dtype))
    };
    DTYPES.into_iter().flat_map(of_dtype)
}

fn check(rng: &mut Rng, case @ (kernel, dtype): (Kernel, Dtype), src: &Layout, axis: i64) {
    let (shape, rank) = (src.shape(), src.rank());
    // Most results must be finite, or they would agree whatever the order.
    let rarity = 8 * shape[axis as usize] as u32;
    let last = layouts::any(rng, &shape[rank - 1..]);
    let (input, scale) = (numbers(rng, dtype, src, rarity), numbers(rng, dtype, &last, rarity));
    let run = |context: &Context, dst: View| -> Result<()> {
        let src = View::of_bytes(input.get(), dtype, src);
        let affine = [Some(View::of_bytes(scale.get(), dtype, &last)), None];
        match kernel {
            Kernel::Scan(it) => scan(context, &it.request(dtype, rank, axis)?, dst, src),
            Kernel::Row(it) => {
                row_kernel(context, &it.request(dtype, rank, axis, 1e-5)?, dst, src, affine)
            }
        }
    };
    let (dst, dense) = (layouts::distinct(rng, shape), LayoutBuf::contiguous(shape).unwrap());
    assert_eq!(dissenter(rng, (dtype, &dst), run), None, "{case:?} of {src} along {axis}");

    let (mut strided, mut direct) =
        (Bytes::random(rng, dtype, &dst), Bytes::random(rng, dtype, &dense));
    let mut copied = direct.clone();
    run(&context(), View::of_bytes_mut(direct.get_mut(), dtype, &dense)).unwrap();
    run(&context(), View::of_bytes_mut(strided.get_mut(), dtype, &dst)).unwrap();
    let from = View::of_bytes(strided.get(), dtype, &dst);
    cast(&context(), View::of_bytes_mut(copied.get_mut(), dtype, &dense), from).unwrap();
    assert!(
        same_numbers(dtype, &direct, &copied),
        "{case:?} of {src} along {axis}, into {}",
        &*dst
    );
}

#[test]
fn every_short_length() {
    let rng = &mut Rng::with_seed(1);
    for case in cases() {
        for len in 1..=70 {
            let src = placed(rng.i64(0..16), &[1 + len % 19, len], &[len | 1, 1]);
            check(rng, case, &src, 0);
            check(rng, case, &src, 1);
        }
    }
}

#[test]
fn any_layouts_and_axes() {
    let rng = &mut Rng::with_seed(2);
    for case in cases() {
        for _ in 0..6 {
            let shape = [layouts::shape(rng, 2, 30), vec![rng.i64(1..30)]].concat();
            let (src, axis) = (layouts::any(rng, &shape), rng.i64(0..shape.len() as i64));
            check(rng, case, &src, axis);
        }
    }
}

#[test]
fn jobs_that_threads_share() {
    let rng = &mut Rng::with_seed(3);
    let jobs: [(&[i64], i64); 3] = [(&[300_001], 0), (&[7_013, 41], 0), (&[97, 3_007], 1)];
    for kernel in [
        Kernel::Scan(Scan::cumsum),
        Kernel::Row(RowKernel::softmax),
        Kernel::Row(RowKernel::layer_norm),
    ] {
        for (shape, axis) in jobs {
            check(rng, (kernel, Dtype::Float32), &LayoutBuf::contiguous(shape).unwrap(), axis);
        }
    }
}
