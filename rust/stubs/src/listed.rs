//! The door, for operands that come in OCaml lists of any length.
//!
//! Nothing can change a list or an array's record, so one root keeps every buffer of the list.

use crate::ffi::{ArrayRef, FromValue, Root, Runtime, Value, sys};
use crate::rooted::{fault_in, pause};
use nx_array_core::{MAX_OPERANDS, Result};
use nx_array_dispatch::{Caller, allocate};
use nx_array_loops::simd::prefetch_near;
use nx_array_memory::door::Slot;
use nx_array_memory::{Descriptor, Door};

/// A rooted `Nx_array.any list`.
pub(crate) struct Arrays(Root);

impl FromValue<'_> for Arrays {
    unsafe fn from_value(rt: &Runtime, value: Value) -> Arrays {
        // SAFETY: the caller's promise.
        Arrays(unsafe { Root::new(rt, value) })
    }
}

impl Arrays {
    /// Calls `visit` on a few arrays at a time, with the place of the first, and returns their
    /// number. The values are current during that call, and collections may run after it.
    #[inline(always)]
    fn each_batch(
        &self,
        rt: &mut Runtime,
        mut visit: impl FnMut(&Runtime, &[Value], usize),
    ) -> usize {
        let (mut cell, mut count, mut batch) = (self.0.get(rt), 0, [sys::UNIT; MAX_OPERANDS]);
        loop {
            let mut len = 0;
            while len < batch.len() && sys::is_block(cell) {
                // SAFETY: a block of a list is a head and a tail.
                [batch[len], cell] = unsafe { (cell as *const [Value; 2]).read() };
                len += 1;
            }
            visit(rt, &batch[..len], count);
            count += len;
            if !sys::is_block(cell) {
                return count;
            }
            // SAFETY: `visit` cannot collect.
            let rest = unsafe { Root::new(rt, cell) };
            pause(rt, count);
            cell = rest.get(rt);
        }
    }
}

/// Runs `inside` on a door that has described the arrays. Each list comes with how many of its
/// first arrays are written.
pub(crate) fn with_all<T>(
    rt: &mut Runtime,
    lists: &[(&Arrays, usize)],
    inside: impl FnOnce(&mut Runtime, &mut Door) -> Result<T>,
) -> Result<T> {
    let count: usize = lists.iter().map(|(arrays, _)| arrays.each_batch(rt, |_, _, _| ())).sum();
    let table = allocate::on_host(rt, count * size_of::<Slot>())?;
    let start = table.address() as *mut Slot;
    // SAFETY: the buffer is aligned, holds that many slots, and is this function's alone.
    let mut door = Door::new(unsafe {
        rt.released_if(table.size() > 1 << 16, || fault_in(start.cast(), table.size()));
        std::slice::from_raw_parts_mut(start, count)
    });
    for &(arrays, written) in lists {
        arrays.each_batch(rt, |rt, batch, first| {
            // SAFETY: the values are current, and `any` is unboxed.
            let arrays = || batch.iter().map(|&it| unsafe { ArrayRef::from_value(rt, it) });
            // So short a loop lets the processor wait for all the arrays' parts at once.
            for (k, array) in arrays().enumerate() {
                prefetch_near(std::ptr::from_ref(array.buffer.memory().site()).cast());
                prefetch_near(array.layout.words().as_ptr().cast());
                let slot = start.wrapping_add(door.operands().len() + batch.len() + k);
                Descriptor::prefetch(slot.cast(), prefetch_near);
            }
            for (k, ArrayRef { dtype, layout, buffer, .. }) in arrays().enumerate() {
                // SAFETY: it has passed `Buffer::check`, and the list's root outlives the door.
                unsafe { door.push_parts((dtype, layout, buffer), first + k < written, 0) };
            }
        });
    }
    let outcome = inside(rt, &mut door);
    rt.released_if(door.is_crowded(), || drop(door));
    outcome
}
