//! Planning and launching the passes.
//!
//! Each method of `Gpu` here takes views that are on it, or inputs of rank 0 on the host. They are
//! as for the host's function of its name. Only the last pass writes the output.

use super::division::{Division, Purpose};
use super::frame::{Frame, Pass};
use super::programs;
use super::side::{Side, States};
use crate::definitions::{RowSteps, ScanSteps, Steps};
use crate::gpu::Gpu;
use crate::launch::{BuiltIn, Generated, Submission};
use crate::parameters::Parameters;
use nx_array_core::axes::{Dim, volume};
use nx_array_core::{AnyElement, MAX_OPERANDS, Result, View};
use nx_array_device::{Queue, Variants};
use nx_array_kernel::Program;
use nx_array_kernel::body::Body;
use nx_array_ops::reduced_axes::{INDEX, OUTPUT, ReducedAxes};
use nx_array_ops::row_kernel::NO_SCALE_OR_BIAS;
use nx_array_ops::{Typing, reduction, row_kernel, scan};

/// The passes of one call.
pub(super) struct Passes<'a> {
    gpu: &'static Gpu,
    /// The start of each kernel's key.
    id: [i64; 3],
    reducer: &'a Steps,
}

/// The axes for reading what a pass over `axes` left. With `is_in_place`, the states are written
/// too.
pub(super) fn over_states(axes: &ReducedAxes, segments: i64, is_in_place: bool) -> ReducedAxes {
    let (mut kept, mut firsts, mut step) = (axes.kept.clone(), [0; MAX_OPERANDS], 1);
    for dim in kept.iter_mut().rev() {
        *dim = Dim::new(dim.extent, [step, if is_in_place { step } else { dim.steps[OUTPUT] }]);
        step *= dim.extent;
    }
    firsts[OUTPUT] = if is_in_place { 0 } else { axes.firsts[OUTPUT] };
    let reduced = vec![Dim::new(segments, [step, if is_in_place { step } else { 0 }])];
    ReducedAxes { kept, reduced, firsts, sides: INDEX + 1 }
}

fn sides<'a>(
    input: Side<'a>,
    output: Side<'a>,
    states: Option<&'a States>,
) -> [Option<Side<'a>>; INDEX + 1] {
    [Some(input), Some(output), states.map(Side::States)]
}

impl<'a> Passes<'a> {
    pub(super) fn new(
        gpu: &'static Gpu,
        kind: BuiltIn,
        member: i64,
        typing: &Typing,
        reducer: &'a Steps,
    ) -> Self {
        Passes { gpu, id: [kind as i64, member, typing.computed as i64], reducer }
    }

    fn launch(&self, name: &str, pass: Pass, write: &Write) -> Result<()> {
        self.gpu.launch_pass((&self.gpu.built_ins, self.id, name), &pass, write, false)
    }

    fn reduce_into(
        &self,
        axes: &ReducedAxes,
        division: Division,
        [input, output]: [Side; 2],
        divisor: i64,
    ) -> Result<()> {
        let sides = sides(input, output, None);
        let pass = Pass::new(axes, division, &sides, divisor as u64);
        self.launch("reduce", pass, &|frame, body| programs::reduce(frame, body, self.reducer))
    }

    /// The state of each segment.
    fn segment_states(
        &self,
        axes: &ReducedAxes,
        division: Division,
        input: Side,
    ) -> Result<States> {
        let count = division.segments * volume(&axes.kept);
        let states = States::new(self.gpu, self.reducer.states.fields, count)?;
        self.reduce_into(axes, division, [input, Side::States(&states)], 0)?;
        Ok(states)
    }

    /// Into an array of results, or into one state for each output.
    pub(super) fn reduce(
        &self,
        axes: &ReducedAxes,
        input: Side,
        output: Side,
        divisor: i64,
    ) -> Result<()> {
        let division = Division::of(axes, input, Purpose::Reduction);
        if division.segments == 1 {
            return self.reduce_into(axes, division, [input, output], divisor);
        }
        let states = self.segment_states(axes, division, input)?;
        self.reduce(
            &over_states(axes, division.segments, false),
            Side::States(&states),
            output,
            divisor,
        )
    }

    fn scan(&self, axes: &ReducedAxes, input: Side, output: Side) -> Result<()> {
        let (division, mut carries) = (Division::of(axes, input, Purpose::Scan), None);
        if division.segments > 1 {
            let states = Side::States(carries.insert(self.segment_states(axes, division, input)?));
            self.scan(&over_states(axes, division.segments, true), states, states)?;
        }
        let sides = sides(input, output, carries.as_ref());
        let pass = Pass::new(axes, division, &sides, 0);
        self.launch("scan", pass, &|frame, body| programs::scan(frame, body, &self.reducer.states))
    }
}

