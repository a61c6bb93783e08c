//! One GPU, and the code loaded on it.

use crate::driver::{COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR, Driver, Handle};
use crate::{lane, nvrtc, pool, timeline};
use nx_array_core::process::Lock;
use nx_array_core::{Error, Result, invalid, require};
use nx_array_kernel::launch::Variants;
use std::ffi::CString;
use std::sync::OnceLock;
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Release},
};

pub struct Gpu {
    pub(crate) index: u32,
    pub(crate) driver: &'static Driver,
    context: Handle,
    target: nvrtc::Target,
    pub(crate) pool: Lock<pool::Idle>,
    pub(crate) lanes: Lock<Vec<lane::Parts>>,
    pub(crate) timeline: Lock<timeline::Timeline>,
    /// By source. Code is never unloaded.
    functions: Variants<String>,
    pub(crate) built_ins: Variants<Vec<i64>>,
}

fn all() -> &'static [OnceLock<Gpu>] {
    static ALL: OnceLock<Vec<OnceLock<Gpu>>> = OnceLock::new();
    ALL.get_or_init(|| {
        let mut count = 0;
        if let Ok(driver) = Driver::get() {
            // SAFETY: it writes one integer.
            unsafe { (driver.cuDeviceGetCount)(&mut count) };
        }
        (0..count).map(|_| OnceLock::new()).collect()
    })
}

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// Whether any GPU has been started.
#[inline]
pub fn is_in_use() -> bool {
    IS_IN_USE.load(Acquire)
}

/// 0 without a driver.
pub fn count() -> usize {
    all().len()
}

impl Gpu {
    /// Starts the GPU on first use.
    #[inline]
    pub fn get(index: i64) -> Result<&'static Gpu> {
        match all().get(index as usize).and_then(OnceLock::get) {
            Some(gpu) => Ok(gpu),
            None => Gpu::open(index),
        }
    }

    fn open(index: i64) -> Result<&'static Gpu> {
        let driver = Driver::get().map_err(|why| invalid!("there is no GPU {index}: {why}"))?;
        require!((index as usize) < count(), "there is no GPU {index}: CUDA sees {}", count());
        let (mut device, mut context, mut major, mut minor, mut version) = (0, 0, 0, 0, 0);
        // SAFETY: each writes one value.
        unsafe {
            driver.check((driver.cuDriverGetVersion)(&mut version))?;
            driver.check((driver.cuDeviceGet)(&mut device, index as i32))?;
            driver.check((driver.cuDeviceGetAttribute)(
                &mut major,
                COMPUTE_CAPABILITY_MAJOR,
                device,
            ))?;
            driver.check((driver.cuDeviceGetAttribute)(
                &mut minor,
                COMPUTE_CAPABILITY_MINOR,
                device,
            ))?;
            driver.check((driver.cuDevicePrimaryCtxRetain)(&mut context, device))?;
        }
        IS_IN_USE.store(true, Release);
        Ok(all()[index as usize].get_or_init(|| Gpu {
            index: index as u32,
            driver,
            context,
            target: nvrtc::Target {
                architecture: 10 * major + minor,
                driver_version: (version / 1000, version % 1000 / 10),
            },
            pool: Lock::default(),
            lanes: Lock::default(),
            timeline: Lock::default(),
            functions: Variants::default(),
            built_ins: Variants::default(),
        }))
    }

    pub fn device(&self) -> nx_array_core::Device {
        nx_array_core::Device::Cuda(self.index)
    }

    /// The status of a call to the driver on this GPU. The thread's context, which may be another
    /// library's, is current again afterwards.
    pub(crate) fn status(&self, call: impl FnOnce(&Driver) -> i32) -> i32 {
        // SAFETY: the context is retained for good.
        match unsafe { (self.driver.cuCtxPushCurrent_v2)(self.context) } {
            0 => {
                let status = call(self.driver);
                // SAFETY: it writes one handle.
                unsafe { (self.driver.cuCtxPopCurrent_v2)(&mut 0) };
                status
            }
            failed => failed,
        }
    }

    /// Code, streams and a launch's local memory need room on the card too. So whichever call finds
    /// none is tried again, once the pool has given its idle blocks back.
    pub(crate) fn call(&self, mut call: impl FnMut(&Driver) -> i32) -> Result<()> {
        let mut attempt = || self.driver.check(self.status(&mut call));
        match attempt() {
            Err(Error::OutOfMemory) => self.empty_pool().and_then(|()| attempt()),
            outcome => outcome,
        }
    }

    /// The function `entry` of a source, compiled unless it is in a cache.
    pub(crate) fn load(&self, text: &str, entry: &str) -> Result<Handle> {
        let name = CString::new(entry).expect("an identifier");
        let load_cubin = |cubin: &[u8]| {
            let (mut module, mut function) = (0, 0);
            // SAFETY: the image is a whole cubin, and each call writes one handle.
            unsafe {
                self.call(|driver| (driver.cuModuleLoadData)(&mut module, cubin.as_ptr()))?;
                self.call(|driver| {
                    (driver.cuModuleGetFunction)(&mut function, module, name.as_ptr())
                })?;
            }
            Ok(function)
        };
        self.functions.get(text.into(), || self.target.load(text, load_cubin))
    }
}
