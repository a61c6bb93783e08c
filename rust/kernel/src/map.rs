//! An expression of elements, applied over arrays of any layouts and dtypes.
//!
//! On the host only the innermost loop is compiled. The loop engine makes every layout a run, and
//! the built-in conversions every dtype the expression's own, so one compilation serves them all.

use crate::access::Analysis;
use crate::emit::{self, Source};
use crate::ir::{Binary, Expr, Function, I32, Op, Position, Space, Type, Unique, Var};
use crate::launch::{Argument, Kernel, MAX_PARAMETERS, Variants, fault_to_result};
use crate::program::Program;
use crate::{compiler, stack};
use nx_array_core::{Dtype, MAX_OPERANDS, Result, View, require};
use nx_array_cpu::convert::{BLOCK, Block, Conversion};
use nx_array_loops::{Body, Context};
use std::sync::atomic::AtomicI64;

pub struct Map {
    /// Its parameters are the elements, and then the scalars.
    pub function: Unique<Function>,
    pub inputs: usize,
    /// For each parameter as it was declared, whether it is an element.
    is_element: Vec<bool>,
    pub program: Program,
    pub analysis: Analysis,
    entry: Variants<()>,
    /// By whatever a GPU's code depends on.
    pub gpu_variants: Variants<Vec<i64>>,
}

type Entry = unsafe extern "C" fn(*const *mut u8, i64, *const u64, *const AtomicI64);

impl Map {
    /// Each parameter says whether it is an element of an array, or a scalar.
    pub fn new(name: &str, declared: &[(Var, bool)], body: &Expr) -> Result<Map> {
        let of_kind = |wanted: bool| {
            declared.iter().filter(move |(_, is)| *is == wanted).map(|(var, _)| var.clone())
        };
        let (inputs, parameters): (usize, Vec<Var>) =
            (of_kind(true).count(), of_kind(true).chain(of_kind(false)).collect());
        require!(
            inputs < MAX_OPERANDS,
            "map {name:?} has {inputs} inputs, above the limit of {}",
            MAX_OPERANDS - 1
        );
        require!(
            declared.len() < MAX_PARAMETERS,
            "map {name:?} has {MAX_PARAMETERS} parameters or more"
        );
        require!(body.ty.dtype().is_some(), "map {name:?} gives {}, which no array holds", body.ty);
        let program = Program::new(name, &parameters, body)?;
        let bodies = program.helpers.iter().map(|helper| &helper.function.body);
        let has_position = bodies
            .chain([&program.body])
            .any(|body| body.find(|part| matches!(part.op, Op::Position(..))).is_some());
        require!(
            !has_position && !program.is_cooperative(),
            "map {name:?} has no grid, so no position, barrier or threadgroup array"
        );
        Ok(Map {
            function: Unique::new(Function { name: name.into(), parameters, body: body.clone() }),
            inputs,
            is_element: declared.iter().map(|(_, is)| *is).collect(),
            analysis: Analysis::of(&program),
            program,
            entry: Variants::default(),
            gpu_variants: Variants::default(),
        })
    }

    pub fn scalars(&self) -> &[Var] {
        &self.function.parameters[self.inputs..]
    }

    /// The scalars' words, if the arguments fit the parameters.
    pub fn words(&self, arguments: &[Argument]) -> Result<Vec<u64>> {
        let (name, count) = (&self.function.name, self.is_element.len());
        require!(
            arguments.len() == count,
            "map {name:?} takes {count} arguments, not {}",
            arguments.len()
        );
        let (mut elements, mut scalars, mut words) =
            (self.function.parameters.iter(), self.scalars().iter(), Vec::new());
        for (argument, &is_element) in arguments.iter().zip(&self.is_element) {
            if is_element {
                let parameter = &elements.next().expect("counted").name;
                require!(
                    matches!(argument, Argument::Array),
                    "parameter {parameter:?} of map {name:?} needs an Array"
                );
            } else {
                words.push(argument.word(scalars.next().expect("counted"))?);
            }
        }
        Ok(words)
    }

