//! One stage of a user's map, as a compiled loop over rows of the stage's own dtypes.
//!
//! The schedules make rows of every layout, and the built-in conversions make every dtype the
//! stage's own, so one compilation serves them all.

use crate::compiler::Compiled;
use crate::host::{Entry, HOST, with_stack_for};
use crate::rows::Rows;
use nx_array_core::{Dtype, Result};
use nx_array_device::{Code, Device, Fault, Map, identity};
use nx_array_kernel::Program;
use nx_array_kernel::body::{Body, add, cast, mul};
use nx_array_kernel::emit::{self, Checks, Dialect, Source};
use nx_array_kernel::ir::{Expr, I64, Position, Space, Type, Var};
use nx_array_kernel::stages::Input;

/// Which loop of a map.
#[derive(Clone, Copy)]
pub(crate) struct Which<'a> {
    pub map: &'a Map,
    pub stage: usize,
    /// Whether there is a total for each row, and not for each column.
    pub is_along: bool,
}

impl Which<'_> {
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
        emit::kernel(&self.program()?, Dialect::C, Checks::Private)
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
        let key = vec![identity(&HOST), which.stage as i64, which.is_along.into()];
        let compile = || {
            let source = which.source()?;
            crate::ahead::find(&source).map_or_else(|| HOST.compile(&source), Ok)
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
        rows.for_each(|rows| words.extend_from_slice(&[rows.start as u64, 0, rows.pitch as u64]));
        words.extend_from_slice(scalars);
        words
    }

    /// Does the box from `first` up to `end`, which are (column, row).
    ///
    /// # Safety
    /// The words' rows have that box, in the stage's dtypes. Each result is an input, or is apart
    /// from them all.
    pub(crate) unsafe fn run(&self, words: &[u64], first: [usize; 2], end: [usize; 2]) {
        let corner = |[x, y]: [usize; 2], z| [x as i32, y as i32, z];
        // SAFETY: the caller's promise, and every kernel in C has this signature.
        unsafe {
            let entry = std::mem::transmute::<usize, Entry>(self.code.get::<Compiled>().entry);
            let (first, end) = (corner(first, 0), corner(end, 1));
            entry(words.as_ptr(), &[end, [1; 3]], &first, &end, self.fault.address());
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.fault.report_in(|| self.which.program())
    }
}
