//! A GPU's primary context, which other libraries in the process may share.

use crate::driver::{COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR, Driver, Handle};
use crate::nvrtc::Target;
use nx_array_core::{Result, invalid, require};

/// How many GPUs there are. 0 without a driver.
pub fn count() -> usize {
    let mut count = 0;
    if let Ok(driver) = Driver::get() {
        // SAFETY: it writes one integer.
        unsafe { (driver.cuDeviceGetCount)(&mut count) };
    }
    count as usize
}

#[derive(Clone, Copy)]
pub(crate) struct Context {
    driver: &'static Driver,
    handle: Handle,
    pub target: Target,
}

impl Context {
    /// The context is retained for good.
    pub(crate) fn open(index: i64) -> Result<Context> {
        let driver = Driver::get().map_err(|why| invalid!("there is no GPU {index}: {why}"))?;
        require!((index as usize) < count(), "there is no GPU {index}: CUDA sees {}", count());
        let (mut device, mut handle, mut major, mut minor, mut version) = (0, 0, 0, 0, 0);
        let attribute = driver.cuDeviceGetAttribute;
        // SAFETY: each writes one value.
        unsafe {
            driver.check((driver.cuDriverGetVersion)(&mut version))?;
            driver.check((driver.cuDeviceGet)(&mut device, index as i32))?;
            driver.check(attribute(&mut major, COMPUTE_CAPABILITY_MAJOR, device))?;
            driver.check(attribute(&mut minor, COMPUTE_CAPABILITY_MINOR, device))?;
            driver.check((driver.cuDevicePrimaryCtxRetain)(&mut handle, device))?;
        }
        let driver_version = (version / 1000, version % 1000 / 10);
        let target = Target { architecture: 10 * major + minor, driver_version };
        Ok(Context { driver, handle, target })
    }

    /// Runs `work` with this context current. The thread's own context, which may be another
    /// library's, is current again afterwards.
    pub(crate) fn inside<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        // SAFETY: the context is retained for good.
        self.driver.check(unsafe { (self.driver.cuCtxPushCurrent_v2)(self.handle) })?;
        let outcome = work();
        // SAFETY: it writes one handle.
        unsafe { (self.driver.cuCtxPopCurrent_v2)(&mut 0) };
        Ok(outcome)
    }

    pub(crate) fn call(&self, call: impl FnOnce(&Driver) -> i32) -> Result<()> {
        self.driver.check(self.inside(|| call(self.driver))?)
    }

    /// The value that a call writes.
    pub(crate) fn get<T: Default>(&self, call: impl FnOnce(&Driver, &mut T) -> i32) -> Result<T> {
        let mut value = T::default();
        self.call(|driver| call(driver, &mut value)).map(|()| value)
    }

    /// Whether the work that a call asks after has ended.
    pub(crate) fn query(&self, call: impl FnOnce(&Driver) -> i32) -> Result<bool> {
        self.driver.has_ended(self.inside(|| call(self.driver))?)
    }
}
