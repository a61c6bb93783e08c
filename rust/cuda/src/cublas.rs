//! Matrix products by cuBLAS, which is loaded the first time that one is wanted.

use crate::context::Context;
use crate::driver::{Handle, api};
use nx_array_core::{Dtype, Error, Result};
use nx_array_device::{Dense, DenseProduct};
use nx_array_memory::process::Lock;
use std::ffi::{c_int, c_void};

api!(Api {
    cublasCreate_v2(*mut Handle);
    cublasSetMathMode(Handle, c_int);
    cublasGemmStridedBatchedEx(
        Handle, c_int, c_int, c_int, c_int, c_int, *const c_void,
        u64, c_int, c_int, i64, u64, c_int, c_int, i64, *const c_void, u64, c_int, c_int, i64,
        c_int, c_int, c_int
    );
    cublasGemmBatchedEx(
        Handle, c_int, c_int, c_int, c_int, c_int, *const c_void,
        u64, c_int, c_int, u64, c_int, c_int, *const c_void, u64, c_int, c_int,
        c_int, c_int, c_int
    );
});

/// The unversioned ones first: they are the toolkit that the system has chosen.
const PATHS: [&str; 5] = [
    "libcublas.so",
    "/usr/local/cuda/lib64/libcublas.so",
    "libcublas.so.13",
    "libcublas.so.12",
    "libcublas.so.11",
];

/// `CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION`. TF32 is off unless it is asked for.
const WIDE_SUMS: c_int = 16;
const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const DEFAULT_ALGORITHM: c_int = -1;
const ALLOCATION_FAILED: c_int = 3;
const EXECUTION_FAILED: c_int = 13;

/// Its `cudaDataType`.
fn code_of(dtype: Dtype) -> Option<c_int> {
    let known =
        [(Dtype::Float32, 0), (Dtype::Float64, 1), (Dtype::Float16, 2), (Dtype::Bfloat16, 14)];
    known.iter().find(|it| it.0 == dtype).map(|it| it.1)
}

pub(crate) fn takes(context: &Context, factors: Dtype, out: Dtype) -> bool {
    code_of(factors).is_some()
        // Older cards have no instructions for bfloat16.
        && (factors != Dtype::Bfloat16 || context.target.architecture >= 80)
        && (out == factors || (out == Dtype::Float32 && factors.bits() == 16))
}

pub(crate) struct Cublas {
    api: Api,
    /// It works in the default stream, and is never destroyed.
    handle: Lock<Handle>,
}

impl Cublas {
    /// `None` if none is installed that starts on this GPU. After an error, it may yet start.
    pub(crate) fn open(context: &Context) -> Result<Option<Cublas>> {
        for api in PATHS.iter().filter_map(|path| Api::load(path).ok()) {
            let mut handle: Handle = 0;
            // SAFETY: it writes one handle, which the second call is then given.
            let status = context.inside(|| unsafe {
                match (api.cublasCreate_v2)(&mut handle) {
                    0 => (api.cublasSetMathMode)(handle, WIDE_SUMS),
                    failed => failed,
                }
            })?;
            match status {
                0 => return Ok(Some(Cublas { api, handle: Lock::new(handle) })),
                ALLOCATION_FAILED => return Err(Error::OutOfMemory),
                _ => {}
            }
        }
        Ok(None)
    }

    /// # Safety
    /// The matrices stay valid until the product has run.
    pub(crate) unsafe fn multiply(&self, context: &Context, product: &DenseProduct) -> Result<()> {
        let DenseProduct { out, left, right, rows, depth, columns, count, table } = *product;
        let (compute, one, zero): (_, *const c_void, *const c_void) = match out.dtype {
            Dtype::Float64 => {
                (COMPUTE_64F, std::ptr::from_ref(&1f64).cast(), std::ptr::from_ref(&0f64).cast())
            }
            _ => (COMPUTE_32F, std::ptr::from_ref(&1f32).cast(), std::ptr::from_ref(&0f32).cast()),
        };
        let code = |it: Dense| code_of(it.dtype).expect("it takes the dtype");
        let [flips_left, flips_right] = [left, right].map(|it| c_int::from(it.is_transposed));
        #[rustfmt::skip]
        let status = context.inside(|| {
            let (handle, list) = (self.handle.lock(), |k: u64| 8 * k * count as u64);
            // SAFETY: the caller's promise, and the two factors are constants.
            unsafe {
                match table {
                    None => (self.api.cublasGemmStridedBatchedEx)(
                        *handle, flips_left, flips_right, rows, columns, depth, one,
                        left.address, code(left), left.pitch, left.step,
                        right.address, code(right), right.pitch, right.step, zero,
                        out.address, code(out), out.pitch, out.step,
                        count, compute, DEFAULT_ALGORITHM,
                    ),
                    Some(table) => (self.api.cublasGemmBatchedEx)(
                        *handle, flips_left, flips_right, rows, columns, depth, one,
                        table + list(1), code(left), left.pitch,
                        table + list(2), code(right), right.pitch, zero,
                        table, code(out), out.pitch,
                        count, compute, DEFAULT_ALGORITHM,
                    ),
                }
            }
        })?;
        match status {
            0 => Ok(()),
            ALLOCATION_FAILED => Err(Error::OutOfMemory),
            EXECUTION_FAILED => Err(Error::Lost("the GPU has failed: cuBLAS could not run".into())),
            _ => Err(Error::SetUp(
                format!("cuBLAS failed with status {status}: it may not suit this GPU").into(),
            )),
        }
    }
}
