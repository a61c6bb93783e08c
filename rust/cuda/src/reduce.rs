//! Planning and launching reductions: passes, until one chunk is left.

use crate::Gpu;
use crate::generate::operations::computed_as;
use crate::generate::reduce::{FOLDED, Pass, program};
use crate::generate::{GROUP, axis_words};
use crate::launch::{Call, Stream};
use crate::timeline::Touch;
use nx_array_core::{Dtype, MAX_OPERANDS, Result, View};
use nx_array_cpu::elementwise::Op;
use nx_array_cpu::reduce::{INPUT, OUTPUT, ReducedAxes, Reduction, cast_path};
use nx_array_loops::Dim;

const REDUCE: i64 = -3;
const WARP: i64 = 32;

/// The input or the output of a pass.
#[derive(Clone, Copy)]
struct Side {
    base: u64,
    first: i64,
    touch: Touch,
}

fn count(dims: &[Dim]) -> i64 {
    dims.iter().map(|dim| dim.extent).product()
}

fn power_of_two_from(n: i64) -> i64 {
    (n as u64).next_power_of_two() as i64
}

/// The kept axes, with one side contiguous.
fn packed(kept: &[Dim], side: usize) -> Vec<Dim> {
    let (mut dims, mut step) = (kept.to_vec(), 1);
    for dim in dims.iter_mut().rev() {
        dim.steps[side] = step;
        step *= dim.extent;
    }
    dims
}

impl Gpu {
    /// As the host's `reduce`, on views of this GPU.
    pub fn reduce(
        &'static self,
        reduction: Reduction,
        dst: View,
        src: View,
        is_reduced: &[bool],
    ) -> Result<()> {
        if src.numel() == 0 {
            return self.fill(dst, 0);
        }
        assert!(dst.is_writable());
        let ReducedAxes { kept, reduced, firsts } = ReducedAxes::new(&dst, &src, is_reduced);
        let (from, to) = (src.dtype(), dst.dtype());
        let (join, accumulator) = match reduction {
            Reduction::Sum => (Op::Add, reduction.accumulator(to)),
            Reduction::Min => (Op::Minimum, computed_as(to)),
            Reduction::Max => (Op::Maximum, computed_as(to)),
        };
        let path = cast_path(from, to, accumulator);
        let side = |view: &View, k: usize| Side {
            base: view.base() as u64,
            first: firsts[k],
            touch: Touch::of(view),
        };
        self.passes(join, path, to, [side(&src, INPUT), side(&dst, OUTPUT)], &kept, &reduced)
    }

    fn passes(
        &'static self,
        join: Op,
        path: [Dtype; 3],
        output: Dtype,
        sides: [Side; 2],
        kept: &[Dim],
        reduced: &[Dim],
    ) -> Result<()> {
        let (outputs, elements, accumulator) = (count(kept), count(reduced), path[2]);
        let fineness = |dims: &[Dim]| {
            Some(dims[dims.len() - 1].steps[INPUT]).filter(|&step| step != 0).unwrap_or(i64::MAX)
        };
        let is_along = fineness(reduced) <= fineness(kept);
        let most_lanes =
            if is_along { GROUP } else { GROUP / power_of_two_from(outputs).min(WARP) };
        let lanes = power_of_two_from(elements).min(most_lanes);
        let (chunks, strips) =
            ((elements - 1) / (lanes * FOLDED) + 1, (outputs - 1) / (GROUP / lanes) + 1);
        let launch = |output: Dtype, [src, dst]: [Side; 2], kept: &[Dim]| {
            let pass =
                Pass { join, path, output, kept_rank: kept.len(), reduced_rank: reduced.len() };
            let key = [REDUCE, join as i64, output as i64, kept.len() as i64, reduced.len() as i64];
            let key = key.into_iter().chain(path.map(|dtype| dtype as i64)).collect();
            let function = self.built_ins.get(key, || self.load_generated(&program(pass)?))?;
            let mut words = vec![src.base, 0, dst.base, 0, src.first as u64, dst.first as u64];
            words.extend(axis_words(kept, 2).chain(axis_words(reduced, 1)));
            words.extend([outputs, elements, lanes, outputs, is_along.into()].map(|n| n as u64));
            let touches = [Touch { written: false, ..src.touch }, dst.touch];
            self.enqueue(
                Stream::Ordered,
                Call::generated(function, chunks * strips, words),
                touches,
            )
        };
        if chunks == 1 {
            return launch(output, sides, kept);
        }
        let len = accumulator.bytes(chunks * outputs);
        let block = self.block(len)?;
        let touch = Touch { start: block.address, end: block.address + len as u64, written: true };
        let partials = Side { base: block.address, first: 0, touch };
        launch(accumulator, [sides[INPUT], partials], &packed(kept, OUTPUT))?;
        let across_chunks = Dim { extent: chunks, steps: [outputs; MAX_OPERANDS] };
        self.passes(
            join,
            [accumulator; 3],
            output,
            [partials, sides[OUTPUT]],
            &packed(kept, INPUT),
            &[across_chunks],
        )
    }
}
