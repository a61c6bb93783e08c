//! Launching a general kernel: its arguments, its check, and its run on the host.

use crate::access::Analysis;
use crate::emit::{self, Checks, Dialect, Source};
use crate::ir::{Expr, I32, Space, Type, Var};
use crate::program::Program;
use crate::{check, compiler, stack};
use nx_array_core::element::{Scalar, f16};
use nx_array_core::process::Lock;
use nx_array_core::{Answer, Dtype, Error, Result, Shape, View, invalid, require};
use nx_array_loops::Context;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

pub const MAX_PARAMETERS: usize = 128;
const MAX_GROUP: i64 = 1024;
/// Leaves room to round up to whole groups in an `i32`.
const MAX_GRID: i64 = (1 << 31) - MAX_GROUP;

/// Threads along x, y and z: in all, and in a group.
#[derive(Clone, Copy, PartialEq)]
pub struct Geometry {
    pub grid: [i64; 3],
    pub group: [i64; 3],
}

impl Geometry {
    pub fn new(grid: &[i64], group: Option<&[i64]>) -> Result<Geometry> {
        let group = group.unwrap_or(if grid.len() == 1 { &[256] } else { &[32, 8] });
        let is_valid = |sizes: &[i64], least| {
            (1..=3).contains(&sizes.len()) && sizes.iter().all(|n| (least..=MAX_GRID).contains(n))
        };
        require!(
            is_valid(grid, 0),
            "grid {} is not one to three sizes from 0 to {MAX_GRID}",
            Shape(grid)
        );
        nx_array_core::layout::count(grid)?;
        require!(
            is_valid(group, 1)
                && group.iter().fold(1, |all: i64, &n| all.saturating_mul(n)) <= MAX_GROUP,
            "group {} is not one to three sizes of 1 to {MAX_GROUP} threads in all",
            Shape(group)
        );
        let padded = |sizes: &[i64]| [0, 1, 2].map(|axis| *sizes.get(axis).unwrap_or(&1));
        Ok(Geometry { grid: padded(grid), group: padded(group) })
    }

    pub fn groups(&self) -> [i64; 3] {
        [0, 1, 2].map(|axis| (self.grid[axis] + self.group[axis] - 1) / self.group[axis])
    }

    pub fn threads(&self) -> i64 {
        self.grid.iter().product()
    }
}

/// An argument, as OCaml gives it. The arrays themselves come through the door.
#[derive(Clone, Copy)]
pub enum Argument {
    Array,
    Int(i64),
    Float(f64),
    Bool(bool),
}

impl Argument {
    /// The word for a scalar parameter.
    pub fn word(self, parameter: &Var) -> Result<u64> {
        Ok(match (self, parameter.ty.dtype()) {
            (Argument::Int(n), Some(Dtype::Int32)) => {
                require!(
                    i32::try_from(n).is_ok(),
                    "{n} is out of range for the int32 parameter {:?}",
                    parameter.name
                );
                n as u64
            }
            (Argument::Int(n), Some(Dtype::Int64)) => n as u64,
            (Argument::Float(x), Some(Dtype::Float64)) => x.to_bits(),
            (Argument::Float(x), Some(Dtype::Float32)) => x.convert::<f32>().to_bits().into(),
            (Argument::Float(x), Some(Dtype::Float16)) => x.convert::<f16>().to_bits().into(),
            (Argument::Bool(truth), Some(Dtype::Bool)) => truth.into(),
            _ => return Err(self.misfit(parameter)),
        })
    }

    fn misfit(self, parameter: &Var) -> Error {
        let given = match self {
            Argument::Array => "an Array",
            Argument::Int(_) => "an Int",
            Argument::Float(_) => "a Float",
            Argument::Bool(_) => "a Bool",
        };
        invalid!("parameter {:?} is {}, but its argument is {given}", parameter.name, parameter.ty)
    }
}

/// Addresses of compiled code, by what each was compiled for.
pub struct Variants<K>(Lock<BTreeMap<K, usize>>);

impl<K> Default for Variants<K> {
    fn default() -> Self {
        Variants(Lock::new(BTreeMap::new()))
    }
}

impl<K: Ord> Variants<K> {
    pub fn get(&self, key: K, load: impl FnOnce() -> Result<usize>) -> Result<usize> {
        if let Some(&code) = self.0.lock().get(&key) {
            return Ok(code);
        }
        let code = load()?;
        self.0.lock().insert(key, code);
        Ok(code)
    }
}

