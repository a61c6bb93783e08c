//! A user's general kernel, and the check of each launch.

use crate::code::Code;
use crate::device::{Call, Device};
use crate::fault::Fault;
use crate::variants::{Variants, identity};
use nx_array_core::{Dtype, Result, Shape, View, invalid, require};
use nx_array_kernel::access::Analysis;
use nx_array_kernel::emit::{self, Checks};
use nx_array_kernel::ir::{Expr, I32, Space, Type, Var};
use nx_array_kernel::{Argument, Geometry, Program, check};
use nx_array_memory::process::Lock;
use std::collections::BTreeMap;
use std::sync::Arc;

pub const MAX_PARAMETERS: usize = 128;

/// For each access, whether a launch's check proved it inside its array.
pub type Proofs = Arc<[bool]>;

pub struct Kernel {
    pub program: Program,
    pub analysis: Analysis,
    /// By device and proofs.
    variants: Variants<(i64, Proofs)>,
    /// The last launch's geometry, `i32` arguments and array lengths, with its proofs. A loop
    /// launches with the same ones again and again.
    last_check: Lock<Option<(Geometry, Vec<i64>, Proofs)>>,
}

/// A launch that has been checked.
pub struct Launch<'a> {
    kernel: &'a Kernel,
    pub geometry: Geometry,
    /// The arguments, which point into the views that they were made from.
    words: Vec<u64>,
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

    /// For each array parameter in order: the dtype that its argument must have, and whether it is
    /// written. An array of records or variants is given as bytes.
    pub fn arrays(&self) -> impl Iterator<Item = (Dtype, bool)> {
        self.program.parameters.iter().filter_map(|it| it.ty.as_array()).map(|array| {
            let is_written = array.space == Space::Device { is_written: true };
            (array.element.dtype().unwrap_or(Dtype::Uint8), is_written)
        })
    }

    /// Checks that there is an argument for each parameter, and an array just where one is due.
    pub fn check_kinds(&self, arguments: &[Argument]) -> Result<()> {
        let Program { name, parameters, .. } = &self.program;
        require!(
            arguments.len() == parameters.len(),
            "kernel {name:?} takes {} arguments, not {}",
            parameters.len(),
            arguments.len()
        );
        let is_misfit = |(argument, parameter): &(&Argument, &Var)| {
            matches!(argument, Argument::Array) != parameter.ty.as_array().is_some()
        };
        let misfit = arguments.iter().zip(parameters).find(is_misfit);
        misfit.map_or(Ok(()), |(argument, parameter)| Err(argument.misfit(parameter)))
    }

    /// Checks a launch whose arguments have passed [`Kernel::check_kinds`]. `arrays` are admitted
    /// as [`Kernel::arrays`] asks.
    pub fn prepare<'a>(
        &'a self,
        geometry: Geometry,
        arguments: &[Argument],
        arrays: &[View<'a>],
    ) -> Result<Launch<'a>> {
        assert_eq!(arguments.len(), self.program.parameters.len());
        let mut arrays = arrays.iter().copied();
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
                let proofs: Proofs = check(&self.analysis, &geometry, &values)
                    .map_err(|why| invalid!("in kernel {name:?}, {why}"))?
                    .into();
                *self.last_check.lock() = Some((geometry, numbers, proofs.clone()));
                proofs
            }
        };
        Ok(Launch { kernel: self, geometry, words, proofs })
    }
}

impl Launch<'_> {
    /// Its code for `device`, which compiles it the first time.
    pub fn code(&self, device: &'static dyn Device) -> Result<Code> {
        let Kernel { program, analysis, variants, .. } = self.kernel;
        variants.get((identity(device), self.proofs.clone()), || {
            let checks = Checks::Unproved(&self.proofs, analysis);
            device.compile(&emit::kernel(program, device.dialect(), checks)?)
        })
    }

    /// If it may fault, the caller must set `Call::fault`.
    pub fn call<'a>(&'a self, code: &'a Code) -> Call<'a> {
        Call { code, geometry: self.geometry, words: &self.words, fault: 0 }
    }

    /// Whether some access is checked as it runs.
    pub fn may_fault(&self) -> bool {
        self.proofs.contains(&false)
    }

    pub fn report(&self, fault: Fault) -> Result<()> {
        fault.report(&self.kernel.program, &self.kernel.analysis)
    }
}
