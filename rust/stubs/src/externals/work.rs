use crate::ffi::text::Label;
use crate::listed::{Arrays, with_all};
use nx_array_dispatch::{Caller, work};
use nx_array_memory::{Array, Work};
use std::sync::Arc;

externals! {
    fn nx_ml_work_start(rt, written: Arrays, read: Arrays) as "Work.start" -> Arc<Work> {
        with_all(rt, &[(&written, usize::MAX), (&read, 0)], work::start)?
    }

    fn nx_ml_work_view(rt, work: &Arc<Work>, array: Array) as "Work.view" -> Array {
        Array::new(array.dtype(), array.layout().to_buf(), work.view(&array)?)?
    }

    fn nx_ml_work_finish(rt, work: Arc<Work>) as "Work.finish" -> () {
        rt.released(|| work.finish());
    }

    fn nx_ml_work_fail(rt, work: Arc<Work>, why: Label) as "Work.fail" -> () {
        rt.released(|| work.fail(&why.0));
    }
}
