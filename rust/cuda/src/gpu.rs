//! One GPU, and the code loaded on it.

use crate::driver::{COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR, Driver, Handle};
use crate::{lane, nvrtc, pool, timeline};
use nx_array_core::{Result, invalid, require};
use nx_array_kernel::launch::Variants;
use parking_lot::Mutex;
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
    architecture: i32,
    pub(crate) pool: Mutex<pool::Idle>,
    pub(crate) lanes: Mutex<Vec<lane::Parts>>,
    pub(crate) timeline: Mutex<timeline::Timeline>,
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
        let (mut device, mut context, mut major, mut minor) = (0, 0, 0, 0);
        // SAFETY: each writes one value.
        unsafe {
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
            architecture: 10 * major + minor,
            pool: Mutex::default(),
            lanes: Mutex::default(),
            timeline: Mutex::default(),
            functions: Variants::default(),
            built_ins: Variants::default(),
        }))
    }

    pub fn device(&self) -> nx_array_core::Device {
        nx_array_core::Device::Cuda(self.index)
    }

    /// Makes this GPU the thread's, and returns the status of a call to the driver.
    pub(crate) fn status(&self, call: impl FnOnce(&Driver) -> i32) -> i32 {
        // SAFETY: the context is retained for good.
        match unsafe { (self.driver.cuCtxSetCurrent)(self.context) } {
            0 => call(self.driver),
            failed => failed,
        }
    }

    pub(crate) fn call(&self, call: impl FnOnce(&Driver) -> i32) -> Result<()> {
        self.driver.check(self.status(call))
    }

    /// The function `entry` of a source, compiled unless it is in a cache.
    pub(crate) fn load(&self, text: &str, entry: &str) -> Result<Handle> {
        self.functions.get(text.into(), || {
            let (cubin, name) = (
                nvrtc::cubin(text, self.architecture)?,
                CString::new(entry).expect("an identifier"),
            );
            let (mut module, mut function) = (0, 0);
            // SAFETY: the image is a whole cubin, and each call writes one handle.
            unsafe {
                self.call(|driver| (driver.cuModuleLoadData)(&mut module, cubin.as_ptr()))?;
                self.call(|driver| {
                    (driver.cuModuleGetFunction)(&mut function, module, name.as_ptr())
                })?;
            }
            Ok(function)
        })
    }
}
