//! Commands that are kept for later.

use nx_array_core::Result;
use nx_array_cpu::Host;
use nx_array_device::{Call, Command, Device, Fault, Queue};

/// The options favour compile time, since a suite compiles hundreds of kernels and runs each on
/// little data. Linking with the C library would take a third of that time, and the process has it
/// already.
pub(crate) static HOST: Host = Host::new(&["-O0", "-pipe", "-nostdlib"]);

/// A command, and an owned copy of a launch's words, which the command could only borrow.
pub(crate) struct Task(Command<'static>, Vec<u64>);

impl Task {
    pub(crate) fn of(command: Command) -> Task {
        match command {
            Command::Launch(Call { code, geometry, words, fault }) => {
                Task(Command::Launch(Call { code, geometry, words: &[], fault }), words.to_vec())
            }
            Command::Clear { address, len } => Task(Command::Clear { address, len }, Vec::new()),
            Command::Copy { direction, to, from, len } => {
                Task(Command::Copy { direction, to, from, len }, Vec::new())
            }
            Command::Trap => Task(Command::Trap, Vec::new()),
        }
    }

    /// # Safety
    /// The command was submitted, and has not run.
    pub(crate) unsafe fn run(self) -> Result<()> {
        // Even a kernel that checks no access needs somewhere to say that it found no memory.
        let mut unasked = Fault::default();
        let command = match self.0 {
            Command::Launch(call) => {
                let fault = if call.fault == 0 { unasked.address() } else { call.fault };
                Command::Launch(Call { words: &self.1, fault, ..call })
            }
            other => other,
        };
        // SAFETY: the promise of whoever submitted it.
        unsafe { HOST.submit(Queue::MAIN, command) }?;
        if unasked.has_happened() { Err(nx_array_core::Error::OutOfMemory) } else { Ok(()) }
    }
}
