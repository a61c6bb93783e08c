//! Running users' kernels and maps.
//!
//! The lock is always released: one thread may loop for long, and the first launch compiles.

use crate::backend::{Backend, HostScalars};
use crate::call::Call;
use crate::caller::Caller;
use crate::{entry, quotas};
use nx_array_core::{Answer, Error, Result, View, require};
use nx_array_device::application::Application;
use nx_array_device::{Kernel, Map};
use nx_array_kernel::{Argument, Geometry};
use nx_array_memory::ledger::GpuWait;
use nx_array_memory::{Descriptor, Door};
use std::sync::Arc;

/// Makes a kernel or a map, after collecting if dropped ones may keep much code loaded.
pub fn define<T>(caller: &mut impl Caller, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    quotas::before_defining(caller);
    caller.released(make).map(Arc::new)
}

/// Admits a launch's arrays, which were pushed as [`Kernel::arrays`] asks.
fn admit(caller: &mut impl Caller, door: &mut Door, kernel: &Kernel) -> Result<Backend> {
    for (operand, (parameter, dtype, is_written)) in door.operands().iter().zip(kernel.arrays()) {
        if operand.element_type() != dtype {
            let (name, given) = (&kernel.program.name, operand.report().description);
            let declaration = if is_written { "output" } else { "input" };
            let message = format!(
                "kernel {name:?} was given {given} as {parameter:?}, which takes {dtype}. \
                 Declare it with {declaration} ~dtype, or cast it first."
            );
            return Err(Error::refusal(Answer::WrongDtype, message));
        }
    }
    Backend::admit(caller, door, HostScalars::Refused)
}

fn views<'a>(door: &'a Door) -> Vec<View<'a>> {
    door.operands().iter().map(Descriptor::view).collect()
}

/// For each access, whether this launch would run it with no check. It fails as the launch would.
pub fn proofs(
    caller: &mut impl Caller,
    door: &mut Door,
    kernel: &Kernel,
    geometry: Geometry,
    arguments: &[Argument],
) -> Result<Vec<bool>> {
    admit(caller, door, kernel)?;
    caller.released(|| {
        Ok(kernel.prepare(geometry, arguments, &views(door))?.variant().proved.clone())
    })
}

/// For each access, why this launch would not run it with no check.
pub fn obstacles(
    caller: &mut impl Caller,
    door: &mut Door,
    kernel: &Kernel,
    geometry: Geometry,
    arguments: &[Argument],
) -> Result<Vec<Option<String>>> {
    admit(caller, door, kernel)?;
    caller.released(|| kernel.obstacles(geometry, arguments, &views(door)))
}

pub fn launch(
    caller: &mut impl Caller,
    door: &mut Door,
    kernel: &Kernel,
    geometry: Geometry,
    arguments: &[Argument],
) -> Result<()> {
    let backend = admit(caller, door, kernel)?;
    entry::wait(caller, door, GpuWait::Skip)?;
    let arrays = views(door);
    let run = || backend.launch(&kernel.prepare(geometry, arguments, &arrays)?, &arrays);
    backend.run(caller, i64::MAX, run)
}

/// The door has the outputs, and then the inputs. `words` are what [`Map::words`] gave. For `axes`,
/// `None` stands for all.
pub fn apply(
    caller: &mut impl Caller,
    door: &mut Door,
    map: &Map,
    words: &[u64],
    axes: Option<&[i64]>,
) -> Result<()> {
    require!(
        axes.is_none() || !map.stages.reductions.is_empty(),
        "map {:?} has no reduction, so it takes no ~axes",
        map.name
    );
    if !map.is_plain() {
        let call = Call::admit(caller, door)?;
        let arrays = views(call.door);
        return match Application::new(map, words, arrays.split_at(map.results.len()), axes)? {
            Some(application) => call.run(caller, i64::MAX, || call.backend.fused(&application)),
            None => Ok(()),
        };
    }
    let (dtype, call) = (door.operands()[0].element_type(), Call::admit(caller, door)?);
    let run = |dst: View| {
        let inputs = call.inputs.iter().map(Descriptor::view);
        call.backend.map(map, &[dst].into_iter().chain(inputs).collect::<Vec<_>>(), words)
    };
    call.broadcast(caller, dtype, i64::MAX, run).map(drop)
}
