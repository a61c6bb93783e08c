//! Running users' kernels and maps.
//!
//! The lock is always released: one thread may loop for long, and the first launch compiles.

use crate::backend::{Backend, HostScalars};
use crate::call::Call;
use crate::caller::Caller;
use crate::{entry, pace};
use nx_array_core::{Answer, Error, Result, View};
use nx_array_device::{Kernel, Map};
use nx_array_kernel::{Argument, Geometry};
use nx_array_memory::ledger::GpuWait;
use nx_array_memory::{Descriptor, Door};
use std::sync::Arc;

/// Makes a kernel or a map, after collecting if dropped ones may keep much code loaded.
pub fn define<T>(caller: &mut impl Caller, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    pace::before_defining(caller);
    caller.released(make).map(Arc::new)
}

/// Admits a launch's arrays, which were pushed as [`Kernel::arrays`] asks.
fn admit(caller: &mut impl Caller, door: &mut Door, kernel: &Kernel) -> Result<Backend> {
    for (operand, (dtype, _)) in door.operands().iter().zip(kernel.arrays()) {
        if operand.element_type() != dtype {
            let (name, given) = (&kernel.program.name, operand.report().description);
            let message = format!(
                "kernel {name:?} was given {given}, where it takes {dtype}. Cast it first."
            );
            return Err(Error::Refused { answer: Answer::WrongDtype, message });
        }
    }
    Backend::admit(caller, door, HostScalars::Refused)
}

fn views<'a>(door: &'a Door) -> Vec<View<'a>> {
    door.operands().iter().map(Descriptor::view).collect()
}

/// For each access, whether this launch would run it with no check.
pub fn proofs(
    caller: &mut impl Caller,
    door: &mut Door,
    kernel: &Kernel,
    geometry: Geometry,
    arguments: &[Argument],
) -> Result<Vec<bool>> {
    admit(caller, door, kernel)?;
    caller.released(|| Ok(kernel.prepare(geometry, arguments, &views(door))?.proofs.to_vec()))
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

/// The door has the output, and then the inputs. `words` are what [`Map::words`] gave.
pub fn apply(caller: &mut impl Caller, door: &mut Door, map: &Map, words: &[u64]) -> Result<()> {
    let (dtype, call) = (door.operands()[0].element_type(), Call::admit(caller, door)?);
    let run = |dst: View| {
        let inputs = call.inputs.iter().map(Descriptor::view);
        call.backend.map(map, &[dst].into_iter().chain(inputs).collect::<Vec<_>>(), words)
    };
    call.broadcast(caller, dtype, i64::MAX, run).map(drop)
}
