//! DLPack, for OCaml and for `nx_array.h`.

use crate::ffi::entry::reporting;
use crate::ffi::{ArrayRef, IntoValue, Root, Runtime, Value, sys};
use nx_array_core::{Result, invalid};
use nx_array_dispatch::dlpack::{self, ManagedTensor};
use nx_array_memory::Array;

/// # Safety
/// As for [`dlpack::import`].
unsafe fn import(rt: &mut Runtime, managed: *mut ManagedTensor) -> Result<Root> {
    // SAFETY: the caller's promise.
    let (array, takeover) = unsafe { dlpack::import(rt, managed) }?;
    array.into_root(rt).inspect(|_| takeover.complete())
}

externals! {
    fn nx_ml_dlpack_export(rt, array: Array) as "Dlpack.export" -> i64 {
        dlpack::export(rt, &array)? as i64
    }

    fn nx_ml_dlpack_import(rt, tensor: i64) as "Dlpack.unsafe_import" -> Root {
        // SAFETY: `unsafe_import`'s contract.
        unsafe { import(rt, tensor as *mut ManagedTensor) }?
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_dlpack_export(array: Value, exception: *mut Value) -> *mut ManagedTensor {
    // SAFETY: the header's contract.
    unsafe {
        reporting("nx_dlpack_export", (exception, std::ptr::null_mut()), |rt| {
            let array = ArrayRef::checked(rt, array).map(ArrayRef::to_array);
            dlpack::export(rt, &array.ok_or_else(|| invalid!("the value is not an Nx_array.t"))?)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_dlpack_import(managed: *mut ManagedTensor, exception: *mut Value) -> Value {
    // SAFETY: the header's contract.
    unsafe {
        reporting("nx_dlpack_import", (exception, sys::UNIT), |rt| {
            import(rt, managed)?.into_value(rt)
        })
    }
}
