//! A user's general kernel.

use crate::checked::Checked;
use crate::shapes::Shapes;
use crate::variants::Variants;
use nx_array_core::{Dtype, Result, require};
use nx_array_kernel::access::{Access, Analysis};
use nx_array_kernel::emit::{self, Checks, Dialect, Source, Variant};
use nx_array_kernel::ir::{Expr, Space, Type, Var};
use nx_array_kernel::{Argument, Program, analyse};
use nx_array_memory::process::Lock;
use std::sync::Arc;

pub const MAX_PARAMETERS: usize = 128;
/// A GPU passes 4 KiB of arguments, and a launch adds a few of its own.
const MAX_WORDS: usize = 480;

pub struct Kernel {
    /// Its parameters are the declared ones, and then the extents.
    pub program: Program,
    pub analysis: Analysis,
    pub(crate) declared: usize,
    pub(crate) shapes: Shapes,
    /// By device and variant.
    pub(crate) variants: Variants<(i64, Arc<Variant>)>,
    /// A loop launches with the same numbers again and again.
    pub(crate) last_check: Lock<Option<Arc<Checked>>>,
}

impl Kernel {
    /// `shapes` has one for each shaped parameter.
    pub fn new(
        name: &str,
        declared: &[Var],
        shapes: Vec<Vec<Expr>>,
        body: &Expr,
    ) -> Result<Kernel> {
        require!(body.ty == Type::Unit, "kernel {name:?} gives {}, not unit", body.ty);
        require!(
            declared.len() <= MAX_PARAMETERS,
            "kernel {name:?} has more than {MAX_PARAMETERS} parameters"
        );
        let shapes = Shapes::new(declared, shapes)?;
        let parameters: Vec<Var> = declared.iter().chain(shapes.parameters()).cloned().collect();
        let words = |var: &Var| var.ty.as_array().map_or(1, |it| it.rank.map_or(2, |n| 3 + 2 * n));
        require!(
            parameters.iter().map(words).sum::<usize>() <= MAX_WORDS,
            "kernel {name:?} has too many shaped arrays: their layouts take over {MAX_WORDS} words"
        );
        let program = Program::new(name, &parameters, &shapes.around(body)?)?;
        program.require_limits()?;
        Ok(Kernel {
            analysis: analyse(&program),
            program,
            declared: declared.len(),
            shapes,
            variants: Variants::default(),
            last_check: Lock::new(None),
        })
    }

    /// For each array parameter in order: its name, the dtype that its argument must have, and
    /// whether it is written. An array of records or variants is given as bytes.
    pub fn arrays(&self) -> impl Iterator<Item = (&str, Dtype, bool)> {
        self.program.parameters.iter().filter_map(|var| {
            let array = var.ty.as_array()?;
            let is_written = array.space == Space::Device { is_written: true };
            Some((&var.name[..], array.element.dtype().unwrap_or(Dtype::Uint8), is_written))
        })
    }

    /// Checks that there is an argument for each parameter, and an array just where one is due.
    pub fn check_kinds(&self, arguments: &[Argument]) -> Result<()> {
        let (name, parameters) = (&self.program.name, &self.program.parameters[..self.declared]);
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

    /// Code that takes nothing for granted.
    pub fn fully_checked(&self) -> Variant {
        let (accesses, parameters) = (self.analysis.accesses.len(), self.program.parameters.len());
        Variant { proved: vec![false; accesses], unit_axes: vec![None; parameters] }
    }

    /// A few variants that between them cover every launch, the fastest first.
    pub fn general_variants(&self) -> Vec<Variant> {
        let proved = self.analysis.accesses.iter().map(Access::has_forms).collect();
        let any_strides = Variant { proved, ..self.fully_checked() };
        let last_axis = |var: &Var| var.ty.rank()?.checked_sub(1);
        let unit_axes = self.program.parameters.iter().map(last_axis).collect();
        let in_rows = Variant { unit_axes, ..any_strides.clone() };
        let mut all = vec![in_rows, any_strides, self.fully_checked()];
        all.dedup();
        all
    }

    pub fn source(&self, dialect: Dialect, variant: &Variant) -> Result<Source> {
        emit::kernel(&self.program, dialect, Checks::Unproved(variant, &self.analysis))
    }
}
