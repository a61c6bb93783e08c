//! Row kernels.

use super::at_level::each;
use super::map_loops::{MapLoops, Mapper};
use super::patch::Operand;
use super::plan::{Plan, Tile, Traffic, Use};
use super::reducer_loops::{OnHost, ReducerLoops};
use super::scratch::{Scratch, Vectors};
use super::state::{State, Vector};
use super::summariser::{Summariser, Whereabouts};
use super::tiles::{Reader, Source, Stage, buffers};
use super::whole::Whole;
use super::worker::{Job, Worker};
use crate::format::{Bfloat16, Format};
use nx_array_core::{AnyElement, Result, View};
use nx_array_loops::cut::Piece;
use nx_array_loops::{Context, Level};
use nx_array_ops::family::Instance;
use nx_array_ops::native::Native;
use nx_array_ops::number::Float;
use nx_array_ops::reduced_axes::{BIAS, INPUT, OUTPUT, ReducedAxes, SCALE};
use nx_array_ops::row_kernel::{NO_SCALE_OR_BIAS, Normaliser, Request};
use std::marker::PhantomData;
use std::ops::Range;

struct KernelLoops {
    reducer: ReducerLoops,
    /// Writes so many factors, from the rows' states and the batches', a row's length and epsilon.
    factors: unsafe fn(Level, [Vector; 3], (i64, f64), usize),
    map: MapLoops,
    takes_terms: bool,
    is_affine: bool,
}

struct Loops<K, T>(PhantomData<(K, T)>);

impl<K: Normaliser<T, Factors: State>, T: Native> Mapper<T> for Loops<K, T> {
    type Factors = K::Factors;

    #[inline(always)]
    fn result(value: T, factors: K::Factors, scale: T, bias: T) -> T {
        K::result(value, factors, scale, bias)
    }
}

impl<K, T: Native + Float> Instance<K, T> for KernelLoops
where
    K: Normaliser<T, Factors: State, Reducer: OnHost<T>>,
    Bfloat16: Format<T>,
{
    fn make() -> KernelLoops {
        let reducer = <ReducerLoops as Instance<K::Reducer, T>>::make();
        // The factors are kept in a vector that was made for states.
        assert!(K::Factors::WIDTHS.len() <= reducer.room.0);
        KernelLoops {
            reducer,
            factors: |level, [factors, rows, own], (len, epsilon), count| {
                each(
                    level,
                    count,
                    #[inline(always)]
                    // SAFETY: the caller's vectors have that many states, the last two written.
                    move |i| unsafe {
                        let (row, own) = (State::read(rows, i), State::read(own, i));
                        K::factors(row, own, len, T::of(epsilon)).write(factors, i);
                    },
                );
            },
            map: MapLoops::of::<Loops<K, T>, T>(),
            takes_terms: K::TAKES_TERMS,
            is_affine: K::IS_AFFINE,
        }
    }
}

/// One task's means of mapping tiles.
struct Task<'a> {
    plan: &'a Plan,
    loops: &'a KernelLoops,
    /// A row's length, and epsilon.
    given: (i64, f64),
    worker: Worker<'a>,
    input: Reader<'a>,
    output: Stage<'a>,
    affine: Option<[Reader<'a>; 2]>,
    /// The factors, and the states of the tile's own batches.
    vectors: Vectors,
    _buffers: Scratch,
}

impl Task<'_> {
    /// Writes the results in these blocks. With no `totals`, the one block is the whole of each
    /// row.
    fn map(&self, strip: &Piece, blocks: Range<i64>, totals: Option<Vector>) {
        let (Task { plan, loops, worker, .. }, first) = (self, blocks.start);
        let (factors, own) = (self.vectors.get(0), self.vectors.get(1));
        for block in blocks {
            let tile = Tile { strip: *strip, block: plan.blocks.piece(block) };
            let mut values = self.input.rows(&tile);
            // SAFETY: the rows are the tile's, and each vector is written before it is read.
            unsafe {
                if let (Some(totals), false) = (totals, loops.takes_terms) {
                    if block == first {
                        (loops.factors)(
                            plan.level,
                            [factors, totals, totals],
                            self.given,
                            strip.len,
                        );
                    }
                } else {
                    let terms =
                        worker.summarise((&self.input, &tile, values), own, self.output.run(&tile));
                    let states = [factors, totals.unwrap_or(own), own];
                    (loops.factors)(plan.level, states, self.given, strip.len);
                    values = if loops.takes_terms { terms } else { values };
                }
                let load = |k: usize| self.affine.as_ref().map_or(values, |it| it[k].rows(&tile));
                let (scales, biases) = (load(0), load(1));
                self.output.store(&tile, |results| {
                    loops.map.run(
                        plan.level,
                        plan.is_along,
                        [results, values, scales, biases],
                        factors,
                    );
                });
            }
        }
    }
}

