use super::scope::Scope;
use crate::door::{Door, Reach, Table};
use crate::ffi::records::Arrays;
use crate::ffi::{Block, FromValue, Outcome, Root, Runtime};
use nx_array_core::{Answer, Buffer, Claim, Descriptor, Error, MAX_OPERANDS, require};
use std::sync::Arc;

/// Runs `inside` on a door that has described the arrays, the written ones first.
pub(super) fn with_door<T>(
    rt: &mut Runtime,
    written: &Arrays,
    read: &Arrays,
    inside: impl FnOnce(&mut Runtime, &mut Door) -> Outcome<T>,
) -> Outcome<T> {
    let count = written.block(rt).len() + read.block(rt).len();
    let mut table = Table::new(rt, count)?;
    let mut door = Door::new(table.slots());
    door.push_all(rt, written, usize::MAX);
    door.push_all(rt, read, 0);
    inside(rt, &mut door)
}

fn room_for_claims(rt: &mut Runtime, count: usize) -> Outcome<Vec<Claim>> {
    let mut claims = Vec::new();
    rt.retrying(|_| Ok(claims.try_reserve_exact(count)?))?;
    Ok(claims)
}

externals! {
    fn nx_ml_claim_shared(rt, scope: Arc<Scope>, buffers: Root) as "Claim.shared" -> () {
        fn current<'a>(rt: &'a Runtime, buffers: &Root) -> Block<'a, &'a Buffer> {
            // SAFETY: the root holds an array of buffers.
            unsafe { Block::from_value(rt, buffers.get(rt)) }
        }
        let count = current(rt, &buffers).len();
        let mut claims = room_for_claims(rt, count)?;
        for k in 0..count {
            claims.push(current(rt, &buffers).get(k).claim()?);
            rt.let_collect();
        }
        scope.hold(claims, count > MAX_OPERANDS);
    }

    fn nx_ml_claim_exclusive(rt, scope: Arc<Scope>, buffer: Buffer) as "Claim.exclusive" -> Option<Buffer> {
        let hold = if crate::gpu::is_busy(rt, &buffer) { None } else { buffer.exclusive()? };
        hold.map(|(hold, lent)| {
            scope.hold(hold, false);
            lent
        })
    }

    fn nx_ml_door(rt, scope: Arc<Scope>, written: Arrays, read: Arrays) as "Nx_array.door" -> Answer {
        with_door(rt, &written, &read, |rt, door| {
            if let Err(answer) = door.admit(rt, Reach::AnyDevice)? {
                return Ok(answer);
            }
            let (operands, is_many) = (door.operands(), door.operands().len() > MAX_OPERANDS);
            let mut claims = room_for_claims(rt, operands.len())?;
            rt.released_if(is_many, || claims.extend(operands.iter().map(Descriptor::claim_again)));
            scope.hold(claims, is_many);
            Ok(Answer::Done)
        })?
    }

    fn nx_ml_refusal_message(rt, answer: Answer, operands: Arrays) as "Nx_array.refused" -> String {
        require!(answer != Answer::Done, "Done is not a refusal");
        let operands = operands.block(rt);
        Error::refused(answer, operands.len(), |k| operands.get(k).witness()).to_string()
    }
}