/// For each access, whether a launch's check proved it inside its array.
pub type Proofs = Arc<[bool]>;

pub struct Kernel {
    pub program: Program,
    pub analysis: Analysis,
    /// By GPU, or `None` for the host.
    pub variants: Variants<(Option<u32>, Proofs)>,
    /// A loop launches with the same numbers again and again.
    last_check: Lock<Option<(Geometry, Vec<i64>, Proofs)>>,
}

/// A launch that has been checked.
pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub geometry: Geometry,
    /// The arguments, which point into the views that they were made from.
    pub words: Vec<u64>,
    pub proofs: Proofs,
}

/// The address and the length of an array argument.
fn array_words(parameter: &Var, element: &Type, view: View) -> Result<[u64; 2]> {
    let (name, bits) = (&parameter.name, view.dtype().bits() as i64);
    if view.numel() == 0 {
        return Ok([0, 0]);
    }
    require!(view.is_contiguous(), "array {name:?} is not contiguous: copy it first, or use a map");
    require!(
        view.offset() * bits % 8 == 0,
        "array {name:?} does not start on a byte: copy it first"
    );
    let address = view.base() as u64 + (view.offset() * bits / 8) as u64;
    let (bytes, alignment) = if element.dtype().is_some() { (1, 1) } else { element.footprint() };
    require!(
        (view.numel() as usize).is_multiple_of(bytes)
            && (address as usize).is_multiple_of(alignment),
        "array {name:?} is not whole {element}s of {bytes} bytes, aligned to {alignment}"
    );
    Ok([address, view.numel() as u64 / bytes as u64])
}

impl Kernel {
    pub fn new(name: &str, parameters: &[Var], body: &Expr) -> Result<Kernel> {
        require!(body.ty == Type::Unit, "kernel {name:?} gives {}, not unit", body.ty);
        require!(
            parameters.len() <= MAX_PARAMETERS,
            "kernel {name:?} has more than {MAX_PARAMETERS} parameters"
        );
        let program = Program::new(name, parameters, body)?;
        Ok(Kernel {
            analysis: Analysis::of(&program),
            program,
            variants: Variants::default(),
            last_check: Lock::new(None),
        })
    }

    /// For each array argument in order: the dtype that it must have, and whether it is written.
    /// An array of records or variants is given as bytes.
    pub fn operands(&self, arguments: &[Argument]) -> Result<Vec<(Dtype, bool)>> {
        let Program { name, parameters, .. } = &self.program;
        require!(
            arguments.len() == parameters.len(),
            "kernel {name:?} takes {} arguments, not {}",
            parameters.len(),
            arguments.len()
        );
        let operand =
            |(argument, parameter): (&Argument, &Var)| match (argument, parameter.ty.as_array()) {
                (Argument::Array, Some(array)) => Some(Ok((
                    array.element.dtype().unwrap_or(Dtype::Uint8),
                    array.space == Space::Device { is_written: true },
                ))),
                (Argument::Array, None) | (_, Some(_)) => Some(Err(argument.misfit(parameter))),
                _ => None,
            };
        arguments.iter().zip(parameters).filter_map(operand).collect()
    }

