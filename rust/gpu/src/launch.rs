//! Launching kernels: users', and the library's own.

use crate::gpu::Gpu;
use crate::parameters::GROUP;
use nx_array_core::{Result, View};
use nx_array_device::{Call, Code, Command, Fault, Launch, Queue};
use nx_array_kernel::emit::{self, Checks};
use nx_array_kernel::{Geometry, Program};
use nx_array_memory::ledger::Touch;

/// The sorts of built-in kernel. This is the first word of a key in `Gpu::built_ins`.
#[derive(Clone, Copy)]
pub(crate) enum BuiltIn {
    Conversion,
    Operation,
    Reduction,
    Scan,
    RowKernel,
    Progression,
    /// Its name follows.
    Named,
}

/// A call of one of the library's kernels, as `groups` whole groups along x.
pub(crate) fn in_groups<'a>(code: &'a Code, groups: i64, words: &'a [u64]) -> Call<'a> {
    let geometry = Geometry { grid: [groups * GROUP, 1, 1], group: [GROUP, 1, 1] };
    Call { code, geometry, words, fault: 0 }
}

impl Gpu {
    /// Compiles one of the library's kernels.
    pub(crate) fn compile(&self, program: &Program) -> Result<Code> {
        let source = emit::kernel(program, self.device.dialect(), Checks::Private)?;
        self.retrying(|| self.device.compile(&source))
    }

    /// Runs a kernel that checks some accesses, to its end.
    ///
    /// # Safety
    /// As for [`Gpu::submit`].
    pub(crate) unsafe fn run_checked(
        &'static self,
        call: Call,
        touches: &[Touch],
    ) -> Result<Fault> {
        let (fault, len) = (Fault::default(), size_of::<Fault>());
        let record = self.block(len)?;
        let (to, from) = (fault.address(), record.address);
        // SAFETY: the caller's promise, and both records last until the queue has finished.
        unsafe {
            self.clear(from, len)?;
            self.submit(Queue::MAIN, Command::Launch(Call { fault: from, ..call }), touches)?;
            self.fetch(to, from, len)?;
        }
        Ok(fault)
    }

    /// Starts a user's kernel, whose grid is not empty. `arrays` are the launch's, and are on this
    /// GPU.
    pub fn launch(&'static self, launch: &Launch, arrays: &[View]) -> Result<()> {
        let code = self.retrying(|| launch.code(self.device, || None))?;
        let call = launch.call(&code);
        let touches: Vec<Touch> = arrays.iter().map(Touch::of).collect();
        // SAFETY: the words are the claimed arrays', and each access was proved or is checked.
        unsafe {
            match launch.may_fault() {
                true => launch.report(self.run_checked(call, &touches)?),
                // Its arrays' sizes say nothing of how long it takes.
                false => self.submit_to_main(Command::Launch(call), &touches, true),
            }
        }
    }
}
