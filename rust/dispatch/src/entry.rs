//! Passing the door on a caller's behalf: claim, check, and wait.

use crate::caller::Caller;
use crate::scope::Scope;
use crate::wait::wait_for;
use nx_array_core::{Answer, Result, require};
use nx_array_memory::door::Reach;
use nx_array_memory::ledger::GpuWait;
use nx_array_memory::{Door, Pin};
use nx_array_ops::atomic;

/// Claims and checks the operands, with the lock released if they are many.
#[inline(always)]
pub fn try_admit(
    caller: &mut impl Caller,
    door: &mut Door,
    reach: Reach,
) -> Result<Result<(), Answer>> {
    #[cold]
    fn crowded(
        caller: &mut impl Caller,
        door: &mut Door,
        reach: Reach,
    ) -> Result<Result<(), Answer>> {
        caller.retrying(|caller| caller.released(|| door.admit(reach)))
    }
    if door.is_crowded() { crowded(caller, door, reach) } else { door.admit(reach) }
}

/// [`try_admit`], with a refusal as an error.
#[inline(always)]
pub(crate) fn admit(caller: &mut impl Caller, door: &mut Door, reach: Reach) -> Result<()> {
    try_admit(caller, door, reach)?.map_err(|answer| door.refusal(answer))
}

/// Waits for the work that is pending on admitted operands.
#[inline(always)]
pub fn wait(caller: &mut impl Caller, door: &Door, gpu_wait: GpuWait) -> Result<()> {
    #[cold]
    fn slowly(caller: &mut impl Caller, door: &Door, gpu_wait: GpuWait) -> Result<()> {
        let spans = || may_wait(door, gpu_wait).then(|| door.spans()).transpose();
        let spans = caller.retrying(|caller| caller.released_if(door.is_crowded(), spans))?;
        spans.map_or(Ok(()), |spans| wait_for(caller, &spans, gpu_wait))
    }
    #[inline(always)]
    fn may_wait(door: &Door, gpu_wait: GpuWait) -> bool {
        door.operands().iter().any(|operand| operand.may_have_work(gpu_wait))
    }
    if door.is_crowded() || may_wait(door, gpu_wait) {
        slowly(caller, door, gpu_wait)
    } else {
        Ok(())
    }
}

/// Admits operands that the host is about to touch, and waits for them.
#[inline]
pub fn enter_host(caller: &mut impl Caller, door: &mut Door) -> Result<()> {
    admit(caller, door, Reach::Host)?;
    wait(caller, door, GpuWait::Skip)
}

/// Admits operands on any device, and keeps them claimed until the scope ends. It does not wait.
pub fn hold(caller: &mut impl Caller, door: &mut Door, scope: &Scope) -> Result<Answer> {
    if let Err(answer) = try_admit(caller, door, Reach::AnyDevice)? {
        return Ok(answer);
    }
    let claims =
        caller.retrying(|caller| caller.released_if(door.is_crowded(), || door.claims()))?;
    scope.hold(claims, door.is_crowded());
    Ok(Answer::Done)
}

/// Admits one array for atomic operations, until the scope ends. The result keeps its bytes, since
/// another thread may be in an operation by then.
pub fn hold_for_atomics(caller: &mut impl Caller, door: &mut Door, scope: &Scope) -> Result<Pin> {
    let (dtype, layout) = (door.operands()[0].element_type(), door.operands()[0].layout());
    require!(atomic::Op::Get.is_defined_for(dtype), "{dtype} has no atomic operation");
    require!(layout.is_contiguous(), "{} is not contiguous", &*layout);
    enter_host(caller, door)?;
    let claim = door.operands()[0].claim_again();
    let bytes = claim.pin_bytes();
    scope.hold(claim, false);
    Ok(bytes)
}
