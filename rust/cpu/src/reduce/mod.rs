//! `sum`, `min` and `max` over any axes.
//!
//! The outputs are cut into *strips*, and the reduced elements into *blocks*. One strip of one
//! block is a tile, which a leaf reduces to a vector of accumulators. Those vectors are joined
//! pairwise, always splitting at the largest power of two. The order depends on the input's layout alone,
//! and threads take whole subtrees, so the bits never depend on their number.

mod leaves;
mod worker;

use crate::convert::Conversion;
use crate::elementwise::meaningless;
use leaves::Leaves;
use nx_array_core::layout::resolve_axis;
use nx_array_core::number::computed_as;
use nx_array_core::{
    Device, Dtype, Kind, Layout, LayoutBuf, MAX_OPERANDS, Result, Shape, View, require,
};
use nx_array_loops::{Context, Dim, Level, order_axes};
use worker::{Scratch, Worker};

/// In the order of the OCaml side's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Min,
    Max,
}

pub const REDUCTIONS: [Reduction; 3] = [Reduction::Sum, Reduction::Min, Reduction::Max];

impl Reduction {
    pub fn name(self) -> &'static str {
        ["Ops.sum", "Ops.min", "Ops.max"][self as usize]
    }

    /// The dtype that is accumulated in, on the way to a result of `dtype`.
    pub fn accumulator(self, dtype: Dtype) -> Dtype {
        match self {
            Reduction::Sum if dtype.is_integer() && dtype.bits() == 64 => Dtype::Int64,
            Reduction::Sum if dtype.is_integer() => Dtype::Int32,
            _ => computed_as(dtype),
        }
    }

    /// Which axes of `shape` are reduced, if that is well defined into `dtype`.
    pub fn check(self, dtype: Dtype, shape: &[i64], axes: Option<&[i64]>) -> Result<Vec<bool>> {
        let is_a_count = self == Reduction::Sum && dtype.kind() == Kind::Boolean;
        require!(!is_a_count, "cannot sum into {dtype}: sum into an integer, or take the max");
        Leaves::new(self, self.accumulator(dtype))
            .ok_or_else(|| meaningless(self.name(), dtype))?;
        let mut is_reduced = vec![axes.is_none(); shape.len()];
        for &axis in axes.unwrap_or_default() {
            let slot = &mut is_reduced[resolve_axis(axis, shape.len())?];
            require!(!std::mem::replace(slot, true), "axis {axis} is repeated");
        }
        let reduces_nothing = shape.iter().zip(&is_reduced).any(|(&extent, &is)| is && extent == 0);
        require!(
            self == Reduction::Sum || !reduces_nothing,
            "there is no element along the reduced axes of shape {}",
            Shape(shape)
        );
        Ok(is_reduced)
    }
}

/// The dtypes that an element is cast along. A float saturates at the range of an integer result,
/// not at the accumulator's.
pub fn cast_path(from: Dtype, result: Dtype, accumulator: Dtype) -> [Dtype; 3] {
    let is_truncated = result.is_integer() && matches!(from.kind(), Kind::Float | Kind::Complex);
    [from, if is_truncated { result } else { accumulator }, accumulator]
}

pub fn reduced_shape(shape: &[i64], is_reduced: &[bool], keep_dims: bool) -> Vec<i64> {
    let extent =
        |(&extent, &is): (&i64, &bool)| if is { keep_dims.then_some(1) } else { Some(extent) };
    shape.iter().zip(is_reduced).filter_map(extent).collect()
}

pub const INPUT: usize = 0;
pub const OUTPUT: usize = 1;

/// The axes of a reduction in the input's memory order. A reduced one has no output step.
pub struct ReducedAxes {
    pub kept: Vec<Dim>,
    pub reduced: Vec<Dim>,
    pub firsts: [i64; 2],
}

impl ReducedAxes {
    /// `src` has an element, and `dst` the reduced shape, with or without the reduced axes. Each
    /// list gets at least one axis.
    pub fn new(dst: &View, src: &View, is_reduced: &[bool]) -> ReducedAxes {
        ReducedAxes::of_layouts(&dst.layout(), &src.layout(), is_reduced)
    }

