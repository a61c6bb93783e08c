//! One stage of a user's map, as a compiled loop over rows of the stage's own dtypes.
//!
//! The schedules make rows of every layout, and the built-in conversions make every dtype the
//! stage's own, so one compilation serves them all.

use crate::compiler::Compiled;
use crate::host::{Entry, HOST, with_stack_for};
use crate::partial_totals;
use crate::rows::Rows;
use nx_array_core::{Dtype, Result};
use nx_array_device::{Code, Device, Fault, Map, identity};
use nx_array_kernel::body::{Body, add, cast, mul};
use nx_array_kernel::emit::{self, Checks, Dialect, Source, Variant};
use nx_array_kernel::ir::{Expr, I64, Position, Space, Type, Var};
use nx_array_kernel::stages::Input;
use nx_array_kernel::{Program, analyse};

/// Which loop of a map.
#[derive(Clone, Copy)]
pub(crate) struct Which<'a> {
    pub map: &'a Map,
    pub stage: usize,
    /// Whether there is a total for each row, and not for each column.
    pub is_along: bool,
    /// Whether it is the loop of `partial_totals.rs`.
    pub is_partial: bool,
}

impl<'a> Which<'a> {
    /// Those of a stage's two loops that it has: the plain one, and the partial one.
    pub(crate) fn both(map: &'a Map, stage: usize, is_along: bool) -> [Option<Which<'a>>; 2] {
        let which = |is_partial| Which { map, stage, is_along, is_partial };
        [
            map.has_loop_for(stage).then(|| which(false)),
            partial_totals::join_of(map, stage).map(|_| which(true)),
        ]
    }

    /// Thread (x, y) does column x of row y. Each input and then each result has an array and a
    /// pitch, and the scalars follow.
    fn program(self) -> Result<Program> {
        let (stage, mut parameters) = (&self.map.stages.stages[self.stage], Vec::new());
        let [x, y] = [0, 1].map(|axis| cast(&Expr::position(Position::Global, axis), Dtype::Int64));
        let mut declare = |dtype, is_written, is_total| {
            let ty = Type::array(Type::Scalar(dtype), Space::Device { is_written })?;
            let (rows, pitch) = (Var::named("rows", ty), Var::named("pitch", I64));
            let index = match is_total {
                true => if self.is_along { &y } else { &x }.clone(),
                false => add(&mul(&y, &(&pitch).into()), &x),
            };
            let element = Expr::from(&rows).at(&index);
            parameters.extend([rows, pitch]);
            element
        };
        let load =
            |(input, dtype): (&Input, _)| declare(dtype, false, matches!(input, Input::Total(_)));
        let mut arguments =
            stage.inputs.iter().zip(stage.dtypes()).map(load).collect::<Result<Vec<_>>>()?;
        let places = stage.results().into_iter().map(|dtype| declare(dtype, true, false));
        let (places, mut body) = (places.collect::<Result<Vec<_>>>()?, Body::default());
        arguments.extend(self.map.scalars.iter().map(Expr::from));
        parameters.extend(self.map.scalars.iter().cloned());
        let value = body.inline(&stage.function, arguments);
        for (place, result) in places.iter().zip(body.bind_members(&value)?) {
            body.set(place, &result);
        }
        Program::new(&self.map.name, &parameters, &body.giving(Expr::unit())?)
    }

    pub(crate) fn source(self) -> Result<Source> {
        if !self.is_partial {
            return emit::kernel(&self.program()?, Dialect::C, Checks::Private);
        }
        // A light stage has no private array, so every access is the library's own.
        let program = partial_totals::program(self.map, self.stage, self.is_along)?;
        let (proved, unit_axes) =
            (vec![true; program.features.accesses], vec![None; program.parameters.len()]);
        let trusted = Variant { proved, unit_axes };
        emit::kernel(&program, Dialect::C, Checks::Unproved(&trusted, &analyse(&program)))
    }
}

pub(crate) struct StageLoop<'a> {
    which: Which<'a>,
    code: Code,
    fault: Fault,
}

/// A call's words. Most maps have few, so they seldom need the heap.
pub(crate) type Words = smallvec::SmallVec<[u64; 32]>;

impl<'a> StageLoop<'a> {
    pub(crate) fn new(which: Which<'a>) -> Result<StageLoop<'a>> {
        let key = vec![
            identity(&HOST),
            which.stage as i64,
            which.is_along.into(),
            which.is_partial.into(),
        ];
        let compile = || {
            let source = which.source()?;
            crate::linked::find(&source).map_or_else(|| HOST.compile(&source), Ok)
        };
        Ok(StageLoop {
            which,
            code: which.map.variants.get(key, compile)?,
            fault: Fault::default(),
        })
    }

    pub(crate) fn stack_bytes(&self) -> usize {
        self.code.get::<Compiled>().stack_bytes
    }

    /// Runs `work` with enough stack for the loop.
    pub(crate) fn with_stack<T>(&self, work: impl FnOnce() -> T) -> T {
        with_stack_for(self.code.get(), work)
    }

    /// `rows` are those of the inputs and then of the results.
    pub(crate) fn words(rows: impl Iterator<Item = Rows>, scalars: &[u64]) -> Words {
        let mut words = Words::new();
        rows.for_each(|rows| words.extend([rows.start as u64, 0, rows.pitch as u64]));
        words.extend(scalars.iter().copied());
        words
    }

    /// Runs a grid of so many threads along x and y.
    ///
    /// # Safety
    /// The words' rows have all that those touch, in the stage's dtypes. Each result is an input,
    /// or is apart from them all.
    pub(crate) unsafe fn run(&self, words: &[u64], [x, y]: [usize; 2]) {
        let end = [x as i32, y as i32, 1];
        // SAFETY: the caller's promise, and every kernel in C has this signature.
        unsafe {
            let entry = std::mem::transmute::<usize, Entry>(self.code.get::<Compiled>().entry);
            entry(words.as_ptr(), &[end, [1; 3]], &[0; 3], &end, self.fault.address());
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.fault.report_in(|| self.which.program())
    }
}
