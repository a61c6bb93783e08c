//! Starting work that the caller will do, and end, itself.

use crate::caller::Caller;
use crate::entry;
use crate::wait::wait_for_turn;
use nx_array_core::Result;
use nx_array_memory::door::Reach;
use nx_array_memory::ledger::LEDGER;
use nx_array_memory::{Door, Work};
use std::sync::Arc;

fn take_place(door: &Door) -> Result<Arc<Work>> {
    // Check before enqueuing. Work that met the loss while it held a place would fail, and its own
    // outputs would be lost too.
    LEDGER.check_not_lost(&door.spans()?)?;
    Work::start(door).map(Arc::new)
}

/// Returns once it is the work's turn.
pub fn start(caller: &mut impl Caller, door: &mut Door) -> Result<Arc<Work>> {
    entry::admit(caller, door, Reach::AnyDevice)?;
    loop {
        let work = caller.retrying(|caller| caller.released(|| take_place(door)))?;
        // Interrupted, it has written nothing: it gives its place up, and loses nothing.
        if wait_for_turn(caller, &work).inspect_err(|_| work.finish())? {
            return Ok(work);
        }
    }
}
