//! A caller with no OCaml, and arrays to give it.
#![allow(dead_code, reason = "each suite uses a part")]

use nx_array_core::element::Scalar;
use nx_array_core::{Error, Result};
use nx_array_dispatch::{Caller, Heap, allocate, copies, gpus};
use nx_array_memory::door::slots;
use nx_array_memory::{Array, Door, Location};

/// Checks that the lock is used in turns, and counts what it is asked for.
#[derive(Default)]
pub struct Tester {
    is_released: bool,
    is_hastened: bool,
    pub has_small_heap: bool,
    pub releases: usize,
    pub collections: usize,
    /// Dropped by the next collection.
    pub garbage: Vec<Array>,
    /// Whether a signal handler is waiting to raise.
    pub has_signal: bool,
}

impl Caller for Tester {
    unsafe fn release(&mut self) {
        assert!(!std::mem::replace(&mut self.is_released, true));
        self.releases += 1;
    }

    unsafe fn retake(&mut self) {
        assert!(std::mem::take(&mut self.is_released));
    }

    fn run_handlers(&mut self) -> Result<()> {
        assert!(!self.is_released);
        if std::mem::take(&mut self.has_signal) { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn collect(&mut self) -> Result<()> {
        assert!(!self.is_released);
        self.collections += 1;
        self.garbage.clear();
        Ok(())
    }

    fn collect_young(&mut self) {
        assert!(!self.is_released);
        if std::mem::take(&mut self.is_hastened) {
            self.collect().unwrap();
        }
    }

    /// Its collector lags: only a whole cycle at once moves it.
    fn hasten_major(&mut self, cycles: f64) {
        self.is_hastened = self.is_hastened || (self.has_small_heap && cycles >= 0.9);
    }

    /// Unless it is small, it is so large that only running out of memory collects.
    fn heap(&mut self) -> Heap {
        let bytes = if self.has_small_heap { 1 << 16 } else { 1 << 60 };
        Heap { bytes, own_bytes: bytes, cycles: self.collections as i64 }
    }
}

impl Tester {
    /// Runs `call` on a door that has `out`, if there is one, and then the inputs.
    pub fn call<T>(
        &mut self,
        out: Option<&Array>,
        inputs: &[&Array],
        call: impl FnOnce(&mut Tester, &mut Door) -> Result<T>,
    ) -> Result<T> {
        let mut slots = slots::<4>();
        let mut door = Door::new(&mut slots);
        out.iter().for_each(|out| door.push(out, true));
        inputs.iter().for_each(|input| door.push(input, false));
        call(self, &mut door)
    }

    pub fn moved(&mut self, array: &Array, location: Location) -> Array {
        self.call(None, &[array], |it, door| copies::to_device(it, door, location)).unwrap()
    }

    pub fn array<T: Scalar>(&mut self, location: Location, shape: &[i64], values: &[T]) -> Array {
        let array = allocate::array(self, Location::Host, T::DTYPE, shape).unwrap();
        assert_eq!(array.layout().numel(), values.len() as i64);
        // SAFETY: the array is fresh, and has that many elements.
        unsafe { (array.buffer().address() as *mut T).copy_from(values.as_ptr(), values.len()) };
        self.moved(&array, location)
    }

    pub fn values<T: Scalar>(&mut self, array: &Array) -> Vec<T> {
        let copy = self.moved(array, Location::Host);
        assert_eq!(copy.dtype(), T::DTYPE);
        let (start, len) = (copy.buffer().address() as *const T, copy.layout().numel() as usize);
        // SAFETY: the copy is contiguous, and nobody else has it.
        unsafe { std::slice::from_raw_parts(start, len) }.to_vec()
    }
}

pub fn simulated(capacity: usize) -> Location {
    Location::Gpu(gpus::simulate(capacity).unwrap())
}

pub fn every_device() -> [Location; 2] {
    [Location::Host, simulated(64 << 20)]
}
