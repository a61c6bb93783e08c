//! One small case of each loop, on each instruction set. There are few enough for Miri, which
//! `test/soak/miri.sh` runs them under.

mod common;
mod levels;

use common::layouts::{self, placed};
use fastrand::Rng;
use levels::{dissenter, numbers};
use nx_array_core::dtype::DTYPES;
use nx_array_core::element::{I4, Scalar, f16};
use nx_array_core::{Dtype, Layout, LayoutBuf, View};
use nx_array_cpu::{cast, elementwise, matmul, reduce, row_kernel, scan};
use nx_array_loops::{Context, Level, Serial};
use nx_array_ops::product::Product;
use nx_array_ops::{Op, Reduction, RowKernel, Scan, atomic};

/// One of each width, and each way of being computed.
const WIDTHS: [Dtype; 7] = [
    Dtype::Bit,
    Dtype::Int4,
    Dtype::Uint8,
    Dtype::Bfloat16,
    Dtype::Float32,
    Dtype::Int64,
    Dtype::Complex128,
];

fn check_cast(rng: &mut Rng, (to, dst): (Dtype, &Layout), (from, src): (Dtype, &Layout)) {
    let input = numbers(rng, from, src, 4);
    let run =
        |context: &Context, out: View| cast(context, out, View::of_bytes(input.get(), from, src));
    assert_eq!(dissenter(rng, (to, dst), run), None, "{from} {src} to {to} {dst}");
}

#[test]
fn copies_of_each_width_and_kind_of_layout() {
    let (rng, shape) = (&mut Rng::with_seed(1), [18, 35]);
    let dense = LayoutBuf::contiguous(&shape).unwrap();
    for dtype in WIDTHS {
        for strides in [[1, 19], [-35, -1], [70, 2], [0, 1]] {
            check_cast(rng, (dtype, &dense), (dtype, &placed(1, &shape, &strides)));
        }
        let (channels, planes) = (placed(0, &[3, 70], &[1, 3]), placed(0, &[3, 70], &[70, 1]));
        check_cast(rng, (dtype, &planes), (dtype, &channels));
        let scattered = layouts::distinct(rng, &[3, 70]);
        check_cast(rng, (dtype, &scattered), (dtype, &planes));
    }
}

/// Neither side has a margin, so Miri would see a move that is too wide.
#[test]
fn windows_up_to_the_end_of_both_sides() {
    for (width, step) in [(3, 1), (5, 1), (9, 2), (17, 17)] {
        let shape = [20, 2, width];
        let (src, dst) =
            (placed(0, &shape, &[step, 400, 1]), LayoutBuf::contiguous(&shape).unwrap());
        let input: Box<[u8]> = (0..src.span().1).map(|i| (i % 251) as u8).collect();
        let mut output: Box<[u8]> = vec![0; dst.numel() as usize].into();
        let from = View::of_bytes(&input, Dtype::Uint8, &src);
        let to = View::of_bytes_mut(&mut output, Dtype::Uint8, &dst);
        Context { level: Level::PORTABLE, workers: &Serial }.copy(to, from).unwrap();
        assert!(from.positions().map(|it| input[it as usize]).eq(output), "{width} by {step}");
    }
}

#[test]
fn each_dtype_to_and_from_a_float() {
    let (rng, run) = (&mut Rng::with_seed(2), placed(1, &[70], &[1]));
    for dtype in DTYPES {
        check_cast(rng, (dtype, &run), (Dtype::Float32, &run));
        check_cast(rng, (Dtype::Float32, &run), (dtype, &run));
    }
}

#[test]
fn each_operation() {
    let (rng, run) = (&mut Rng::with_seed(3), placed(1, &[67], &[1]));
    for (&op, dtype) in Op::ALL.iter().flat_map(|op| [op; 3]).zip(DTYPES.into_iter().cycle()) {
        let choices = [dtype, Dtype::Float16, Dtype::Int4, Dtype::Complex64];
        let dtype = choices.into_iter().find(|&it| op.result(it).is_ok()).unwrap();
        let dtypes = op.signature().inputs.iter().map(|role| role.dtype(dtype));
        let inputs: Vec<_> = dtypes.map(|dtype| (numbers(rng, dtype, &run, 4), dtype)).collect();
        let dissenter = dissenter(rng, (op.result(dtype).unwrap(), &run), |context, out| {
            let views = inputs.iter().map(|(bytes, it)| View::of_bytes(bytes.get(), *it, &run));
            elementwise(context, op, &[out].into_iter().chain(views).collect::<Vec<_>>())
        });
        assert_eq!(dissenter, None, "{op:?} of {dtype}");
    }
}

#[test]
fn each_reduction_along_rows_and_down_columns() {
    let rng = &mut Rng::with_seed(4);
    for (&reduction, dtype) in Reduction::ALL.iter().zip(WIDTHS[1..6].iter().cycle()) {
        let is_defined = |it: &&Dtype| reduction.request(**it, &[], None).is_ok();
        let dtype = [dtype, &Dtype::Float32, &Dtype::Bit].into_iter().find(is_defined).unwrap();
        for (shape, axis) in [([2, 170], 1), ([19, 40], 0)] {
            let src = placed(1, &shape, &[shape[1] + 1, 1]);
            let request = reduction.request(*dtype, &shape, Some(&[axis])).unwrap();
            let dst = layouts::distinct(rng, &request.shape(&shape, false));
            let input = numbers(rng, *dtype, &src, 1000);
            let dissenter = dissenter(rng, (request.typing.result, &dst), |context, out| {
                reduce(context, &request, out, View::of_bytes(input.get(), *dtype, &src))
            });
            assert_eq!(dissenter, None, "{reduction:?} of {dtype} along {axis}");
        }
    }
}

