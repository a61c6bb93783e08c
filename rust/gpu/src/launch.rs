//! Launching kernels: users', and the library's own.

use crate::gpu::Gpu;
use crate::hardware::GROUP;
use nx_array_core::{Result, View};
use nx_array_device::{Call, Command, Fault, Launch, Queue, Variants};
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

/// A kernel that the library writes, and compiles the first time that its key is seen.
pub(crate) struct Generated<'a> {
    /// Where its code is kept.
    pub variants: &'a Variants<Vec<i64>>,
    /// All that its code depends on.
    pub key: Vec<i64>,
    pub generate: &'a dyn Fn() -> Result<Program>,
}

/// How a generated kernel is submitted.
#[derive(Clone, Copy)]
pub(crate) enum Submission {
    In(Queue),
    /// In the main queue. It computes for long, however few bytes it touches.
    Long,
    /// In the main queue. It may fault, so the launch waits for it and reports that.
    Checked,
}

impl Gpu {
    /// Launches `groups` whole groups along x.
    ///
    /// # Safety
    /// As for [`Gpu::submit`].
    pub(crate) unsafe fn launch_generated(
        &'static self,
        Generated { variants, key, generate }: Generated,
        groups: i64,
        words: &[u64],
        touches: &[Touch],
        submission: Submission,
    ) -> Result<()> {
        let code = variants.get(key, || {
            let source = emit::kernel(&generate()?, self.device.dialect(), Checks::Private)?;
            self.retrying(|| self.device.compile(&source))
        })?;
        let geometry = Geometry { grid: [groups * GROUP, 1, 1], group: [GROUP, 1, 1] };
        let call = Call { code: &code, geometry, words, fault: 0 };
        // SAFETY: the caller's promise.
        unsafe {
            match submission {
                Submission::In(queue) => self.submit(queue, Command::Launch(call), touches),
                Submission::Long => self.submit_to_main(Command::Launch(call), touches, true),
                Submission::Checked => self.run_checked(call, touches)?.report_in(generate),
            }
        }
    }

    /// Runs a kernel that checks some accesses, to its end.
    ///
    /// # Safety
    /// As for [`Gpu::submit`].
    unsafe fn run_checked(&'static self, call: Call, touches: &[Touch]) -> Result<Fault> {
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
