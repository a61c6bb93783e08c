//! Finishing, printing and running kernels.

use super::values::{Binder, variables};
use crate::ffi::text::Label;
use crate::ffi::value::{field, from_values};
use crate::ffi::{ArrayRef, Runtime, sys};
use crate::rooted::Rooted;
use nx_array_core::fallible::try_collect;
use nx_array_core::{MAX_OPERANDS, Result};
use nx_array_device::{Kernel, MAX_PARAMETERS, Map, Role};
use nx_array_dispatch::{Caller, kernels};
use nx_array_kernel::access::{Access, Pattern};
use nx_array_kernel::emit::{Binding, Dialect};
use nx_array_kernel::ir::Expr;
use nx_array_kernel::{Argument, Geometry};
use nx_array_memory::door::{Slot, slots};
use std::path::PathBuf;
use std::sync::Arc;

/// An OCaml `argument`, with its array if it is one.
struct Given<'a>(Argument, Option<ArrayRef<'a>>);

from_values! {
    ['a] Given<'a> = |rt, value| match sys::tag_val(value) {
        0 => Given(Argument::Array, Some(field(rt, value, 0))),
        1 => Given(Argument::Int(field(rt, value, 0)), None),
        2 => Given(Argument::Float(field(rt, value, 0)), None),
        _ => Given(Argument::Bool(field(rt, value, 0)), None),
    };
}

/// Room for a launch's descriptors, on the heap: `MAX_PARAMETERS` of them would not fit a small
/// stack.
fn slots_for(given: &[Given]) -> Vec<Slot> {
    let arrays = given.iter().take(MAX_PARAMETERS).filter(|given| given.1.is_some());
    arrays.map(|_| Slot::uninit()).collect()
}

fn arguments_of(given: &[Given]) -> Result<Vec<Argument>> {
    try_collect(given.iter().map(|given| given.0))
}

/// Roots a launch's arrays. Each argument was read once, so the two results agree.
fn describe<'s>(
    rt: &Runtime,
    slots: &'s mut [Slot],
    kernel: &Kernel,
    given: Vec<Given>,
) -> Result<(Rooted<'s>, Vec<Argument>)> {
    let (arguments, mut door) = (arguments_of(&given)?, Rooted::new(slots));
    kernel.check_kinds(&arguments)?;
    for (array, (.., written)) in given.iter().filter_map(|given| given.1).zip(kernel.arrays()) {
        door.push(rt, array, written);
    }
    Ok((door, arguments))
}

/// Roots a map's outputs and then its inputs, and gives its scalars' words.
fn describe_map<'s>(
    rt: &Runtime,
    slots: &'s mut [Slot],
    map: &Map,
    outputs: &[ArrayRef],
    given: Vec<Given>,
) -> Result<(Rooted<'s>, Vec<u64>)> {
    let (words, mut door) = (map.words(outputs.len(), &arguments_of(&given)?)?, Rooted::new(slots));
    outputs.iter().for_each(|&array| door.push(rt, array, true));
    given.into_iter().filter_map(|given| given.1).for_each(|array| door.push(rt, array, false));
    Ok((door, words))
}