    fn of_layouts(dst: &Layout, src: &Layout, is_reduced: &[bool]) -> ReducedAxes {
        let keep_dims = dst.shape().len() == src.shape().len();
        assert_eq!(dst.shape(), reduced_shape(src.shape(), is_reduced, keep_dims));
        let mut dst_strides = dst.strides().iter();
        let dim = |(axis, &is): (usize, &bool)| {
            let mut steps = [0; MAX_OPERANDS];
            let own = if keep_dims || !is { dst_strides.next() } else { None };
            steps[..2].copy_from_slice(&[src.strides()[axis], *own.filter(|_| !is).unwrap_or(&0)]);
            Dim { extent: src.shape()[axis], steps }
        };
        let mut dims = is_reduced.iter().enumerate().map(dim).collect();
        let mut firsts = [src.offset(), dst.offset()];
        order_axes(&mut dims, &mut firsts);
        let (mut reduced, mut kept): (Vec<Dim>, _) =
            dims.into_iter().partition(|dim| dim.steps[OUTPUT] == 0);
        for dims in [&mut kept, &mut reduced].into_iter().filter(|dims| dims.is_empty()) {
            dims.push(Dim { extent: 1, steps: [0; MAX_OPERANDS] });
        }
        ReducedAxes { kept, reduced, firsts }
    }
}

/// Axes whose innermost is cut into pieces of `piece` elements.
struct Cut {
    dims: Vec<Dim>,
    piece: i64,
}

impl Cut {
    fn inner(&self) -> &Dim {
        &self.dims[self.dims.len() - 1]
    }

    fn pieces_in_a_row(&self) -> i64 {
        (self.inner().extent + self.piece - 1) / self.piece
    }

    fn pieces(&self) -> i64 {
        self.dims.iter().rev().skip(1).map(|dim| dim.extent).product::<i64>()
            * self.pieces_in_a_row()
    }

    /// A piece's length, and how far it is from the first in the input and in the output.
    fn locate(&self, piece: i64) -> (usize, [i64; 2]) {
        let (mut row, start) =
            (piece / self.pieces_in_a_row(), piece % self.pieces_in_a_row() * self.piece);
        let mut moved = [INPUT, OUTPUT].map(|side| start * self.inner().steps[side]);
        for dim in self.dims.iter().rev().skip(1) {
            moved = [INPUT, OUTPUT].map(|side| moved[side] + row % dim.extent * dim.steps[side]);
            row /= dim.extent;
        }
        (self.piece.min(self.inner().extent - start) as usize, moved)
    }
}

struct Plan<'a> {
    level: Level,
    src: View<'a>,
    dst: View<'a>,
    firsts: [i64; 2],
    strips: Cut,
    blocks: Cut,
    /// Whether a tile's rows run along the reduced axis, and not along the kept one.
    is_along: bool,
    leaves: Leaves,
    accumulator: Dtype,
    /// From the input to the accumulator, in order.
    widenings: Vec<Conversion>,
    narrowing: Conversion,
}

fn finest_kept_if_fresh(dst: &View, src: &View, is_reduced: &[bool]) -> Dim {
    let fresh = LayoutBuf::contiguous(dst.shape()).expect("a view's shape");
    let kept = ReducedAxes::of_layouts(&fresh, &src.layout(), is_reduced).kept;
    kept[kept.len() - 1]
}

/// Elements in a tile, and in its rows.
const TILE: i64 = 16384;
const ROW: i64 = 2048;
/// A shorter row does not fill the vector registers.
const SHORTEST_ROW: i64 = 32;

