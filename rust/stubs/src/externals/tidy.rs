use crate::ffi::{ArrayOf, ArrayRef};
use nx_array_dispatch::Caller;
use nx_array_memory::tidy::{self, Tidy};
use std::sync::Arc;

externals! {
    fn nx_ml_tidy_create(rt, _unit: ()) as "Nx_array.tidy" -> Arc<Tidy> {
        Tidy::new()
    }

    fn nx_ml_tidy_enter(rt, scope: Arc<Tidy>) as "Nx_array.tidy" -> () {
        scope.enter();
    }

    fn nx_ml_tidy_leave(rt, scope: &Arc<Tidy>) as "Nx_array.tidy" -> () {
        scope.leave();
    }

    fn nx_ml_tidy_end(rt, scope: &Arc<Tidy>, results: ArrayOf<ArrayRef>) as "Nx_array.tidy" -> () {
        let temporaries = scope.end(results.iter().map(|array| array.buffer.memory()));
        rt.released_if(temporaries.are_many(), || temporaries.free());
    }

    fn nx_ml_keep(rt, array: ArrayRef) as "Nx_array.keep" -> () {
        tidy::keep(array.buffer.memory());
    }
}
