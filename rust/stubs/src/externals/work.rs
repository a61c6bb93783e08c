use super::claim::with_door;
use crate::door::Reach;
use crate::ffi::records::Arrays;
use crate::ffi::value::Text;
use crate::ffi::{Outcome, Runtime};
use crate::wait::wait_for_turn;
use nx_array_core::memory::headroom;
use nx_array_core::work::Work;
use nx_array_core::{Array, Descriptor, Result, ledger};
use std::sync::Arc;

fn take_place(operands: &[Descriptor]) -> Result<Arc<Work>> {
    // Nothing can be behind work that never took its place, so its outputs are spared.
    ledger::check_not_lost(&operands.iter().map(Descriptor::span).collect::<Vec<_>>())?;
    Ok(Arc::new(Work::start(operands)))
}

fn start(rt: &mut Runtime, operands: &[Descriptor]) -> Outcome<Arc<Work>> {
    rt.retrying(|_| headroom::expect(operands.len() * Work::COST))?;
    loop {
        let work = rt.released(|| take_place(operands))?;
        // Interrupted, it has written nothing: it gives its place up, and loses nothing.
        let has_turn = wait_for_turn(rt, &work, |rt| crate::gpu::wait_for_operands(rt, operands))
            .inspect_err(|_| work.finish())?;
        if has_turn {
            return Ok(work);
        }
    }
}

externals! {
    fn nx_ml_work_start(rt, written: Arrays, read: Arrays) as "Work.start" -> Arc<Work> {
        with_door(rt, &written, &read, |rt, door| {
            door.claim(rt, Reach::AnyDevice)?;
            start(rt, door.operands())
        })?
    }

    fn nx_ml_work_view(rt, work: &Arc<Work>, array: Array) as "Work.view" -> Array {
        Array::new(array.dtype(), array.layout().to_buf(), work.view(&array)?)?
    }

    fn nx_ml_work_finish(rt, work: Arc<Work>) as "Work.finish" -> () {
        rt.released(|| work.finish());
    }

    fn nx_ml_work_fail(rt, work: Arc<Work>, why: Text) as "Work.fail" -> () {
        rt.released(|| work.fail(&why.lossy()));
    }
}
