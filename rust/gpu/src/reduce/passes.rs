//! Planning and launching the passes.

use super::program::{FOLDED, Pass, program};
use crate::block::Block;
use crate::definitions::Steps;
use crate::gpu::Gpu;
use crate::launch::{BuiltIn, in_groups};
use crate::parameters::{GROUP, axis_words};
use nx_array_core::axes::{Dim, volume};
use nx_array_core::{Dtype, Result, View};
use nx_array_device::{ALIGNMENT, Command, Queue};
use nx_array_memory::ledger::Touch;
use nx_array_ops::reduced_axes::{INDEX, INPUT, OUTPUT, ReducedAxes, coarseness};
use nx_array_ops::reduction::Request;

/// Threads whose loads go to memory together.
const WARP: i64 = 32;

/// What a pass reads, or writes.
struct Side {
    /// One for an array, and one for each field of states.
    addresses: Vec<u64>,
    first: i64,
    touch: Touch,
    /// `None` for states. For an array, its dtype, followed for an input by those that it is
    /// converted to.
    dtypes: Option<Vec<Dtype>>,
    _block: Option<Block>,
}

impl Side {
    fn of(view: &View, first: i64, conversions: Vec<Dtype>) -> Side {
        let dtypes = Some([vec![view.dtype()], conversions].concat());
        let (addresses, touch) = (vec![view.base() as u64], Touch::of(view));
        Side { addresses, first, touch, dtypes, _block: None }
    }
}

/// How a pass shares its work out.
struct Division {
    /// The threads that work on one output.
    squad: i64,
    segments: i64,
    groups: i64,
    /// Whether neighbouring threads are in one squad, as suits an input whose finest axis is a
    /// reduced one.
    is_along: bool,
}

impl Division {
    fn of(kept: &[Dim], reduced: &[Dim]) -> Division {
        let (outputs, elements) = (volume(kept), volume(reduced));
        let power_of_two_from = |n: i64| (n as u64).next_power_of_two() as i64;
        let is_along = coarseness(&reduced[reduced.len() - 1]) <= coarseness(&kept[kept.len() - 1]);
        let largest = if is_along { GROUP } else { GROUP / power_of_two_from(outputs).min(WARP) };
        let squad = power_of_two_from(elements).min(largest);
        let segments = (elements - 1) / (squad * FOLDED) + 1;
        Division {
            squad,
            segments,
            groups: segments * ((outputs - 1) / (GROUP / squad) + 1),
            is_along,
        }
    }
}

/// The kept axes, with one side contiguous.
fn made_contiguous(kept: &[Dim], side: usize) -> Vec<Dim> {
    let (mut dims, mut step) = (kept.to_vec(), 1);
    for dim in dims.iter_mut().rev() {
        dim.steps[side] = step;
        step *= dim.extent;
    }
    dims
}

struct Passes<'a> {
    gpu: &'static Gpu,
    request: &'a Request,
    steps: Steps,
    first_index: i64,
}

impl Gpu {
    /// As the host's `reduce`, on views of this GPU.
    pub fn reduce(&'static self, request: &Request, dst: View, src: View) -> Result<()> {
        assert!(dst.is_writable() && dst.dtype() == request.typing.result && src.numel() > 0);
        let ReducedAxes { mut kept, reduced, firsts } =
            ReducedAxes::new(request, &dst.layout(), &src.layout());
        let passes =
            Passes { gpu: self, request, steps: request.code(), first_index: firsts[INDEX] };
        let with_index = |dim: &Dim| Dim::new(dim.extent, [dim.steps[INPUT], dim.steps[INDEX]]);
        let mut reduced: Vec<Dim> = reduced.iter().map(with_index).collect();
        let mut input = Side::of(&src, firsts[INPUT], request.conversions(src.dtype()));
        loop {
            let (division, outputs) = (Division::of(&kept, &reduced), volume(&kept));
            if division.segments == 1 {
                let output = Side::of(&dst, firsts[OUTPUT], Vec::new());
                return passes.launch(&division, [&input, &output], &kept, &reduced);
            }
            let states = passes.states(division.segments * outputs)?;
            passes.launch(
                &division,
                [&input, &states],
                &made_contiguous(&kept, OUTPUT),
                &reduced,
            )?;
            (input, kept) = (states, made_contiguous(&kept, INPUT));
            reduced = vec![Dim::new(division.segments, [outputs])];
        }
    }
}

impl Passes<'_> {
    /// Room for so many states.
    fn states(&self, count: i64) -> Result<Side> {
        let sizes = self.steps.fields.iter().map(|it| it.bytes(count).next_multiple_of(ALIGNMENT));
        let block = self.gpu.block(sizes.clone().sum())?;
        let (start, mut end, mut addresses) = (block.address, block.address, Vec::new());
        for size in sizes {
            addresses.push(end);
            end += size as u64;
        }
        let touch = Touch { start, end, written: true };
        Ok(Side { addresses, first: 0, touch, dtypes: None, _block: Some(block) })
    }

    fn launch(
        &self,
        division: &Division,
        [src, dst]: [&Side; 2],
        kept: &[Dim],
        reduced: &[Dim],
    ) -> Result<()> {
        let (input, output) = (src.dtypes.as_deref(), dst.dtypes.as_ref().map(|dtypes| dtypes[0]));
        let (kept_rank, reduced_rank) = (kept.len(), reduced.len());
        let Request { reduction, typing, .. } = self.request;
        let mut key = vec![BuiltIn::Reduction as i64, *reduction as i64, typing.computed as i64];
        key.extend([kept_rank as i64, reduced_rank as i64, output.map_or(-1, |it| it as i64)]);
        key.extend(input.unwrap_or_default().iter().map(|&dtype| dtype as i64));
        let pass = Pass { steps: &self.steps, input, output, kept_rank, reduced_rank };
        let code = self.gpu.built_ins.get(key, || self.gpu.compile(&program(pass)?))?;

        let mut words = Vec::with_capacity(32);
        words.extend(src.addresses.iter().chain(&dst.addresses).flat_map(|&address| [address, 0]));
        words.extend([src.first, dst.first, self.first_index].map(|n| n as u64));
        words.extend(axis_words(kept, 2).chain(axis_words(reduced, 2)));
        let counts = [volume(kept), volume(reduced), division.squad, division.is_along.into()];
        words.extend(counts.map(|n| n as u64));
        let launch = Command::Launch(in_groups(&code, division.groups, &words));
        let touches = [Touch { written: false, ..src.touch }, dst.touch];
        // SAFETY: the axes walk only the elements of the two sides.
        unsafe { self.gpu.submit(Queue::MAIN, launch, &touches) }
    }
}