    /// Checks a launch. `arrays` are admitted as [`Kernel::operands`] asks.
    pub fn prepare<'a>(
        &'a self,
        geometry: Geometry,
        arguments: &[Argument],
        mut arrays: impl Iterator<Item = View<'a>>,
    ) -> Result<Launch<'a>> {
        let Program { name, parameters, features, .. } = &self.program;
        require!(
            !self.program.is_cooperative()
                || (0..3).all(|axis| geometry.grid[axis] % geometry.group[axis] == 0),
            "kernel {name:?} shares memory in groups, so grid {} must be whole groups of {}",
            Shape(&geometry.grid),
            Shape(&geometry.group)
        );
        let (mut words, mut numbers) =
            (Vec::with_capacity(2 * parameters.len()), Vec::with_capacity(parameters.len()));
        for (argument, parameter) in arguments.iter().zip(parameters) {
            if let Some(array) = parameter.ty.as_array() {
                let view = arrays.next().expect("one view for each array");
                assert!(view.dtype() == array.element.dtype().unwrap_or(Dtype::Uint8));
                assert!(view.is_writable() || array.space == Space::Device { is_written: false });
                let [address, len] = array_words(parameter, &array.element, view)?;
                let fits = i32::try_from(len).is_ok() || !features.short_arrays.contains(parameter);
                require!(
                    fits,
                    "array {:?} has {len} elements, too many for length: use length64",
                    parameter.name
                );
                words.extend([address, len]);
                numbers.push(len as i64);
            } else {
                words.push(argument.word(parameter)?);
                numbers.push(if parameter.ty == I32 { words[words.len() - 1] as i64 } else { 0 });
            }
        }
        let remembered = self
            .last_check
            .lock()
            .as_ref()
            .filter(|last| last.0 == geometry && last.1 == numbers)
            .map(|last| last.2.clone());
        let proofs = match remembered {
            Some(proofs) => proofs,
            None => {
                let values: BTreeMap<Var, i64> =
                    parameters.iter().cloned().zip(numbers.iter().copied()).collect();
                let proofs: Proofs =
                    stack::for_trees(|| check::check(&self.analysis, &geometry, &values))
                        .map_err(|why| invalid!("in kernel {name:?}, {why}"))?
                        .into();
                *self.last_check.lock() = Some((geometry, numbers, proofs.clone()));
                proofs
            }
        };
        Ok(Launch { kernel: self, geometry, words, proofs })
    }
}

/// The error for the fault that a run recorded, if it did.
pub fn fault_to_result(
    program: &Program,
    analysis: &Analysis,
    [access, index]: [i64; 2],
) -> Result<()> {
    match analysis.accesses.get((access - 1) as usize) {
        None => Ok(()),
        Some(access) => Err(invalid!(
            "in kernel {:?}, {} was out of bounds, at index {index}",
            program.name,
            access.element
        )),
    }
}

type Entry = unsafe extern "C" fn(*const u64, *const i32, *const i32, *const i32, *const AtomicI64);

impl Launch<'_> {
    pub fn source(&self, dialect: Dialect) -> Result<Source> {
        emit::kernel(
            &self.kernel.program,
            dialect,
            Checks::Unproved(&self.proofs, &self.kernel.analysis),
        )
    }

    /// The arrays are on the host.
    pub fn run_on_host(&self, context: &Context) -> Result<()> {
        let Kernel { program, analysis, variants, .. } = self.kernel;
        if program.is_cooperative() {
            let message = format!(
                "kernel {:?} has a barrier or a threadgroup array, so it runs only on a GPU.",
                program.name
            );
            return Err(Error::Refused { answer: Answer::Declined, message });
        }
        let Geometry { grid, group } = self.geometry;
        if self.geometry.threads() == 0 {
            return Ok(());
        }
        let entry = variants
            .get((None, self.proofs.clone()), || compiler::load(&self.source(Dialect::C)?))?;
        // SAFETY: the C dialect's entry has this signature.
        let entry = unsafe { std::mem::transmute::<usize, Entry>(entry) };
        // As if a node moved a byte, and a loop ran a few hundred times.
        let weight = program.features.nodes * if program.features.has_loop { 256 } else { 1 };
        let tasks =
            context.tasks_for(weight.saturating_mul(self.geometry.threads() as usize) / 2) as i64;
        let axis = (0..3)
            .rev()
            .find(|&axis| grid[axis] >= tasks)
            .or((0..3).max_by_key(|&axis| grid[axis]))
            .expect("three axes");
        let tasks = tasks.min(grid[axis]);
        let (sizes, fault) =
            ([grid, group].map(|sizes| sizes.map(|n| n as i32)), [0, 0].map(AtomicI64::new));
        let run_task = |task: usize| {
            let (mut first, mut end) = ([0; 3], sizes[0]);
            [first[axis], end[axis]] =
                [task, task + 1].map(|k| (grid[axis] * k as i64 / tasks) as i32);
            // SAFETY: the words are the claimed arrays', and each access was proved or is checked.
            unsafe {
                entry(
                    self.words.as_ptr(),
                    sizes.as_ptr().cast(),
                    first.as_ptr(),
                    end.as_ptr(),
                    fault.as_ptr(),
                )
            };
            Ok(())
        };
        stack::for_running(program, || context.run_tasks(tasks as usize, &run_task))?;
        fault_to_result(program, analysis, fault.map(AtomicI64::into_inner))
    }
}
