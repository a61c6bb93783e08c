//! Compiled code, which stays loaded while a kernel may need it.

use nx_array_core::Result;
use nx_array_memory::process::Lock;
use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A program that builds the same kernel again and again should not load it each time.
const MOST_IDLE: usize = 256;

/// A compiled entry point. Only the device that made it knows what is inside.
#[derive(Clone)]
pub struct Code(Arc<dyn Any + Send + Sync>);

impl Code {
    /// # Panics
    /// If the device's [`Loaded`] did not make it of a `T`.
    #[inline]
    pub fn get<T: Any>(&self) -> &T {
        self.0.downcast_ref().expect("the code is this device's")
    }
}

/// A device's code, by its source. It holds all of it, so that code is unloaded only here, and
/// never by a finaliser.
#[derive(Default)]
pub struct Loaded(Lock<Table>);

#[derive(Default)]
struct Table {
    /// Each with the count of `requests` when it was last asked for.
    codes: BTreeMap<String, (u64, Code)>,
    requests: u64,
}

impl Table {
    fn find(&mut self, source: &str) -> Option<Code> {
        self.requests += 1;
        let (last_asked, code) = self.codes.get_mut(source)?;
        *last_asked = self.requests;
        Some(code.clone())
    }

    /// Takes the code that nothing else holds, but for the newest of it.
    fn take_surplus(&mut self) -> Vec<Code> {
        let idle = self.codes.iter().filter(|(_, (_, code))| Arc::strong_count(&code.0) == 1);
        let mut idle: Vec<_> =
            idle.map(|(source, (last_asked, _))| (*last_asked, source)).collect();
        idle.sort_unstable();
        idle.truncate(idle.len().saturating_sub(MOST_IDLE));
        let oldest: Vec<String> = idle.into_iter().map(|(_, source)| source.clone()).collect();
        oldest.iter().filter_map(|source| Some(self.codes.remove(source)?.1)).collect()
    }
}

impl Loaded {
    pub const fn new() -> Loaded {
        Loaded(Lock::new(Table { codes: BTreeMap::new(), requests: 0 }))
    }

    /// Dropping what `load` gives must unload it.
    pub fn get<T: Any + Send + Sync>(
        &self,
        source: &str,
        load: impl FnOnce() -> Result<T>,
    ) -> Result<Code> {
        if let Some(code) = self.0.lock().find(source) {
            return Ok(code);
        }
        let surplus = self.0.lock().take_surplus();
        drop(surplus);
        let fresh = Code(Arc::new(load()?));
        // Another thread may have loaded the same meanwhile. Ours then drops, after the lock.
        let table = &mut *self.0.lock();
        let entry = table.codes.entry(source.into());
        Ok(entry.or_insert_with(|| (table.requests, fresh.clone())).1.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use nx_array_core::Error;

    #[test]
    fn only_old_code_that_nothing_holds_is_unloaded() {
        let (loaded, copies) = (Loaded::new(), Arc::new(()));
        let get = |k: usize| loaded.get(&k.to_string(), || Ok(copies.clone())).unwrap();
        let is_loaded =
            |k: usize| loaded.get::<()>(&k.to_string(), || Err(Error::OutOfMemory)).is_ok();
        let _held = get(0);
        for k in 1..1000 {
            get(k);
            get(1);
        }
        assert_eq!([0, 1, 2, 999].map(is_loaded), [true, true, false, true]);
        assert_eq!(Arc::strong_count(&copies), 1 + 1 + MOST_IDLE);
    }
}
