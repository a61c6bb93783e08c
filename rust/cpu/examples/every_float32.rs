//! Tries every `f32` in each maths function of one argument, against the C library's `f64`. It
//! prints the worst errors, and fails if one is past its bound or if two instruction sets disagree.
//!
//! Usage: every_float32 [NAME]..., to try only those functions.

use nx_array_core::{Dtype, LayoutBuf, View};
use nx_array_loops::{Context, Level, Serial};
use nx_array_ops::Op;
use std::process::ExitCode;
use std::sync::Mutex;

const BLOCK: usize = 1 << 12;
const BLOCKS: usize = 1 << (32 - 12);
/// The portable path is slow, so it gets one block in so many.
const PORTABLE_STEP: usize = 61;

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// A function, its reference, and its bound in ulp.
type Case = (Op, fn(f64) -> f64, f64);

const CASES: [Case; 21] = [
    (Op::exp, f64::exp, 2.0),
    (Op::exp2, f64::exp2, 2.0),
    (Op::expm1, f64::exp_m1, 2.0),
    (Op::log, f64::ln, 2.0),
    (Op::log2, f64::log2, 2.0),
    (Op::log10, f64::log10, 2.0),
    (Op::log1p, f64::ln_1p, 2.0),
    (Op::sin, f64::sin, 2.0),
    (Op::cos, f64::cos, 2.0),
    (Op::tan, f64::tan, 2.0),
    (Op::asin, f64::asin, 2.0),
    (Op::acos, f64::acos, 2.0),
    (Op::atan, f64::atan, 2.0),
    (Op::sinh, f64::sinh, 2.0),
    (Op::cosh, f64::cosh, 2.0),
    (Op::tanh, f64::tanh, 2.0),
    (Op::erf, |x| erf(x), 2.0),
    (Op::rsqrt, |x| 1.0 / x.sqrt(), 2.0),
    (Op::sigmoid, sigmoid, 3.0),
    (Op::silu, |x| x.clamp(-1e4, f64::INFINITY) * sigmoid(x), 4.0),
    (Op::gelu, |x| x.clamp(-1e4, f64::INFINITY) * erfc(-x / 2f64.sqrt()) / 2.0, 4.0),
];

fn results(level: Level, op: Op, arguments: &[f32]) -> Vec<f32> {
    let (layout, mut results) = (LayoutBuf::contiguous(&[BLOCK as i64]).unwrap(), vec![0.0; BLOCK]);
    let dst = View::of_bytes_mut(bytemuck::cast_slice_mut(&mut results), Dtype::Float32, &layout);
    let src = View::of_bytes(bytemuck::cast_slice(arguments), Dtype::Float32, &layout);
    nx_array_cpu::elementwise(&Context { level, workers: &Serial }, op, &[dst, src]).unwrap();
    results
}

/// In ulp of `scale`. An infinity stands for the first number that overflows.
fn error(result: f32, exact: f64, scale: f64) -> f64 {
    if result.is_nan() || exact.is_nan() {
        return if result.is_nan() == exact.is_nan() { 0.0 } else { f64::INFINITY };
    }
    let overflow = 2f64.powi(f32::MAX_EXP);
    let scale = scale.abs().clamp(f32::MIN_POSITIVE.into(), f32::MAX.into());
    let ulp = f64::from_bits(scale.to_bits() >> 52 << 52) * f64::from(f32::EPSILON);
    (f64::from(result).clamp(-overflow, overflow) - exact.clamp(-overflow, overflow)).abs() / ulp
}

/// The worst error in the block, and its argument.
fn worst_in((op, reference, _): Case, block: usize) -> (f64, f32) {
    let arguments: Vec<f32> =
        (0..BLOCK).map(|i| f32::from_bits((block * BLOCK + i) as u32)).collect();
    let best = results(Level::best(), op, &arguments);
    for level in Level::available() {
        if level != Level::best() && (level.is_vector() || block.is_multiple_of(PORTABLE_STEP)) {
            let agree =
                |(a, b): (&f32, f32)| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
            let agrees = best.iter().zip(results(level, op, &arguments)).all(agree);
            assert!(agrees, "{op:?} differs on {} near {}", level.name(), arguments[0]);
        }
    }
    let judge = |(&x, result): (&f32, f32)| {
        let exact = reference(x.into());
        (error(result, exact, if op == Op::gelu { x.into() } else { exact }), x)
    };
    arguments.iter().zip(best).map(judge).fold((0.0, 0.0), worse)
}

fn worse(a: (f64, f32), b: (f64, f32)) -> (f64, f32) {
    if b.0 > a.0 { b } else { a }
}

fn main() -> ExitCode {
    let names: Vec<String> = std::env::args().skip(1).collect();
    let is_wanted = |case: &Case| names.is_empty() || names.iter().any(|it| it == case.0.name());
    assert!(names.is_empty() || CASES.into_iter().filter(is_wanted).count() == names.len());
    Level::missing().iter().for_each(|name| println!("skipped: this processor has no {name}"));
    let (workers, mut status) = (nx_array_cpu::context().workers, ExitCode::SUCCESS);
    for case @ (op, _, bound) in CASES.into_iter().filter(is_wanted) {
        let (worst, tasks) = (Mutex::new((0.0, 0.0)), 8 * workers.threads());
        workers.run(tasks, &|task| {
            let blocks = (task..BLOCKS).step_by(tasks);
            let own = blocks.map(|block| worst_in(case, block)).fold((0.0, 0.0), worse);
            let mut worst = worst.lock().unwrap();
            *worst = worse(*worst, own);
        });
        let (error, argument) = worst.into_inner().unwrap();
        println!("{}: {error:.2} ulp, at {argument:e} (bound {bound})", op.name());
        if error > bound {
            status = ExitCode::FAILURE;
        }
    }
    status
}
