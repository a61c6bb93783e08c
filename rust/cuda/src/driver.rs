//! The few functions of the driver's API that are used. All are as old as CUDA 11.

use nx_array_core::{Error, Result};
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::OnceLock;

/// A context, stream, event, module or function. 0 is the default stream.
pub(crate) type Handle = usize;

/// Defines a table of C functions that return a status, and how to fill it from a library.
macro_rules! api {
    ($table:ident { $($name:ident($($parameter:ty),*);)* }) => {
        #[allow(non_snake_case)]
        pub(crate) struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> std::ffi::c_int,)*
        }

        impl $table {
            /// The library stays loaded for good.
            fn load(path: &str) -> Result<$table, String> {
                // SAFETY: these are NVIDIA's libraries, and the signatures those of their headers.
                unsafe {
                    let library = libloading::Library::new(path)
                        .map_err(|_| format!("cannot load {path}"))?;
                    let too_old = |name| format!("{path} is too old to have {name}");
                    let table = $table {$(
                        $name: *library
                            .get(stringify!($name))
                            .map_err(|_| too_old(stringify!($name)))?,
                    )*};
                    std::mem::forget(library);
                    Ok(table)
                }
            }
        }
    };
}
pub(crate) use api;

api!(Driver {
    cuInit(c_uint);
    cuGetErrorString(c_int, *mut *const c_char);
    cuDriverGetVersion(*mut c_int);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemHostAlloc(*mut usize, usize, c_uint);
    cuMemsetD8Async(u64, u8, usize, Handle);
    cuMemcpyHtoDAsync_v2(u64, u64, usize, Handle);
    cuMemcpyDtoHAsync_v2(u64, u64, usize, Handle);
    cuMemcpyDtoDAsync_v2(u64, u64, usize, Handle);
    cuStreamCreate(*mut Handle, c_uint);
    cuStreamQuery(Handle);
    cuStreamSynchronize(Handle);
    cuEventCreate(*mut Handle, c_uint);
    cuEventRecord(Handle, Handle);
    cuEventQuery(Handle);
    cuModuleLoadData(*mut Handle, *const u8);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle,
        *mut *const u64, *mut *const u64
    );
});

pub(crate) const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
pub(crate) const COMPUTE_CAPABILITY_MINOR: c_int = 76;
pub(crate) const STREAM_NON_BLOCKING: c_uint = 1;
pub(crate) const EVENT_DISABLE_TIMING: c_uint = 2;
const OUT_OF_MEMORY: c_int = 2;
const NOT_READY: c_int = 600;
const LAUNCH_OUT_OF_RESOURCES: c_int = 701;

/// What to look into, for the errors that come of how the machine or the process is set up.
fn advice_on_set_up(status: c_int) -> Option<&'static str> {
    Some(match status {
        3 | 4 => {
            "CUDA is not running here. A forked child cannot use a GPU that its parent started"
        }
        46 | 216 => "another process may have the GPU to itself",
        200 | 209 | 218 | 221..=223 | 300..=303 | 500 => "NVRTC may not suit the driver or the GPU",
        34 | 100..=102 | 304 | 800..=805 | 807..=809 => "check the driver's installation",
        _ => return None,
    })
}

impl Driver {
    /// The driver, started, or why there is none.
    pub(crate) fn get() -> Result<&'static Driver, &'static str> {
        static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();
        let start = || {
            let driver =
                Driver::load("libcuda.so.1").map_err(|why| format!("no CUDA driver: {why}"))?;
            // SAFETY: it takes no pointer.
            match unsafe { (driver.cuInit)(0) } {
                0 => Ok(driver),
                status => {
                    Err(format!("the CUDA driver does not start: {}", driver.explain(status)))
                }
            }
        };
        DRIVER.get_or_init(start).as_ref().map_err(String::as_str)
    }

    fn explain(&self, status: c_int) -> String {
        let mut text = c"unknown error".as_ptr();
        // SAFETY: the driver gives a static string, or NULL.
        let text = unsafe {
            (self.cuGetErrorString)(status, &mut text);
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        format!("{} (CUDA error {status})", text.to_string_lossy())
    }

    /// A fault is sticky: every later call in the context reports it, so all its work is lost.
    pub(crate) fn check(&self, status: c_int) -> Result<()> {
        match status {
            0 => Ok(()),
            OUT_OF_MEMORY => Err(Error::OutOfMemory),
            LAUNCH_OUT_OF_RESOURCES => {
                Err(Error::Invalid(format!("{}: use a smaller group", self.explain(status)).into()))
            }
            _ => Err(match (self.explain(status), advice_on_set_up(status)) {
                (cause, Some(advice)) => Error::SetUp(format!("{cause}: {advice}").into()),
                (cause, None) => Error::Lost(format!("the GPU has failed: {cause}").into()),
            }),
        }
    }

    /// The answer of a query: whether the work has ended.
    pub(crate) fn has_ended(&self, status: c_int) -> Result<bool> {
        if status == NOT_READY { Ok(false) } else { self.check(status).map(|()| true) }
    }
}
