//! What `dlpack.h` defines, as of its version 1.3.
//!
//! Its enumerations are plain integers here, where the crate `dlpk` has Rust's. A tensor may bring
//! any number, and an unlisted one in a Rust enumeration would be undefined behaviour.

use nx_array_core::dtype::DTYPES;
use nx_array_core::{Dtype, Kind};
use std::ffi::c_void;

pub(super) const VERSION: [u32; 2] = [1, 3];
pub(super) const READ_ONLY: u64 = 1;
/// Each element of less than 8 bits has a byte to itself.
pub(super) const PADDED: u64 = 4;

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct DataType {
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Tensor {
    pub data: *mut c_void,
    pub device_type: i32,
    pub device_id: i32,
    pub ndim: i32,
    pub dtype: DataType,
    pub shape: *const i64,
    pub strides: *const i64,
    pub byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
pub struct ManagedTensor {
    pub(super) version: [u32; 2],
    pub(super) context: *mut c_void,
    pub(super) deleter: Option<unsafe extern "C-unwind" fn(*mut ManagedTensor)>,
    pub(super) flags: u64,
    pub(super) tensor: Tensor,
}

impl DataType {
    pub(super) fn of(dtype: Dtype) -> DataType {
        let code = match (dtype, dtype.kind()) {
            (Dtype::Bfloat16, _) => 4,
            (Dtype::Float8E4m3fn, _) => 10,
            (Dtype::Float8E5m2, _) => 12,
            (Dtype::Float8E8m0fnu, _) => 14,
            (Dtype::Float4E2m1fn, _) => 17,
            (_, Kind::Signed) => 0,
            (_, Kind::Unsigned) => 1,
            (_, Kind::Float) => 2,
            (_, Kind::Complex) => 5,
            (_, Kind::Boolean) => 6,
        };
        DataType { code, bits: dtype.bits() as u8, lanes: 1 }
    }

    /// The dtype of one lane.
    pub(super) fn dtype(self) -> Option<Dtype> {
        let is_this = |it: DataType| (it.code, it.bits) == (self.code, self.bits);
        DTYPES.into_iter().find(|&dtype| is_this(DataType::of(dtype)))
    }
}
