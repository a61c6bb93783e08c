//! Each instruction set gives the portable path's bits. test/oracles/ops.py checks the values.

mod common;
mod levels;

use common::Bytes;
use common::layouts::{self, placed};
use fastrand::Rng;
use levels::{dissenter, numbers, same_numbers};
use nx_array_core::dtype::DTYPES;
use nx_array_core::{Dtype, LayoutBuf, View};
use nx_array_cpu::elementwise;
use nx_array_loops::Context;
use nx_array_ops::Op;

fn defined() -> impl Iterator<Item = (Op, Dtype)> {
    let pairs = Op::ALL.iter().flat_map(|&op| DTYPES.iter().map(move |&dtype| (op, dtype)));
    pairs.filter(|&(op, dtype)| op.result(dtype).is_ok())
}

/// Random inputs, in as many of the layouts as `op` takes.
fn inputs(
    rng: &mut Rng,
    (op, dtype): (Op, Dtype),
    layouts: &[LayoutBuf; 3],
) -> Vec<(Bytes, Dtype)> {
    let dtypes = op.signature().inputs.iter().map(|role| role.dtype(dtype));
    let input = |(dtype, layout): (Dtype, &LayoutBuf)| (numbers(rng, dtype, layout, 2), dtype);
    dtypes.zip(layouts).map(input).collect()
}

fn operands<'a>(
    out: View<'a>,
    inputs: &'a [(Bytes, Dtype)],
    layouts: &'a [LayoutBuf; 3],
) -> Vec<View<'a>> {
    let views = (inputs.iter().zip(layouts))
        .map(|((bytes, dtype), layout)| View::of_bytes(bytes.get(), *dtype, layout));
    [out].into_iter().chain(views).collect()
}

fn check(rng: &mut Rng, (op, dtype): (Op, Dtype), out: &LayoutBuf, layouts: &[LayoutBuf; 3]) {
    let inputs = inputs(rng, (op, dtype), layouts);
    let dissenter = dissenter(rng, (op.result(dtype).unwrap(), out), |context, out| {
        elementwise(context, op, &operands(out, &inputs, layouts))
    });
    assert_eq!(dissenter, None, "{op:?} of {dtype} into {}", &**out);
}

/// The compiler vectorises the portable path too, but not a run of one element.
#[test]
fn a_run_agrees_with_its_elements_one_by_one() {
    const LEN: i64 = 300;
    let (rng, context) = (&mut Rng::with_seed(4), nx_array_cpu::context());
    let run_of = |start, len| [0; 3].map(|_| placed(start, &[len], &[1]));
    for (op, dtype) in defined() {
        let (result, whole) = (op.result(dtype).unwrap(), run_of(0, LEN));
        let inputs = inputs(rng, (op, dtype), &whole);
        let store = |bytes: &mut Bytes, run: &[LayoutBuf; 3]| {
            let out = View::of_bytes_mut(bytes.get_mut(), result, &run[0]);
            elementwise(&context, op, &operands(out, &inputs, run)).unwrap();
        };
        let mut at_once = Bytes::random(rng, result, &whole[0]);
        let mut one_by_one = at_once.clone();
        store(&mut at_once, &whole);
        (0..LEN).for_each(|i| store(&mut one_by_one, &run_of(i, 1)));
        assert!(same_numbers(result, &at_once, &one_by_one), "{op:?} of {dtype}");
    }
}

#[test]
fn every_short_length_and_alignment() {
    let rng = &mut Rng::with_seed(1);
    for (op, dtype) in defined() {
        let per_vector = 32 / dtype.width() as i64;
        for len in 0..=2 * per_vector + 3 {
            for start in 0..per_vector {
                let inputs = [0; 3].map(|_| placed(rng.i64(0..per_vector), &[len], &[1]));
                check(rng, (op, dtype), &placed(start, &[len], &[1]), &inputs);
            }
        }
    }
}

#[test]
fn lengths_around_unrolled_loops_and_blocks() {
    let rng = &mut Rng::with_seed(2);
    for pair in defined() {
        for len in [64, 128, 256, 512, 1024, 2048].into_iter().flat_map(|n| [n - 1, n, n + 1]) {
            let [out, inputs @ ..] = [0; 4].map(|_| placed(rng.i64(0..32), &[len], &[1]));
            check(rng, pair, &out, &inputs);
        }
    }
}

#[test]
fn any_layouts() {
    let rng = &mut Rng::with_seed(3);
    for pair in defined() {
        let is_split = pair.0 == Op::mul;
        let shapes = [0; 6].map(|_| layouts::shape(rng, 3, 19));
        for shape in shapes.into_iter().chain(is_split.then(|| vec![431, 419])) {
            let (out, inputs) =
                (layouts::distinct(rng, &shape), [0; 3].map(|_| layouts::any(rng, &shape)));
            check(rng, pair, &out, &inputs);
        }
    }
}

/// A loop repeats a scalar or a column by itself, and takes rows with gaps where they are.
#[test]
fn repeated_inputs_agree_with_their_copies() {
    let rng = &mut Rng::with_seed(5);
    let light = defined().filter(|(op, _)| !op.signature().is_maths);
    for (op, dtype) in light {
        for shape @ [_, rows, len] in [[1, 3, 45], [1, 70, 171], [2, 95, 83], [23, 3, 131]] {
            let dense = [rows * len, len, 1];
            let steps = [[0; 3], [rows, 1, 0], [(rows + 1) * (len + 9), len + 9, 1], [len, 0, 1]];
            let given = [0; 3].map(|_| match rng.usize(..6) {
                5 => placed(1, &[], &[]),
                k => placed(1, &shape, steps.get(k).unwrap_or(&dense)),
            });
            let (inputs, whole) =
                (inputs(rng, (op, dtype), &given), [0; 3].map(|_| placed(0, &shape, &dense)));
            let mut copies = Vec::new();
            for ((bytes, dtype), layout) in inputs.iter().zip(&given) {
                let mut copy = Bytes::random(rng, *dtype, &whole[0]);
                let dst = View::of_bytes_mut(copy.get_mut(), *dtype, &whole[0]);
                let src = View::of_bytes(bytes.get(), *dtype, layout);
                nx_array_cpu::context().copy(dst, src).unwrap();
                copies.push((copy, *dtype));
            }
            let result = op.result(dtype).unwrap();
            let before = Bytes::random(rng, result, &whole[0]);
            let run = |context: &Context, inputs: &[(Bytes, Dtype)], layouts: &[LayoutBuf; 3]| {
                let mut bytes = before.clone();
                let out = View::of_bytes_mut(bytes.get_mut(), result, &whole[0]);
                elementwise(context, op, &operands(out, inputs, layouts)).unwrap();
                bytes
            };
            let expected = run(&nx_array_cpu::context(), &copies, &whole);
            for context in common::contexts().iter().step_by(2) {
                let is_same = same_numbers(result, &run(context, &inputs, &given), &expected);
                assert!(is_same, "{op:?} of {dtype}, {shape:?}, on {}", context.level.name());
            }
        }
    }
}
