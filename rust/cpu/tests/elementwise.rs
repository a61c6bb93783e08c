//! Each instruction set gives the portable path's bits. test/oracles/ops.py checks the values.

mod common;
mod levels;

use common::layouts::{self, placed};
use fastrand::Rng;
use levels::{dissenter, numbers};
use nx_array_core::dtype::DTYPES;
use nx_array_core::{Dtype, LayoutBuf, View};
use nx_array_cpu::elementwise::{OPS, Op, elementwise};

fn defined() -> impl Iterator<Item = (Op, Dtype)> {
    let pairs = OPS.iter().flat_map(|&op| DTYPES.iter().map(move |&dtype| (op, dtype)));
    pairs.filter(|&(op, dtype)| op.result(dtype).is_ok())
}

/// Uses as many of `inputs` as `op` takes.
fn check(rng: &mut Rng, (op, dtype): (Op, Dtype), out: &LayoutBuf, inputs: &[LayoutBuf; 3]) {
    let dtypes = match op {
        Op::Neg | Op::Abs | Op::Sqrt | Op::Round => &[dtype][..],
        Op::Where => &[Dtype::Bool, dtype, dtype],
        _ => &[dtype, dtype],
    };
    let inputs: Vec<_> = (dtypes.iter().zip(inputs))
        .map(|(&dtype, layout)| (numbers(rng, dtype, layout, 2), dtype, layout))
        .collect();
    let dissenter = dissenter(rng, (op.result(dtype).unwrap(), out), |context, out| {
        let views =
            inputs.iter().map(|(bytes, dtype, layout)| View::of_bytes(bytes.get(), *dtype, layout));
        elementwise(context, op, &[out].into_iter().chain(views).collect::<Vec<_>>())
    });
    assert_eq!(dissenter, None, "{op:?} of {dtype} into {}", &**out);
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
        let is_split = pair.0 == Op::Mul;
        let shapes = [0; 6].map(|_| layouts::shape(rng, 3, 19));
        for shape in shapes.into_iter().chain(is_split.then(|| vec![431, 419])) {
            let (out, inputs) =
                (layouts::distinct(rng, &shape), [0; 3].map(|_| layouts::any(rng, &shape)));
            check(rng, pair, &out, &inputs);
        }
    }
}
