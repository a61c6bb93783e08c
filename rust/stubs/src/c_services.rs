//! The lock, threads, foreign memory and fresh arrays for `nx_array.h`, on whose contracts each
//! `unsafe` rests.

use crate::ffi::entry::{raising, reporting};
use crate::ffi::{IntoValue, Runtime, Value, sys};
use crate::rooted::fault_in;
use nx_array_core::layout::check_rank;
use nx_array_core::{Dtype, LayoutBuf, View, invalid};
use nx_array_cpu::{linked, pool};
use nx_array_dispatch::{Caller, before_allocating, ops};
use nx_array_loops::Workers;
use nx_array_memory::host::{Counted, LARGE};
use nx_array_memory::{Backing, Buffer, Location, Memory, Site};
use std::ffi::{c_int, c_void};

#[unsafe(no_mangle)]
extern "C" fn nx_abi_version() -> c_int {
    3
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_let_collect() {
    // SAFETY: the header's contract.
    let mut rt = unsafe { Runtime::assume("") };
    rt.let_collect();
    rt.released(|| ());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_alloc_released(len: usize) -> *mut c_void {
    // SAFETY: the header's contract; only bytes that `malloc` gave are touched.
    unsafe {
        Runtime::assume("").released(|| {
            let start = libc::malloc(len.max(1));
            fault_in(start.cast(), if start.is_null() { 0 } else { len });
            start
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_free_released(start: *mut c_void) {
    // SAFETY: the header's contract.
    unsafe { Runtime::assume("").released(|| libc::free(start)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_release_lock() {
    // SAFETY: the header's contract.
    unsafe { sys::caml_enter_blocking_section_no_pending() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_acquire_lock() {
    // SAFETY: the header's contract.
    unsafe { sys::caml_leave_blocking_section() }
}

#[unsafe(no_mangle)]
extern "C" fn nx_threads() -> c_int {
    pool::threads() as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_parallel_for(
    tasks: usize,
    task: unsafe extern "C" fn(*mut c_void, usize),
    context: *mut c_void,
) {
    let context = context as usize;
    // SAFETY: the header's contract.
    pool::Shared.run(tasks, &|k| unsafe { task(context as *mut c_void, k) });
}

type Release = Option<unsafe extern "C" fn(*mut c_void)>;

struct Wrapped {
    len: usize,
    release: Release,
    context: usize,
    /// Nothing, if a collection would not give the bytes back.
    _counted: Counted,
}

impl Backing for Wrapped {
    fn is_slow_to_drop(&self) -> bool {
        self.len >= LARGE
    }
}

impl Drop for Wrapped {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the header's contract.
            unsafe { release(self.context as *mut c_void) };
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_buffer_wrap(
    data: *mut c_void,
    len: usize,
    writable: c_int,
    release: Release,
    context: *mut c_void,
) -> Value {
    // SAFETY: the header's contract.
    unsafe {
        raising("nx_buffer_wrap", |rt| {
            before_allocating(rt, len, &[]);
            let _counted = Counted::new(if release.is_some() { len } else { 0 });
            let wrapped = Box::new(Wrapped { len, release, context: context as usize, _counted });
            let memory =
                Memory::imported(Site::foreign(Location::Host, data as usize), len, wrapped);
            Buffer::whole(memory, writable != 0).into_value(rt)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_array_of_elements(
    dtype: c_int,
    rank: c_int,
    shape: *const i64,
    elements: *const c_void,
    exception: *mut Value,
) -> Value {
    // SAFETY: the header's contract.
    unsafe {
        reporting("nx_array_of_elements", (exception, sys::UNIT), |rt| {
            let dtype = Dtype::from_code(dtype.into());
            let dtype = dtype.ok_or_else(|| invalid!("the dtype is none of this library's"))?;
            check_rank(rank as usize)?;
            let shape: Vec<i64> = (0..rank as usize).map(|k| shape.add(k).read()).collect();
            let layout = LayoutBuf::contiguous(&shape)?;
            let held_as = if dtype.is_packed() { Dtype::Uint8 } else { dtype };
            let src = View::of_layout(elements.cast_mut().cast(), held_as, &layout, false);
            ops::of_elements(rt, dtype, src)?.into_value(rt)
        })
    }
}

/// What an object from `Ahead.compile` calls as the program starts. It is in no header.
#[unsafe(no_mangle)]
unsafe extern "C" fn nx_private_register(
    text: *const u8,
    len: u64,
    set: u64,
    entry: *const c_void,
) {
    // SAFETY: the object passes its own constants.
    unsafe {
        linked::register(
            std::slice::from_raw_parts(text, len as usize),
            set as usize,
            entry as usize,
        )
    }
}
