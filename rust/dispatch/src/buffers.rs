//! Whole buffers: waiting for them, holding them, and handing them on.

use crate::allocate;
use crate::caller::Caller;
use crate::scope::Scope;
use crate::transfer::{as_loss, transfer};
use crate::wait::wait_for;
use nx_array_core::{Answer, Dtype, MAX_OPERANDS, Result};
use nx_array_formats::OpenFile;
use nx_array_memory::ledger::{GpuWait, LEDGER, Progress};
use nx_array_memory::{Array, Buffer, Claim, Location};
use std::path::PathBuf;
use std::time::Duration;

/// A claim, after the work that reading or writing must follow.
pub fn claim_and_wait(caller: &mut impl Caller, buffer: &Buffer, written: bool) -> Result<Claim> {
    let (claim, span) = (buffer.claim()?, buffer.span(written));
    if span.gpu.is_some() || LEDGER.may_be_busy(span.account) {
        wait_for(caller, &[span], GpuWait::Await)?;
    }
    Ok(claim)
}

/// The buffer if it is on the host, and else a copy there. It can be read while the claim lasts.
pub fn readable(caller: &mut impl Caller, buffer: Buffer) -> Result<(Buffer, Claim)> {
    let claim = claim_and_wait(caller, &buffer, false)?;
    if buffer.location() == Location::Host {
        return Ok((buffer, claim));
    }
    let copy = allocate::array(caller, Location::Host, Dtype::Uint8, &[buffer.size() as i64])?;
    let (source, held) =
        (Array::new(Dtype::Uint8, copy.layout().to_buf(), buffer)?, copy.buffer().claim()?);
    caller.released(|| transfer(copy.view(&held), source.view(&claim))).map_err(as_loss)?;
    Ok((copy.buffer().clone(), held))
}

/// A claim for foreign code that will read and write the bytes, after the work pending on them.
pub fn export(caller: &mut impl Caller, buffer: &Buffer) -> Result<Claim> {
    let claim = buffer.export()?;
    if buffer.location() != Location::Host {
        return Err(buffer.refusal(Answer::OffHost));
    }
    if !buffer.is_writable() {
        return Err(buffer.refusal(Answer::ReadOnly));
    }
    claim_and_wait(caller, buffer, true)?;
    Ok(claim)
}

/// Whether a kernel is pending on a live buffer.
fn has_pending_kernel(caller: &mut impl Caller, buffer: &Buffer) -> bool {
    let look = || LEDGER.wait(&[buffer.span(true)], GpuWait::Await).advance(Duration::ZERO);
    buffer.location().gpu().is_some()
        && buffer.memory().death().is_none()
        && caller.released(look) == Ok(Progress::BehindGpu)
}

/// The buffer that an exclusive hold lends until the scope ends, if nobody else is using it.
pub fn exclusive(
    caller: &mut impl Caller,
    scope: &Scope,
    buffer: &Buffer,
) -> Result<Option<Buffer>> {
    let held = if has_pending_kernel(caller, buffer) { None } else { buffer.exclusive()? };
    Ok(held.map(|(hold, lent)| {
        scope.hold(hold, false);
        lent
    }))
}

pub fn donate(caller: &mut impl Caller, buffer: &Buffer, why: String) -> Result<Option<Buffer>> {
    if has_pending_kernel(caller, buffer) { Ok(None) } else { buffer.donate(why) }
}

/// Keeps the claims that `claim` makes of `0..count` until the scope ends, or none of them.
pub fn hold_all<C: Caller>(
    caller: &mut C,
    scope: &Scope,
    count: usize,
    claim: impl Fn(&mut C, usize) -> Result<Claim>,
) -> Result<()> {
    let mut claims = Vec::new();
    caller.retrying(|_| Ok(claims.try_reserve_exact(count)?))?;
    for k in 0..count {
        claims.push(claim(caller, k)?);
    }
    scope.hold(claims, count > MAX_OPERANDS);
    Ok(())
}

/// The file that a buffer is opened on. `None` also if the buffer cannot be claimed.
pub fn path(buffer: &Buffer) -> Option<PathBuf> {
    let claim = matches!(buffer.location(), Location::File(_)).then(|| buffer.claim().ok())??;
    // SAFETY: the claim is held while the path is copied.
    unsafe { claim.memory().backing::<OpenFile>() }.map(|file| file.path().into())
}

pub fn address(buffer: &Buffer) -> Result<usize> {
    match buffer.memory().death() {
        Some(_) => Err(buffer.refusal(Answer::DeadBuffer)),
        None => Ok(buffer.address()),
    }
}

pub fn free(caller: &mut impl Caller, buffer: &Buffer) -> Result<()> {
    buffer.memory().free().map_err(|answer| buffer.refusal(answer))?;
    caller.reap();
    Ok(())
}