impl<'a> Plan<'a> {
    fn new(
        level: Level,
        reduction: Reduction,
        dst: View<'a>,
        src: View<'a>,
        is_reduced: &[bool],
    ) -> Self {
        let ReducedAxes { kept, reduced, firsts } = ReducedAxes::new(&dst, &src, is_reduced);
        let (own_k, r) = (kept[kept.len() - 1], reduced[reduced.len() - 1]);
        // `is_along` and `block` fix the order of the sums. Which kept axes merge depends on the
        // output's strides, so those two are chosen as they would be for a fresh output.
        let k =
            if dst.is_contiguous() { own_k } else { finest_kept_if_fresh(&dst, &src, is_reduced) };
        let fineness = |dim: Dim| if dim.steps[INPUT] == 0 { i64::MAX } else { dim.steps[INPUT] };
        let reduced_is_finer = fineness(r) <= fineness(k);
        let is_along = match (r.extent >= SHORTEST_ROW, k.extent >= SHORTEST_ROW) {
            (true, true) => reduced_is_finer,
            _ => r.extent > k.extent,
        };
        let (strip, block) = match is_along {
            // A long row is best read to its end before the next is begun.
            true if reduced_is_finer && r.extent > ROW => ((TILE / r.extent).max(1), TILE),
            true => (TILE / r.extent.min(ROW), ROW),
            false => {
                let block = (TILE / k.extent.min(ROW) / 8).min(16) * 8;
                (ROW.min(TILE / block), block)
            }
        };
        let (from, to) = (src.dtype(), dst.dtype());
        let accumulator = reduction.accumulator(to);
        let mut path = cast_path(from, to, accumulator).to_vec();
        path.dedup();
        Plan {
            level,
            src,
            dst,
            firsts,
            strips: Cut { dims: kept, piece: strip.min(own_k.extent) },
            blocks: Cut { dims: reduced, piece: block.min(r.extent) },
            is_along,
            leaves: Leaves::new(reduction, accumulator).expect("it has been checked"),
            accumulator,
            widenings: path.windows(2).map(|pair| Conversion::new(pair[0], pair[1])).collect(),
            narrowing: Conversion::new(accumulator, to),
        }
    }
}

/// Reduces `src` into `dst`, after [`Reduction::check`].
pub fn reduce(
    context: &Context,
    reduction: Reduction,
    dst: View,
    src: View,
    is_reduced: &[bool],
) -> Result<()> {
    if src.numel() == 0 {
        return crate::fill(context, dst, 0);
    }
    assert!(dst.is_writable() && dst.device() == Device::Host && src.device() == Device::Host);
    let plan = Plan::new(context.level, reduction, dst, src, is_reduced);
    let (strips, blocks) = (plan.strips.pieces(), plan.blocks.pieces());
    let tasks = context.tasks_for(src.numel() as usize * src.dtype().width().max(2)) as i64;
    if strips >= tasks {
        return context.run_tasks(tasks as usize, &|task| {
            let worker = Worker::new(&plan, blocks)?;
            let edge = |task: usize| (i128::from(strips) * task as i128 / i128::from(tasks)) as i64;
            for strip in edge(task)..edge(task + 1) {
                worker.store(strip, worker.reduce_blocks(strip, 0..blocks));
            }
            Ok(())
        });
    }
    let share = (blocks as u64).div_ceil(tasks as u64).next_power_of_two() as i64;
    let subtrees = (blocks + share - 1) / share;
    let (partials, worker) =
        (Scratch::vectors(&plan, (strips * subtrees) as usize)?, Worker::new(&plan, subtrees)?);
    context.run_tasks((strips * subtrees) as usize, &|task| {
        let (strip, first) = (task as i64 / subtrees, task as i64 % subtrees * share);
        let worker = Worker::new(&plan, share)?;
        let totals = worker.reduce_blocks(strip, first..blocks.min(first + share));
        // SAFETY: both are vectors, and only this task has that one.
        unsafe { partials.vector(task).copy_from(totals, partials.vector_bytes()) };
        Ok(())
    })?;
    for strip in 0..strips {
        let totals = worker.join_tree(strip, 0..subtrees, 0, &|totals, subtree| {
            let partial = partials.vector((strip * subtrees + subtree) as usize);
            // SAFETY: both are vectors, and the tasks have ended.
            unsafe { totals.copy_from(partial, partials.vector_bytes()) };
        });
        worker.store(strip, totals);
    }
    Ok(())
}
