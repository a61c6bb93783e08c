//! The functions of `nx_array.h` that this crate calls.

pub(crate) use nx_array_core::abi::{NOT_AN_ARRAY, Operand, RAISED};

use nx_array_core::abi::OpaqueDescriptor;
use ocaml_interop::RawOCaml;
use std::ffi::{c_int, c_void};

/// The `NX_ABI_VERSION` that every kernel needs. The linker reports a later function's absence.
pub(crate) const ABI_VERSION: c_int = 2;

unsafe extern "C" {
    pub(crate) safe fn nx_abi_version() -> c_int;
    pub(crate) safe fn nx_threads() -> c_int;
    pub(crate) fn nx_try_read_each(
        n: c_int,
        operand: unsafe extern "C" fn(*mut c_void, c_int, *mut Operand) -> c_int,
        context: *mut c_void,
        out: *mut OpaqueDescriptor,
        exception: *mut RawOCaml,
    ) -> c_int;
    pub(crate) fn nx_done(n: c_int, operands: *mut OpaqueDescriptor);
    pub(crate) fn nx_array_dtype(array: RawOCaml) -> c_int;
    pub(crate) fn nx_array_of_elements(
        dtype: c_int,
        rank: c_int,
        shape: *const i64,
        elements: *const c_void,
        exception: *mut RawOCaml,
    ) -> RawOCaml;
    pub(crate) fn nx_dlpack_export(array: RawOCaml, exception: *mut RawOCaml) -> *mut c_void;
    pub(crate) fn nx_dlpack_import(tensor: *mut c_void, exception: *mut RawOCaml) -> RawOCaml;
    pub(crate) fn nx_release_lock();
    pub(crate) fn nx_acquire_lock();
    pub(crate) fn nx_parallel_for(
        n: usize,
        task: unsafe extern "C" fn(*mut c_void, usize),
        context: *mut c_void,
    );
}