/// What writes a pass's kernel.
type Write<'a> = dyn Fn(&Frame, &mut Body) -> Result<()> + 'a;

impl Gpu {
    /// Its code is kept in `variants`, under a key that starts with `id` and `name`.
    pub(super) fn launch_pass(
        &'static self,
        (variants, id, name): (&Variants<Vec<i64>>, [i64; 3], &str),
        pass: &Pass,
        write: &Write,
        may_fault: bool,
    ) -> Result<()> {
        let mut key = Vec::with_capacity(40);
        key.extend(id.into_iter().chain(name.bytes().map(i64::from)));
        pass.push_key(&mut key);
        let generate = || {
            let (mut parameters, mut body) = (Parameters::default(), Body::default());
            write(&Frame::new(pass, &mut parameters, &mut body)?, &mut body)?;
            // A user's map may have casts in it.
            let keeps_nans = !std::ptr::eq(variants, &self.built_ins);
            Ok(Program { keeps_nans, ..parameters.program(name, body)? })
        };
        let kernel = Generated { variants, key, generate: &generate };
        let touch = |k: usize| pass.sides[k]?.touch(pass.is_written(k));
        let (words, touches) =
            (pass.words(), (0..pass.sides.len()).filter_map(touch).collect::<Vec<_>>());
        let submission = if may_fault { Submission::Checked } else { Submission::In(Queue::MAIN) };
        // SAFETY: the axes walk only the elements of the sides.
        unsafe { self.launch_generated(kernel, pass.division.groups, &words, &touches, submission) }
    }

    pub fn reduce(&'static self, request: &reduction::Request, dst: View, src: View) -> Result<()> {
        let reduction::Request { reduction, typing, divisor, .. } = request;
        assert!(dst.is_writable() && dst.dtype() == typing.result && src.numel() > 0);
        let (steps, conversions) =
            (request.code(), Vec::from_iter(typing.conversions(src.dtype())));
        let axes = ReducedAxes::new(request, dst, src);
        Passes::new(self, BuiltIn::Reduction, *reduction as i64, typing, &steps).reduce(
            &axes,
            Side::Array(src, &conversions),
            Side::Array(dst, &[]),
            *divisor,
        )
    }

    pub fn scan(&'static self, request: &scan::Request, dst: View, src: View) -> Result<()> {
        let scan::Request { scan, typing, axis } = request;
        assert!(dst.is_writable() && dst.dtype() == typing.result && src.numel() > 0);
        let (ScanSteps(steps), conversions) =
            (request.code(), Vec::from_iter(typing.conversions(src.dtype())));
        let axes = ReducedAxes::along(*axis, dst, src, [None; 2]);
        Passes::new(self, BuiltIn::Scan, *scan as i64, typing, &steps).scan(
            &axes,
            Side::Array(src, &conversions),
            Side::Array(dst, &[]),
        )
    }

    pub fn row_kernel(
        &'static self,
        request: &row_kernel::Request,
        dst: View,
        src: View,
        affine: [Option<View>; 2],
    ) -> Result<()> {
        let row_kernel::Request { kernel, typing, axis, epsilon } = request;
        assert!(dst.is_writable() && dst.dtype() == typing.result && src.numel() > 0);
        let (steps, conversions): (RowSteps, _) = (request.code(), [typing.computed]);
        let passes = Passes::new(self, BuiltIn::RowKernel, *kernel as i64, typing, &steps.reducer);
        let (axes, input) =
            (&ReducedAxes::along(*axis, dst, src, affine), Side::Array(src, &conversions));
        let (division, mut rows) = (Division::of(axes, input, Purpose::RowKernel), None);
        if division.segments > 1 {
            let states = States::new(self, steps.reducer.states.fields, volume(&axes.kept))?;
            passes.reduce(axes, input, Side::States(rows.insert(states)), 0)?;
        }
        let neutral = NO_SCALE_OR_BIAS.map(|x| AnyElement::of_float(typing.computed, x));
        let [scale, bias] =
            [0, 1].map(|k| Some(Side::Array(affine[k].unwrap_or(neutral[k].view()), &conversions)));
        let sides = [
            Some(input),
            Some(Side::Array(dst, &[])),
            rows.as_ref().map(Side::States),
            scale,
            bias,
        ];
        let pass = Pass::new(axes, division, &sides, epsilon.to_bits());
        passes.launch("normalise", pass, &|frame, body| programs::normalise(frame, body, &steps))
    }
}