/// Whether the input and the output are finest along different kept axes. A tile is then scattered
/// in one of them, and the loop engine's transposition is much faster.
fn needs_transposing(axis: usize, dst: View, src: View) -> bool {
    let finest_kept = |view: View| {
        let kept = (0..view.shape().len()).filter(|&k| k != axis && view.strides()[k] != 0);
        kept.filter(|&k| view.shape()[k] > 1).min_by_key(|&k| view.strides()[k].abs())
    };
    let is_finer = |k: usize| src.strides()[k].abs() < src.strides()[axis].abs();
    finest_kept(src).is_some_and(|own| is_finer(own) && finest_kept(dst) != Some(own))
}

/// `given` is as in a [`Task`].
fn at_once(
    (level, given): (Level, (i64, f64)),
    loops: &KernelLoops,
    whole: &Whole,
    [output, input, scale, bias]: [&Operand; 4],
) -> Result<()> {
    let size = (whole.outputs(), whole.bytes());
    let summariser = Summariser::new((level, whole.is_along), &loops.reducer, size, 2)?;
    let (factors, own) = (summariser.spare(0), summariser.spare(1));
    let load = |operand| loops.is_affine.then(|| whole.load(operand, false)).transpose();
    let ((rows, _room), affine) = (whole.load(input, false)?, [load(scale)?, load(bias)?]);
    // SAFETY: all the rows are the whole's, and each vector is written before it is read.
    unsafe {
        let terms = summariser.summarise(rows, Whereabouts::ONLY_TILE, own);
        (loops.factors)(level, [factors, own, own], given, whole.outputs());
        let values = if loops.takes_terms { terms } else { rows };
        let [scales, biases] = affine.each_ref().map(|it| it.as_ref().map_or(values, |it| it.0));
        whole.store(output, |results| {
            loops.map.run(level, whole.is_along, [results, values, scales, biases], factors);
        })
    }
}

/// `src` is not empty, and `dst` has its shape. `affine` is the scale and the bias.
pub fn row_kernel(
    context: &Context,
    request: &Request,
    dst: View,
    src: View,
    affine: [Option<View>; 2],
) -> Result<()> {
    let (typing, loops): (_, &KernelLoops) = (&request.typing, &request.code());
    assert!([dst, src].iter().chain(affine.iter().flatten()).all(|it| it.dtype() == typing.stored));
    let neutral = NO_SCALE_OR_BIAS.map(|x| AnyElement::of_float(typing.computed, x));
    let [scale, bias] = [(0, SCALE), (1, BIAS)]
        .map(|(k, side)| Operand::input(affine[k].unwrap_or(neutral[k].view()), side, typing));
    let (input, output) =
        (Operand::input(src, INPUT, typing), Operand::output(dst, OUTPUT, typing.computed));
    let (traffic, given) = (Traffic::of(typing, src), (src.shape()[request.axis], request.epsilon));
    if let Some(whole) = Use::Normalised.whole(context, (&src, &traffic), |it| it == request.axis) {
        return at_once((context.level, given), loops, &whole, [&output, &input, &scale, &bias]);
    }
    let is_apart = affine.iter().flatten().all(|it| it.first_bit() != dst.first_bit());
    if is_apart && needs_transposing(request.axis, dst, src) {
        context.copy(dst, src)?;
        return row_kernel(context, request, dst, dst, affine);
    }
    let axes = ReducedAxes::along(request.axis, dst, src, affine);
    let plan = &Plan::new(context, &axes, Use::Normalised, traffic);
    let (job, open) = (Job { plan, reducer: &loops.reducer }, |it| Reader::new(plan, it));
    let task = || -> Result<Task> {
        let scratch = buffers(plan, 2)?;
        Ok(Task {
            plan,
            loops,
            given,
            worker: job.worker()?,
            input: open(&input)?,
            output: Stage::new(plan, &output, &scratch, 0),
            affine: if loops.is_affine { Some([open(&scale)?, open(&bias)?]) } else { None },
            vectors: job.vectors(2)?,
            _buffers: scratch,
        })
    };
    if plan.shares_blocks() {
        let totals = job.totals_in_parallel(context, || open(&input))?;
        return plan.each_part(context, &|_, strip, blocks| {
            task()?.map(&plan.strips.piece(strip), blocks, Some(totals.get(strip as usize)));
            Ok(())
        });
    }
    let blocks = plan.blocks.pieces();
    plan.each_share(context, &|strips| {
        let task = task()?;
        for strip in strips.map(|strip| plan.strips.piece(strip)) {
            task.map(
                &strip,
                0..blocks,
                (blocks > 1).then(|| task.worker.reduce(&task.input, &strip, 0..blocks)),
            );
        }
        Ok(())
    })
}
