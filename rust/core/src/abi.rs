//! What kernels and the library share of `nx_array.h`: operands, codes, and the part of a
//! descriptor that kernels read.
//!
//! Kernels allocate descriptors and the installed library fills them. The two may be of different
//! releases, so nothing here may ever change.

use crate::MAX_RANK;
use std::ffi::c_int;
use std::mem::{MaybeUninit, offset_of};
use std::slice;

/// What `nx_try_read` and `nx_try_read_each` return when they leave an exception.
pub const RAISED: c_int = -1;
/// What `nx_array_dtype` and `nx_array_layout` return for a value that is not an array.
pub const NOT_AN_ARRAY: c_int = -1;

/// `nx_operand`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Operand {
    /// An OCaml value.
    pub array: isize,
    pub dtype: c_int,
    pub written: c_int,
}

/// The documented fields of `nx_array`.
#[repr(C)]
pub struct PublicFields {
    pub base: *mut u8,
    pub dtype: i32,
    pub bits: i32,
    pub rank: i32,
    pub flags: i32,
    pub offset: i64,
    pub dim: [MaybeUninit<i64>; 2 * MAX_RANK],
    pub alias: i32,
}

/// `nx_array`, as anyone but the library that filled it must see it.
#[repr(C)]
pub struct OpaqueDescriptor {
    pub public: PublicFields,
    private: [MaybeUninit<i64>; 16],
}

const _: () = {
    assert!(offset_of!(PublicFields, offset) == 24 && offset_of!(PublicFields, alias) == 544);
    assert!(offset_of!(OpaqueDescriptor, private) == 552 && size_of::<OpaqueDescriptor>() == 680);
};

// SAFETY: `base` is only an address.
unsafe impl Sync for PublicFields {}

impl PublicFields {
    /// The extents and the strides.
    ///
    /// # Safety
    /// The door filled these fields.
    #[inline]
    pub unsafe fn dims(&self) -> (&[i64], &[i64]) {
        let (dims, rank) = (self.dim.as_ptr().cast::<i64>(), self.rank as usize);
        assert!(rank <= MAX_RANK);
        // SAFETY: the door wrote twice that many.
        unsafe { (slice::from_raw_parts(dims, rank), slice::from_raw_parts(dims.add(rank), rank)) }
    }
}
