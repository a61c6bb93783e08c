//! The steps that each member of a pass's team takes.

use super::pass::{Kind, Pass, Request, Share};
use crate::allocate;
use crate::caller::Caller;
use crate::scope::{Scope, Scoped};
use crate::wait::{PATIENCE, wait_for};
use nx_array_core::Result;
use nx_array_memory::ledger::GpuWait;
use nx_array_memory::{Array, Location};
use std::sync::Arc;
use std::time::Duration;

/// Starts a pass that ends with the scope, and says how many members it has work for.
pub fn begin(
    caller: &mut impl Caller,
    scope: &Scope,
    (src, kind): (Array, Kind),
    chunk_bytes: i64,
    team: i64,
    location: Location,
) -> Result<(Arc<Scoped<Pass>>, i64)> {
    let request = Request::new(src, kind, chunk_bytes, team)?;
    let block = allocate::block(caller, location, request.arena_bytes())?;
    wait_for(caller, request.spans(), GpuWait::Skip)?;
    let pass = request.start(block)?;
    let members = pass.members();
    Ok((Scoped::new(scope, pass, Pass::end), members))
}

/// Unlike a wait for pending work, this never collects: it only waits for other members.
fn meet(caller: &mut impl Caller, wait: impl Fn(Duration) -> Option<bool>) -> Result<bool> {
    loop {
        match caller.released(|| wait(PATIENCE)) {
            Some(is_whole) => return Ok(is_whole),
            None => caller.run_handlers()?,
        }
    }
}

fn drive(caller: &mut impl Caller, pass: &Pass, chunk: i64) -> Result<bool> {
    if !meet(caller, |patience| pass.barrier.wait_for_members(patience))? {
        return Ok(false);
    }
    let spans = caller.released(|| pass.rotate(chunk))?;
    wait_for(caller, &spans, GpuWait::Skip)?;
    pass.barrier.open(chunk);
    Ok(true)
}

impl Scoped<Pass> {
    /// Meets the others, and says whether `chunk` is there to work on. Member 0 drives.
    pub fn advance(&self, caller: &mut impl Caller, chunk: i64, member: i64) -> Result<bool> {
        let Ok(pass) = self.get() else { return Ok(false) };
        let is_whole = if member == 0 {
            drive(caller, &pass, chunk)?
        } else {
            pass.barrier.arrive();
            meet(caller, |patience| pass.barrier.wait_for_chunk(chunk, patience))?
        };
        Ok(is_whole && chunk < pass.chunks())
    }

    /// The member's first row of the chunk, its source and its destination. They die with `scope`.
    pub fn share(
        &self,
        scope: &Scope,
        chunk: i64,
        member: i64,
    ) -> Result<Option<(i64, Array, Array)>> {
        Ok(self.get()?.share(chunk, member)?.map(|Share { first, src, dst, lease }| {
            scope.hold(lease, false);
            (first, src, dst)
        }))
    }

    /// Lets every member's next `advance` give `false`.
    pub fn stop(&self) {
        self.get().iter().for_each(|pass| pass.barrier.break_up());
    }
}
