//! Commands that are kept for later.

use nx_array_core::Result;
use nx_array_cpu::Host;
use nx_array_device::{Call, Code, Command, Device, Fault, Queue};
use nx_array_kernel::Geometry;

/// The options favour compile time, since a suite compiles hundreds of kernels and runs each on
/// little data. Linking with the C library would take a third of that time, and the process has it
/// already.
pub(crate) static HOST: Host = Host::new(&["-O0", "-pipe", "-nostdlib"]);

/// A command that owns what a launch could only borrow.
pub(crate) enum Task {
    Launch { code: Code, geometry: Geometry, words: Vec<u64>, fault: u64 },
    Other(Command<'static>),
}

impl Task {
    pub(crate) fn of(command: Command) -> Task {
        match command {
            Command::Launch(Call { code, geometry, words, fault }) => {
                Task::Launch { code: code.clone(), geometry, words: words.to_vec(), fault }
            }
            Command::Clear { address, len } => Task::Other(Command::Clear { address, len }),
            Command::Copy { direction, to, from, len } => {
                Task::Other(Command::Copy { direction, to, from, len })
            }
            Command::Multiply(_) => unreachable!("it offers no product"),
            Command::Trap => Task::Other(Command::Trap),
        }
    }

    /// # Safety
    /// The command was submitted, and has not run.
    pub(crate) unsafe fn run(self) -> Result<()> {
        // Even a kernel that checks no access needs somewhere to say that it found no memory.
        let mut unasked = Fault::default();
        let command = match self {
            Task::Launch { ref code, geometry, ref words, fault } => {
                let fault = if fault == 0 { unasked.address() } else { fault };
                Command::Launch(Call { code, geometry, words, fault })
            }
            Task::Other(command) => command,
        };
        // SAFETY: the promise of whoever submitted it.
        unsafe { HOST.submit(Queue::MAIN, command) }?;
        if unasked.has_happened() { Err(nx_array_core::Error::OutOfMemory) } else { Ok(()) }
    }
}
