use super::layout::contiguous;
use crate::ffi::ArrayOf;
use nx_array_core::Dtype;
use nx_array_core::bump::Full;
use nx_array_dispatch::{Scope, Scoped, allocate};
use nx_array_memory::{Arena, Array, Location};
use std::sync::Arc;

type Handle = Arc<Scoped<Arena>>;

externals! {
    fn nx_ml_arena_begin(rt, scope: Arc<Scope>, location: Location, len: i64)
        as "Arena.with_" -> Handle {
        allocate::arena(rt, &scope, location, len)?
    }

    /// The array, or else the fields of `Full`.
    fn nx_ml_arena_create(rt, arena: Handle, alignment: i64, dtype: Dtype, shape: ArrayOf<i64>)
        as "Arena.create" -> (Option<Array>, i64, i64) {
        let layout = contiguous(&shape)?;
        match arena.create(rt, dtype, layout, alignment)? {
            Ok(array) => (Some(array), 0, 0),
            Err(Full { wanted, available }) => (None, wanted as i64, available as i64),
        }
    }

    fn nx_ml_arena_available(rt, arena: &Handle) as "Arena.available" -> i64 {
        arena.available() as i64
    }
}
