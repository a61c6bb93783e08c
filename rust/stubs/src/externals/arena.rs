use super::buffer::{allocate, clear_padding};
use super::layout::contiguous;
use super::scope::Scope;
use super::scoped::Scoped;
use crate::ffi::Block;
use nx_array_core::arena::{Arena, BLOCK_ALIGNMENT, Full};
use nx_array_core::host::{Contents, check_alignment};
use nx_array_core::{Array, Device, Dtype, require};
use std::sync::Arc;

type Handle = Arc<Scoped<Arena>>;

externals! {
    fn nx_ml_arena_begin(rt, scope: Arc<Scope>, device: Device, len: i64) as "Arena.with_" -> Handle {
        require!(len >= 0, "the size {len} is negative");
        let block = allocate(rt, device, len as usize, BLOCK_ALIGNMENT, Contents::Unspecified)?;
        Scoped::new(&scope, Arena::new(block)?, Arena::end)
    }

    /// The array, or else the fields of `Full`.
    fn nx_ml_arena_create(rt, arena: Handle, alignment: i64, dtype: Dtype, shape: Block<i64>)
        as "Arena.create" -> (Option<Array>, i64, i64) {
        let (layout, alignment) = (contiguous(&shape)?, check_alignment(alignment)?);
        match arena.get()?.take(dtype.bytes(layout.numel()), alignment.max(dtype.alignment())) {
            Ok(buffer) => {
                clear_padding(rt, &buffer, dtype, layout.numel())?;
                (Some(Array::new(dtype, layout, buffer)?), 0, 0)
            }
            Err(Full { wanted, available }) => (None, wanted as i64, available as i64),
        }
    }

    fn nx_ml_arena_available(rt, arena: &Handle) as "Arena.available" -> i64 {
        arena.get().map_or(0, |arena| arena.available() as i64)
    }
}