#[test]
fn the_greatest_of_a_long_row_of_floats() {
    let (rng, src, dst) = (&mut Rng::with_seed(9), placed(0, &[270], &[1]), placed(0, &[], &[]));
    for dtype in [Dtype::Bfloat16, Dtype::Float64] {
        let request = Reduction::max.request(dtype, &[270], None).unwrap();
        let input = numbers(rng, dtype, &src, 1000);
        let run = |context: &Context, out: View| {
            reduce(context, &request, out, View::of_bytes(input.get(), dtype, &src))
        };
        assert_eq!(dissenter(rng, (dtype, &dst), run), None, "{dtype}");
    }
}

#[test]
fn a_scan_and_each_row_kernel_along_rows_and_down_columns() {
    let (rng, src, dtype) =
        (&mut Rng::with_seed(5), placed(1, &[17, 19], &[20, 1]), Dtype::Float32);
    let (input, dst) = (numbers(rng, dtype, &src, 1000), layouts::distinct(rng, &[17, 19]));
    let src = View::of_bytes(input.get(), dtype, &src);
    for axis in 0..2 {
        let request = Scan::cumsum.request(dtype, 2, axis).unwrap();
        assert_eq!(
            dissenter(rng, (dtype, &dst), |context, out| scan(context, &request, out, src)),
            None
        );
        for kernel in RowKernel::ALL {
            let request = kernel.request(dtype, 2, axis, 0.5).unwrap();
            let run =
                |context: &Context, out: View| row_kernel(context, &request, out, src, [None; 2]);
            assert_eq!(dissenter(rng, (dtype, &dst), run), None, "{kernel:?} along {axis}");
        }
    }
}

#[test]
fn each_schedule_of_a_product() {
    let (rng, dtype, [depth, columns]) = (&mut Rng::with_seed(6), Dtype::Float32, [32, 34]);
    for (weights, rows, is_transposed) in [
        (Dtype::Float32, 1, true),
        (Dtype::Float32, 5, false),
        (Dtype::Int4, 1, true),
        (Dtype::Int4, 1, false),
        (Dtype::Int4, 9, true),
    ] {
        let strides = if is_transposed { [1, depth] } else { [columns, 1] };
        let operands = [
            (dtype, placed(0, &[rows, depth], &[depth, 1])),
            (weights, placed(0, &[depth, columns], &strides)),
            (Dtype::Bfloat16, placed(0, &[1, columns], &[columns, 1])),
        ];
        let bytes = operands.each_ref().map(|(dtype, layout)| numbers(rng, *dtype, layout, 1000));
        let [a, b, scales] =
            [0, 1, 2].map(|k| View::of_bytes(bytes[k].get(), operands[k].0, &operands[k].1));
        let scales = (weights != dtype).then_some(scales);
        let run = |context: &Context, out: View| {
            matmul(context, Product::new(out, [a, b], [scales, None]))
        };
        let dst = placed(0, &[rows, columns], &[columns, 1]);
        assert_eq!(dissenter(rng, (dtype, &dst), run), None, "{rows} rows by {weights}");
    }
}

/// The weights end with their last element, so that Miri sees a load that goes further.
#[test]
fn few_rows_by_lines_with_odd_ends() {
    let (rng, dtype, [depth, columns]) = (&mut Rng::with_seed(10), Dtype::Float32, [19, 21]);
    let (left, dst) =
        (placed(0, &[2, depth], &[depth, 1]), placed(0, &[2, columns], &[columns, 1]));
    for strides in [[1, depth], [columns, 1]] {
        let right = placed(0, &[depth, columns], &strides);
        let [a, b] = [&left, &right].map(|layout| numbers(rng, dtype, layout, 1000));
        let b = &b.get()[..dtype.bytes(depth * columns)];
        let factors = [View::of_bytes(a.get(), dtype, &left), View::of_bytes(b, dtype, &right)];
        let run =
            |context: &Context, out: View| matmul(context, Product::new(out, factors, [None; 2]));
        assert_eq!(dissenter(rng, (dtype, &dst), run), None, "{strides:?}");
    }
}

#[test]
fn a_batch_of_small_products() {
    let (rng, dtype) = (&mut Rng::with_seed(7), Dtype::Float32);
    let [dst, left, right] =
        [[9, 3, 5], [9, 3, 2], [9, 2, 5]].map(|shape| LayoutBuf::contiguous(&shape).unwrap());
    let (a, b) = (numbers(rng, dtype, &left, 1000), numbers(rng, Dtype::Int8, &right, 1000));
    let factors =
        [View::of_bytes(a.get(), dtype, &left), View::of_bytes(b.get(), Dtype::Int8, &right)];
    let run = |context: &Context, out: View| matmul(context, Product::new(out, factors, [None; 2]));
    assert_eq!(dissenter(rng, (dtype, &dst), run), None);
}

#[test]
fn every_other_element() {
    let rng = &mut Rng::with_seed(8);
    for dtype in [Dtype::Uint8, Dtype::Bfloat16, Dtype::Float32] {
        check_cast(rng, (dtype, &placed(0, &[40], &[1])), (dtype, &placed(0, &[40], &[2])));
    }
}

#[test]
fn atomics_change_only_their_element() {
    let mut words = [0u16; 2];
    let base = words.as_mut_ptr().cast();
    // SAFETY: both elements are inside the two words.
    unsafe {
        atomic::apply(atomic::Op::Sub, base, 1, I4::from_i64(1), I4::from_i64(0));
        atomic::apply(atomic::Op::Max, base, 1, f16::ONE, f16::ZERO);
    }
    assert_eq!(words, [0x00F0, f16::ONE.to_bits()]);
}
