use super::claim::with_door;
use crate::door::Reach;
use crate::ffi::records::Arrays;
use crate::ffi::value::Text;
use nx_array_core::memory::headroom;
use nx_array_core::work::Work;
use nx_array_core::{Array, Descriptor, Device, ledger};
use std::sync::Arc;

externals! {
    fn nx_ml_work_start(rt, written: Arrays, read: Arrays) as "Work.start" -> Arc<Work> {
        let mut on_gpus = Vec::new();
        let work = with_door(rt, &written, &read, |rt, door| {
            door.claim(rt, Reach::AnyDevice)?;
            let operands = door.operands();
            rt.retrying(|_| headroom::expect(operands.len() * Work::COST))?;
            Ok(rt.released(|| {
                let is_on_gpu = |operand: &&Descriptor| matches!(operand.device(), Device::Cuda(_));
                on_gpus.extend(operands.iter().filter(is_on_gpu).map(|it| (it.device(), it.span())));
                // Nothing can be behind work that never took its place, so its outputs are spared.
                ledger::check_not_lost(&operands.iter().map(Descriptor::span).collect::<Vec<_>>())?;
                Ok::<_, nx_array_core::Error>(Work::start(operands))
            })?)
        })?;
        // Interrupted, it has written nothing: it gives its place up, and loses nothing.
        rt.wait_until(|patience| work.wait_for_turn(patience))
            .and_then(|()| crate::gpu::wait(rt, on_gpus.into_iter()))
            .inspect_err(|_| work.finish())?;
        Arc::new(work)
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
