//! What a kernel records of the first access that it finds out of bounds.

use nx_array_core::{Error, Result, invalid};
use nx_array_kernel::access::Analysis;
use nx_array_kernel::{Program, analyse};
use std::sync::atomic::AtomicI64;

/// As `nx_inside` writes it, in the emitter's prelude.
#[derive(Default)]
#[repr(C)]
pub struct Fault {
    /// The access's number plus one, 0 for no fault, or -1 if the kernel found no memory.
    access: AtomicI64,
    index: AtomicI64,
}

impl Fault {
    pub fn address(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    pub fn has_happened(&mut self) -> bool {
        *self.access.get_mut() != 0
    }

    /// [`Fault::report`] for one of the library's programs, which is only written again if it has
    /// faulted.
    pub fn report_in(mut self, program: impl FnOnce() -> Result<Program>) -> Result<()> {
        if !self.has_happened() {
            return Ok(());
        }
        let program = program()?;
        self.report(&program, &analyse(&program))
    }

    /// The error for it, if there was one.
    pub fn report(self, program: &Program, analysis: &Analysis) -> Result<()> {
        match self.access.into_inner() {
            0 => Ok(()),
            ..0 => Err(Error::OutOfMemory),
            number => Err(invalid!(
                "in kernel {:?}, {} was out of bounds, at index {}",
                program.name,
                analysis.accesses[number as usize - 1].element,
                self.index.into_inner()
            )),
        }
    }
}