externals! {
    fn nx_ml_kernel(rt, name: Label, parameters: Vec<Binder>, shapes: Vec<Vec<Expr>>, body: Expr)
        as "Nx_array_kernel.kernel" -> Arc<Kernel> {
        kernels::define(rt, || Kernel::new(&name.0, &variables(parameters)?, shapes, &body))?
    }

    /// Each parameter says whether it is an element, and its axis if it is an index.
    fn nx_ml_map(rt, name: Label, parameters: Vec<(Binder, bool, Option<i64>)>, body: Expr)
        as "Nx_array_kernel.map" -> Arc<Map> {
        let declared = |(var, is_element, axis): (Binder, bool, Option<i64>)| {
            (var.0, axis.map_or(if is_element { Role::Element } else { Role::Scalar }, Role::Index))
        };
        let parameters = try_collect(parameters.into_iter().map(declared))?;
        kernels::define(rt, || Map::new(&name.0, parameters, &body))?
    }

    fn nx_ml_map_to_kernel(rt, map: Arc<Map>) as "Nx_array_kernel.of_map" -> Arc<Kernel> {
        kernels::define(rt, || map.to_kernel())?
    }

    /// The text, the entry point, the options, and each binding's kind and parameter.
    fn nx_ml_kernel_source(rt, dialect: Dialect, kernel: Arc<Kernel>)
        as "Nx_array_kernel.source" -> (String, String, Vec<String>, Vec<(i64, String)>) {
        let source = rt.released(|| kernel.source(dialect, &kernel.fully_checked()))?;
        let bindings = source.bindings.into_iter().map(|binding| match binding {
            Binding::Elements(name) => (0, name),
            Binding::Length(name) => (1, name),
            Binding::Scalar(name) => (2, name),
        });
        let options = dialect.options().iter().map(|option| option.to_string());
        (source.text, source.entry, options.collect(), bindings.collect())
    }

    /// For each access: its text, whether it writes, its pattern's kind, and its stride.
    fn nx_ml_kernel_report(rt, kernel: Arc<Kernel>)
        as "Nx_array_kernel.report" -> Vec<(String, bool, i64, String)> {
        let describe = |access: &Access| {
            let (kind, stride) = match kernel.analysis.pattern(access) {
                Pattern::Uniform => (0, String::new()),
                Pattern::Contiguous => (1, String::new()),
                Pattern::Strided(stride) => (2, stride),
                Pattern::Irregular => (3, String::new()),
            };
            (access.element.to_string(), access.is_write, kind, stride)
        };
        rt.released(|| kernel.analysis.accesses.iter().map(describe).collect())
    }

    fn nx_ml_kernel_proved(
        rt, kernel: Arc<Kernel>, grid: Vec<i64>, group: Option<Vec<i64>>, given: Vec<Given>,
    ) as "Nx_array_kernel.proved" -> Vec<bool> {
        let (geometry, mut slots) = (Geometry::new(&grid, group.as_deref())?, slots_for(&given));
        let (mut door, arguments) = describe(rt, &mut slots, &kernel, given)?;
        kernels::proofs(rt, &mut door, &kernel, geometry, &arguments)?
    }

    fn nx_ml_kernel_obstacles(
        rt, kernel: Arc<Kernel>, grid: Vec<i64>, group: Option<Vec<i64>>, given: Vec<Given>,
    ) as "Nx_array_kernel.Bounds.report" -> Vec<Option<String>> {
        let (geometry, mut slots) = (Geometry::new(&grid, group.as_deref())?, slots_for(&given));
        let (mut door, arguments) = describe(rt, &mut slots, &kernel, given)?;
        kernels::obstacles(rt, &mut door, &kernel, geometry, &arguments)?
    }

    fn nx_ml_compile_ahead(rt, kernels: Vec<Arc<Kernel>>, maps: Vec<Arc<Map>>, path: PathBuf)
        as "Nx_array_kernel.Ahead.compile" -> () {
        rt.released(|| nx_array_cpu::ahead::compile(&kernels, &maps, &path))?;
    }

    fn nx_ml_kernel_launch(
        rt, kernel: Arc<Kernel>, grid: Vec<i64>, group: Option<Vec<i64>>, given: Vec<Given>,
    ) as "Nx_array_kernel.launch" -> () {
        let (geometry, mut slots) = (Geometry::new(&grid, group.as_deref())?, slots_for(&given));
        let (mut door, arguments) = describe(rt, &mut slots, &kernel, given)?;
        kernels::launch(rt, &mut door, &kernel, geometry, &arguments)?;
    }

    fn nx_ml_map_apply(rt, map: Arc<Map>, out: ArrayRef, given: Vec<Given>)
        as "Nx_array_kernel.apply" -> () {
        let mut slots = slots::<MAX_OPERANDS>();
        let (mut door, words) = describe_map(rt, &mut slots, &map, &[out], given)?;
        kernels::apply(rt, &mut door, &map, &words, None)?;
    }

    fn nx_ml_maps_apply(
        rt, map: Arc<Map>, axes: Option<Vec<i64>>, outputs: Vec<ArrayRef>, given: Vec<Given>,
    ) as "Nx_array_kernel.Maps.apply" -> () {
        let mut slots = slots::<MAX_OPERANDS>();
        let (mut door, words) = describe_map(rt, &mut slots, &map, &outputs, given)?;
        kernels::apply(rt, &mut door, &map, &words, axes.as_deref())?;
    }
}
