//! Sharing arrays with other libraries, as OCaml's `Nx_array.Dlpack` does.
//!
//! A tensor is the address of a `DLManagedTensorVersioned`. Cast it to the type that your DLPack
//! crate has for that. Each error is the [`Error::Raised`] that OCaml's function would raise.

use crate::{Error, OCamlArray, Result, sys};
use ocaml_interop::{OCaml, OCamlRef, OCamlRuntime};
use std::ffi::c_void;
use std::ptr::NonNull;

/// A tensor over the array's elements, once their pending work has ended. It holds a claim until
/// its deleter is called, which any thread may do.
#[inline]
pub fn export(cr: &mut OCamlRuntime, array: OCamlRef<OCamlArray>) -> Result<NonNull<c_void>> {
    let mut exception = 0;
    // SAFETY: the lock is held, and `cr` is borrowed mutably, since the call may collect. It leaves
    // a current exception if it returns null.
    unsafe {
        NonNull::new(sys::nx_dlpack_export(cr.get(array).raw(), &mut exception))
            .ok_or_else(|| Error::raised(cr, exception))
    }
}

/// The `Nx_array.any` over a tensor's elements. Unless it fails, it takes the tensor over, and will
/// call the deleter on a thread of the library's.
///
/// # Safety
/// The tensor's pointers are null or valid, and so are the elements that it describes, until its
/// deleter is called. The producer's work on a GPU has ended, or is on the default stream.
#[inline]
pub unsafe fn import(
    cr: &mut OCamlRuntime,
    tensor: NonNull<c_void>,
) -> Result<OCaml<'_, OCamlArray>> {
    let mut exception = 0;
    // SAFETY: the caller's promise; the rest is as in `export`.
    unsafe {
        match sys::nx_dlpack_import(tensor.as_ptr(), &mut exception) {
            ocaml_sys::UNIT => Err(Error::raised(cr, exception)),
            array => Ok(OCaml::new(cr, array)),
        }
    }
}
