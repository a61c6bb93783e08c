//! Finding compiled code again without emitting its source.

use crate::code::Code;
use crate::device::Device;
use nx_array_core::Result;
use nx_array_memory::process::Lock;
use nx_array_memory::quota::{COMPILED_KERNELS, Share};
use std::collections::BTreeMap;

/// Code, by whatever it was compiled for.
pub struct Variants<K>(Lock<BTreeMap<K, (Code, Share)>>);

impl<K> Default for Variants<K> {
    fn default() -> Self {
        Variants(Lock::new(BTreeMap::new()))
    }
}

impl<K: Ord> Variants<K> {
    pub fn get(&self, key: K, compile: impl FnOnce() -> Result<Code>) -> Result<Code> {
        if let Some((code, _)) = self.0.lock().get(&key) {
            return Ok(code.clone());
        }
        let code = compile()?;
        self.0.lock().insert(key, (code.clone(), COMPILED_KERNELS.take(1)));
        Ok(code)
    }
}

/// Tells a device from every other, in a key.
pub fn identity(device: &'static dyn Device) -> i64 {
    std::ptr::from_ref(device).addr() as i64
}