    /// The same as a general kernel over contiguous arrays of its own types, the output first.
    pub fn to_kernel(&self) -> Result<Kernel> {
        let array = |name: &str, ty: &Type, is_written| {
            Ok(Var::named(name, Type::array(ty.clone(), Space::Device { is_written })?))
        };
        let (out, i) =
            (array("out", &self.function.body.ty, true)?, Expr::position(Position::Global, 0));
        let inputs: Vec<Var> = self.function.parameters[..self.inputs]
            .iter()
            .map(|var| array(&var.name, &var.ty, false))
            .collect::<Result<_>>()?;
        let values = inputs
            .iter()
            .map(|input| Expr::from(input).at(&i))
            .chain(self.scalars().iter().map(|var| Ok(var.into())));
        let store = Expr::from(&out)
            .at(&i)?
            .assign(&Expr::call(&self.function, values.collect::<Result<_>>()?)?)?;
        let body =
            i.binary(Binary::Lt, &Expr::from(&out).length(&I32)?)?.select(&store, &Expr::unit())?;
        let (mut arrays, mut scalars) = (inputs.iter(), self.scalars().iter());
        let declared = self
            .is_element
            .iter()
            .filter_map(|&is| if is { arrays.next() } else { scalars.next() });
        Kernel::new(
            &self.function.name,
            &[&out].into_iter().chain(declared).cloned().collect::<Vec<_>>(),
            &body,
        )
    }

    fn source(&self) -> Result<Source> {
        emit::run_of_elements(&self.program, self.inputs)
    }

    /// `operands` are the output, and then the inputs, which broadcast to it.
    pub fn run_on_host(&self, context: &Context, operands: &[View], words: &[u64]) -> Result<()> {
        assert!(operands.len() == 1 + self.inputs && words.len() == self.scalars().len());
        let entry = self.entry.get((), || compiler::load(&self.source()?))?;
        // SAFETY: `run_of_elements` emits this signature.
        let entry = unsafe { std::mem::transmute::<usize, Entry>(entry) };
        let own = |k: usize| -> Dtype {
            let ty =
                if k == 0 { &self.function.body.ty } else { &self.function.parameters[k - 1].ty };
            ty.dtype().expect("a map's types are scalars")
        };
        let conversion = |(k, operand): (usize, &View)| {
            let (from, to) =
                if k == 0 { (own(0), operand.dtype()) } else { (operand.dtype(), own(k)) };
            (from != to).then(|| Conversion::new(from, to))
        };
        let conversions: Vec<Option<Conversion>> =
            operands.iter().enumerate().map(conversion).collect();
        let (level, fault) = (context.level, [0, 0].map(AtomicI64::new));
        // SAFETY: each run has `len` elements of the map's type for it, and its accesses are checked.
        let compute = |runs: &[*mut u8], len: usize| unsafe {
            entry(runs.as_ptr(), len as i64, words.as_ptr(), fault.as_ptr())
        };
        let converting = |runs: &[*mut u8], len: usize| {
            let mut blocks: [Block; MAX_OPERANDS] = std::array::from_fn(|_| Block::new());
            let mut staged = blocks.each_mut().map(Block::as_ptr);
            for first in (0..len).step_by(BLOCK) {
                let (count, run) = (BLOCK.min(len - first), |k: usize| {
                    runs[k].wrapping_add(first * operands[k].dtype().width())
                });
                for (k, conversion) in conversions.iter().enumerate() {
                    match conversion {
                        None => staged[k] = run(k),
                        // SAFETY: the run has `count` elements left, and a block holds them.
                        Some(conversion) if k > 0 => unsafe {
                            conversion.run(level, staged[k], run(k), count)
                        },
                        Some(_) => {}
                    }
                }
                compute(&staged, count);
                if let Some(conversion) = conversions[0] {
                    // SAFETY: as above.
                    unsafe { conversion.run(level, run(0), staged[0], count) };
                }
            }
        };
        let body: &Body =
            if conversions.iter().all(Option::is_none) { &compute } else { &converting };
        stack::for_running(&self.program, || context.each_run(operands, 1, body))?;
        fault_to_result(&self.program, &self.analysis, fault.map(AtomicI64::into_inner))
    }
}
