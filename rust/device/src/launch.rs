//! The check of each launch of a user's kernel.

use crate::checked::{Checked, LaunchKey};
use crate::code::Code;
use crate::device::{Call, Device};
use crate::fault::Fault;
use crate::kernel::Kernel;
use crate::variants::identity;
use nx_array_core::{Answer, Error, Result, Shape, View, invalid, require};
use nx_array_kernel::emit::Variant;
use nx_array_kernel::ir::{I32, Space, Type, Var};
use nx_array_kernel::{Argument, Geometry, Numbers, Program, Verdict, World};
use std::sync::Arc;

/// A `while` may run for any time, so each thread that has one is worth a task.
const NODES_OF_A_WHILE: usize = 1 << 18;

/// A launch that has been checked.
pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub geometry: Geometry,
    /// The arguments, which point into the views that they were made from.
    words: Vec<u64>,
    checked: Arc<Checked>,
}

/// The address and the length of a flat array.
fn array_words(parameter: &Var, element: &Type, view: View) -> Result<[u64; 2]> {
    let (name, bits) = (&parameter.name, view.dtype().bits() as i64);
    if view.numel() == 0 {
        return Ok([0, 0]);
    }
    require!(
        view.is_contiguous(),
        "array {name:?} is not contiguous: copy it first, or use Shaped"
    );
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

/// Its address, the end of its span, its offset, its extents and its strides.
fn shaped_words(view: View<'_>) -> impl Iterator<Item = u64> {
    let whole = [view.base() as i64, view.span_end(), view.offset()];
    whole.into_iter().chain(view.shape().iter().chain(view.strides()).copied()).map(|n| n as u64)
}

/// An axis of one element has every stride.
fn unit_axis(view: View) -> Option<usize> {
    let axes = || view.shape().iter().zip(view.strides());
    let proper = axes().rposition(|(&extent, &stride)| extent > 1 && stride == 1);
    proper.or_else(|| axes().rposition(|(&extent, _)| extent <= 1))
}

impl Kernel {
    fn overlapping(&self, (input, output): (usize, usize)) -> Error {
        let Program { name, parameters, .. } = &self.program;
        let (input, output) = (&parameters[input].name, &parameters[output].name);
        let message = format!(
            "kernel {name:?} was given one array as {input:?} and as {output:?}, and it is not \
             proved that each thread reads only what it alone writes, before it writes that. \
             Write to another array."
        );
        Error::refusal(Answer::Overlapping, message)
    }

    fn in_place(&self, views: &[View]) -> Result<Vec<(usize, usize)>> {
        let parameters = self.program.parameters.iter().enumerate();
        let arrays = parameters.filter_map(|(k, var)| Some((k, var.ty.as_array()?))).zip(views);
        let those = |is_written| {
            arrays.clone().filter(move |((_, it), view)| {
                it.space == Space::Device { is_written } && view.numel() > 0
            })
        };
        let mut pairs = Vec::new();
        for ((input, read), from) in those(false) {
            for ((output, written), to) in those(true) {
                // The door has seen that operands which share memory are identical.
                if read.rank.or(written.rank).is_some() && from.first_bit() == to.first_bit() {
                    if read.rank != written.rank || from.shape() != to.shape() {
                        return Err(self.overlapping((input, output)));
                    }
                    pairs.push((input, output));
                }
            }
        }
        Ok(pairs)
    }

    fn describe(
        &self,
        geometry: Geometry,
        arguments: &[Argument],
        views: &[View],
    ) -> Result<(Vec<u64>, LaunchKey)> {
        assert_eq!(arguments.len(), self.declared);
        let Program { name, parameters, features, .. } = &self.program;
        require!(
            !self.program.is_cooperative()
                || (0..3).all(|axis| geometry.grid[axis] % geometry.group[axis] == 0),
            "kernel {name:?} shares memory in groups, so grid {} must be whole groups of {}",
            Shape(&geometry.grid),
            Shape(&geometry.group)
        );
        let extents = self.shapes.values(name, views)?.into_iter().map(Argument::Int);
        let (mut words, mut numbers) =
            (Vec::with_capacity(2 * parameters.len()), Vec::with_capacity(parameters.len()));
        let (mut arrays, mut unit_axes) =
            (views.iter().copied().zip(self.arrays()), vec![None; parameters.len()]);
        for (k, (argument, parameter)) in
            arguments.iter().copied().chain(extents).zip(parameters).enumerate()
        {
            let Some(array) = parameter.ty.as_array() else {
                words.push(argument.word(parameter)?);
                numbers.push(if parameter.ty == I32 { words[words.len() - 1] as i64 } else { 0 });
                continue;
            };
            let (view, (name, dtype, is_written)) = arrays.next().expect("one view for each array");
            assert!(view.dtype() == dtype && (view.is_writable() || !is_written));
            if array.rank.is_some() {
                words.extend(shaped_words(view));
                numbers.extend(view.shape());
                unit_axes[k] = unit_axis(view);
                continue;
            }
            let [address, len] = array_words(parameter, &array.element, view)?;
            let fits = i32::try_from(len).is_ok() || !features.short_arrays.contains(parameter);
            require!(fits, "array {name:?} has {len} elements, too many for length: use length64");
            words.extend([address, len]);
            numbers.push(len as i64);
        }
        Ok((words, LaunchKey { geometry, numbers, unit_axes, in_place: self.in_place(views)? }))
    }

    fn in_world<T>(&self, key: &LaunchKey, work: impl FnOnce(World) -> T) -> T {
        let mut rest = key.numbers.iter().copied();
        let own =
            |var: &Var| (var.clone(), rest.by_ref().take(var.ty.rank().unwrap_or(1)).collect());
        let numbers: Numbers = self.program.parameters.iter().map(own).collect();
        work(World::new(&self.analysis, &key.geometry, &numbers))
    }

    fn check(&self, key: LaunchKey) -> Result<Checked> {
        let Program { name, parameters, features, .. } = &self.program;
        let (proved, in_loops) = self.in_world(&key, |world| {
            let is_proved = |access| match world.verdict(access) {
                Verdict::Refused(why) => Err(invalid!("in kernel {name:?}, {why}")),
                verdict => Ok(matches!(verdict, Verdict::Proved)),
            };
            let proved = self.analysis.accesses.iter().map(is_proved).collect::<Result<_>>()?;
            let is_wrong = |it: &&(usize, usize)| {
                !world.is_right_in_place(&parameters[it.0], &parameters[it.1])
            };
            match key.in_place.iter().find(is_wrong) {
                Some(&pair) => Err(self.overlapping(pair)),
                None => Ok((proved, world.nodes_in_loops())),
            }
        })?;
        let unbounded = if features.has_while { NODES_OF_A_WHILE } else { 0 };
        Ok(Checked {
            variant: Arc::new(Variant { proved, unit_axes: key.unit_axes.clone() }),
            nodes_per_thread: in_loops.saturating_add(self.program.nodes_run() + unbounded),
            key,
        })
    }

    /// Checks a launch whose arguments have passed [`Kernel::check_kinds`]. `arrays` are admitted
    /// as [`Kernel::arrays`] asks.
    pub fn prepare<'a>(
        &'a self,
        geometry: Geometry,
        arguments: &[Argument],
        arrays: &[View<'a>],
    ) -> Result<Launch<'a>> {
        let (words, key) = self.describe(geometry, arguments, arrays)?;
        let remembered = self.last_check.lock().clone().filter(|last| last.key == key);
        let checked = match remembered {
            Some(checked) => checked,
            None => {
                let checked = Arc::new(self.check(key)?);
                self.last_check.lock().insert(checked).clone()
            }
        };
        Ok(Launch { kernel: self, geometry, words, checked })
    }

    /// For each access, why such a launch would not prove it.
    pub fn obstacles(
        &self,
        geometry: Geometry,
        arguments: &[Argument],
        arrays: &[View],
    ) -> Result<Vec<Option<String>>> {
        let (key, accesses) =
            (self.describe(geometry, arguments, arrays)?.1, &self.analysis.accesses);
        Ok(self.in_world(&key, |world| accesses.iter().map(|it| world.why_unproved(it)).collect()))
    }
}

impl Launch<'_> {
    pub fn variant(&self) -> &Variant {
        &self.checked.variant
    }

    /// About how many nodes it runs in all.
    pub fn nodes(&self) -> usize {
        self.checked.nodes_per_thread.saturating_mul(self.geometry.threads() as usize)
    }

    /// Its code for `device`. The first time, that is what `ready` finds, or else is compiled.
    pub fn code(
        &self,
        device: &'static dyn Device,
        ready: impl FnOnce() -> Option<Code>,
    ) -> Result<Code> {
        let compile = || device.compile(&self.kernel.source(device.dialect(), self.variant())?);
        let key = (identity(device), self.checked.variant.clone());
        self.kernel.variants.get(key, || ready().map_or_else(compile, Ok))
    }

    /// If it may fault, the caller must set `Call::fault`.
    pub fn call<'a>(&'a self, code: &'a Code) -> Call<'a> {
        Call { code, geometry: self.geometry, words: &self.words, fault: 0 }
    }

    /// Whether some access is checked as it runs.
    pub fn may_fault(&self) -> bool {
        self.variant().proved.contains(&false)
    }

    pub fn report(&self, fault: Fault) -> Result<()> {
        fault.report(&self.kernel.program, &self.kernel.analysis)
    }
}
