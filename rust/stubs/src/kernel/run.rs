//! Finishing, printing and running kernels.

use super::{Binder, variables};
use crate::backend::Backend;
use crate::door::{Door, Slot, slots};
use crate::ffi::value::{Text, field, from_values};
use crate::ffi::{ArrayRef, Block, Outcome, Runtime, sys};
use nx_array_core::moves::broadcasts_to;
use nx_array_core::{Answer, Descriptor, Error, MAX_OPERANDS, View};
use nx_array_kernel::access::Pattern;
use nx_array_kernel::emit::{self, Binding, Checks, DIALECTS};
use nx_array_kernel::ir::Expr;
use nx_array_kernel::launch::MAX_PARAMETERS;
use nx_array_kernel::launch::{Argument, Geometry, Kernel, Launch};
use nx_array_kernel::map::Map;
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

/// Room for a launch's descriptors. The most that it may have would not fit a small stack.
fn slots_for(given: &[Given]) -> Vec<Slot> {
    let arrays = given.iter().take(MAX_PARAMETERS).filter(|given| given.1.is_some());
    arrays.map(|_| Slot::uninit()).collect()
}

/// Roots a launch's arrays. Each argument is read once, since the two lists must agree.
fn describe<'s>(
    rt: &Runtime,
    slots: &'s mut [Slot],
    kernel: &Kernel,
    given: Vec<Given>,
) -> Outcome<(Door<'s>, Vec<Argument>)> {
    let arguments: Vec<Argument> = given.iter().map(|given| given.0).collect();
    let (mut door, mut misfit) = (Door::new(slots), None);
    for (array, (dtype, written)) in
        given.iter().filter_map(|given| given.1).zip(kernel.operands(&arguments)?)
    {
        door.push(rt, array, written);
        misfit = misfit.or((array.dtype != dtype).then_some((array, dtype)));
    }
    match misfit {
        None => Ok((door, arguments)),
        Some((array, dtype)) => {
            let (name, given) = (&kernel.program.name, array.witness().description);
            let message = format!(
                "kernel {name:?} was given {given}, where it takes {dtype}. Cast it first."
            );
            Err(Error::Refused { answer: Answer::WrongDtype, message }.into())
        }
    }
}

fn prepare<'a>(
    kernel: &'a Kernel,
    geometry: Geometry,
    arguments: &[Argument],
    operands: &'a [Descriptor],
) -> Result<Launch<'a>, Error> {
    kernel.prepare(geometry, arguments, operands.iter().map(Descriptor::view))
}

externals! {
    fn nx_ml_kernel(rt, name: Text, parameters: Vec<Binder>, body: Expr) as "Nx_array_kernel.kernel" -> Arc<Kernel> {
        Arc::new(rt.released(|| Kernel::new(&name.lossy(), &variables(parameters), &body))?)
    }

    fn nx_ml_map(rt, name: Text, parameters: Vec<(Binder, bool)>, body: Expr) as "Nx_array_kernel.map" -> Arc<Map> {
        let parameters: Vec<_> = parameters.into_iter().map(|(var, is_element)| (var.0, is_element)).collect();
        Arc::new(rt.released(|| Map::new(&name.lossy(), &parameters, &body))?)
    }

    fn nx_ml_map_to_kernel(rt, map: Arc<Map>) as "Nx_array_kernel.of_map" -> Arc<Kernel> {
        Arc::new(rt.released(|| map.to_kernel())?)
    }

    /// The text, the entry point, the options, and each binding's kind and parameter.
    fn nx_ml_kernel_source(rt, dialect: i64, kernel: Arc<Kernel>)
        as "Nx_array_kernel.source" -> (String, String, Vec<String>, Vec<(i64, String)>) {
        let dialect = DIALECTS[dialect as usize];
        let source = rt.released(|| emit::kernel(&kernel.program, dialect, Checks::All))?;
        let bindings = source.bindings.into_iter().map(|binding| match binding {
            Binding::Elements(name) => (0, name),
            Binding::Length(name) => (1, name),
            Binding::Scalar(name) => (2, name),
        });
        (source.text, source.entry, dialect.options().iter().map(|option| option.to_string()).collect(), bindings.collect())
    }

    /// For each access: its text, whether it writes, its pattern's kind, and its stride.
    fn nx_ml_kernel_report(rt, kernel: Arc<Kernel>) as "Nx_array_kernel.report" -> Vec<(String, bool, i64, String)> {
        let describe = |access: &nx_array_kernel::access::Access| {
            let (kind, stride) = match kernel.analysis.pattern(access) {
                Pattern::Uniform => (0, String::new()),
                Pattern::Contiguous => (1, String::new()),
                Pattern::Strided(stride) => (2, stride.to_string()),
                Pattern::Irregular => (3, String::new()),
            };
            (access.element.to_string(), access.is_write, kind, stride)
        };
        rt.released(|| kernel.analysis.accesses.iter().map(describe).collect())
    }

    fn nx_ml_kernel_proved(rt, kernel: Arc<Kernel>, grid: Vec<i64>, group: Option<Vec<i64>>, given: Vec<Given>)
        as "Nx_array_kernel.proved" -> Vec<bool> {
        let (geometry, mut slots) = (Geometry::new(&grid, group.as_deref())?, slots_for(&given));
        let (mut door, arguments) = describe(rt, &mut slots, &kernel, given)?;
        Backend::admit(rt, &mut door)?;
        rt.released(|| prepare(&kernel, geometry, &arguments, door.operands()).map(|launch| launch.proofs.to_vec()))?
    }

    fn nx_ml_kernel_launch(rt, kernel: Arc<Kernel>, grid: Vec<i64>, group: Option<Vec<i64>>, given: Vec<Given>)
        as "Nx_array_kernel.launch" -> () {
        let (geometry, mut slots) = (Geometry::new(&grid, group.as_deref())?, slots_for(&given));
        let (mut door, arguments) = describe(rt, &mut slots, &kernel, given)?;
        let backend = Backend::admit(rt, &mut door)?;
        door.wait(rt)?;
        // One thread may loop for long, and the first launch compiles: the lock is always released.
        backend.run(rt, i64::MAX, || backend.launch(&prepare(&kernel, geometry, &arguments, door.operands())?, door.operands()))?;
    }

    fn nx_ml_map_apply(rt, map: Arc<Map>, out: ArrayRef, given: Block<Given>) as "Nx_array_kernel.apply" -> () {
        let given: Vec<Given> = given.iter().collect();
        let words = map.words(&given.iter().map(|given| given.0).collect::<Vec<_>>())?;
        let mut slots = slots::<MAX_OPERANDS>();
        let mut door = Door::new(&mut slots);
        door.push(rt, out, true);
        given.into_iter().filter_map(|given| given.1).for_each(|array| door.push(rt, array, false));
        let backend = Backend::admit(rt, &mut door)?;
        let views: Vec<View> = door.operands().iter().map(Descriptor::view).collect();
        if !views.iter().all(|view| broadcasts_to(view.shape(), views[0].shape())) {
            return Err(door.refusal(Answer::ShapeMismatch));
        }
        door.wait(rt)?;
        backend.run(rt, i64::MAX, || backend.map(&map, &views, &words))?;
    }
}
