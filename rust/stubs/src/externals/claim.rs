use crate::ffi::{ArrayOf, ArrayRef, FromValue, Root, Runtime};
use crate::listed::{Arrays, with_all};
use nx_array_core::{Answer, Error, require};
use nx_array_dispatch::{Scope, buffers, entry};
use nx_array_memory::Buffer;
use std::sync::Arc;

externals! {
    fn nx_ml_claim_shared(rt, scope: Arc<Scope>, all: Root) as "Claim.shared" -> () {
        fn current<'a>(rt: &'a Runtime, all: &Root) -> ArrayOf<'a, &'a Buffer> {
            // SAFETY: the root holds an array of buffers.
            unsafe { ArrayOf::from_value(rt, all.get(rt)) }
        }
        let count = current(rt, &all).len();
        buffers::hold_all(rt, &scope, count, |rt, k| {
            rt.let_collect();
            current(rt, &all).get(k).claim()
        })?;
    }

    fn nx_ml_claim_exclusive(rt, scope: Arc<Scope>, buffer: Buffer)
        as "Claim.exclusive" -> Option<Buffer> {
        buffers::exclusive(rt, &scope, &buffer)?
    }

    fn nx_ml_door(rt, scope: Arc<Scope>, written: Arrays, read: Arrays)
        as "Nx_array.door" -> Answer {
        let lists = [(&written, usize::MAX), (&read, 0)];
        with_all(rt, &lists, |rt, door| entry::hold(rt, door, &scope))?
    }

    fn nx_ml_refusal_message(rt, answer: Answer, operands: ArrayOf<ArrayRef>)
        as "Nx_array.refused" -> String {
        require!(answer != Answer::Done, "Done is not a refusal");
        Error::refused(answer, operands.len(), |k| operands.get(k).report()).to_string()
    }
}
