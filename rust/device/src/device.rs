//! What a device must do.

use crate::code::Code;
use nx_array_core::{Dtype, Result};
use nx_array_kernel::Geometry;
use nx_array_kernel::emit::{Dialect, Source};
use nx_array_memory::ledger::{Fence, Timeline};

/// Every allocation's address is a multiple of this.
pub const ALIGNMENT: usize = 256;

/// Commands that run in order. Two queues run in no order.
#[derive(Clone, Copy, PartialEq)]
pub struct Queue(pub usize);

impl Queue {
    /// The queue that fences refer to. Every device has it from the start.
    pub const MAIN: Queue = Queue(0);
}

/// One launch of a kernel.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub code: &'a Code,
    pub geometry: Geometry,
    /// The arguments: an address and a length for an array, and the bits of a scalar.
    pub words: &'a [u64],
    /// The address of a zeroed [`Fault`](crate::Fault), if the kernel may record one.
    pub fault: u64,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Within,
    FromHost,
    ToHost,
}

/// A matrix whose columns are runs or, if it is transposed, whose rows are.
#[derive(Clone, Copy)]
pub struct Dense {
    pub address: u64,
    pub dtype: Dtype,
    pub is_transposed: bool,
    /// In elements: between those runs, and between the matrices of a batch.
    pub pitch: i32,
    pub step: i64,
}

/// `count` products `out = left right`. The output is not transposed.
#[derive(Clone, Copy)]
pub struct DenseProduct {
    pub out: Dense,
    pub left: Dense,
    pub right: Dense,
    pub rows: i32,
    pub depth: i32,
    pub columns: i32,
    pub count: i32,
    /// Where a table has the address of each output, then of each left matrix and then of each
    /// right one. Those stand in place of the steps, and are multiples of [`LISTED_ALIGNMENT`].
    pub table: Option<u64>,
}

/// A BLAS cannot look at the addresses in a table, so it takes its widest loads for granted.
pub const LISTED_ALIGNMENT: i64 = 16;

#[derive(Clone, Copy)]
pub enum Command<'a> {
    Clear {
        address: u64,
        len: usize,
    },
    Copy {
        direction: Direction,
        to: u64,
        from: u64,
        len: usize,
    },
    Launch(Call<'a>),
    /// Only in the main queue, and if [`Device::multiplies`] those dtypes.
    Multiply(&'a DenseProduct),
    /// Makes the device fail, so that tests can see how failure is handled.
    Trap,
}

/// Memory, a compiler and queues. `OutOfMemory` from any method means that it has done nothing.
pub trait Device: Timeline {
    fn dialect(&self) -> Dialect;

    /// The address of `len` bytes, where `len` is a positive multiple of [`ALIGNMENT`].
    fn allocate(&self, len: usize) -> Result<u64>;

    /// # Safety
    /// Once for each allocation, when no command is pending on it.
    unsafe fn free(&self, address: u64) -> Result<()>;

    /// Host memory that the device can copy at full speed, and that its kernels can reach at the
    /// same address. It is never freed.
    fn allocate_staging(&self, len: usize) -> Result<*mut u8>;

    /// The same text gives the same code again, by way of a [`Loaded`](crate::Loaded).
    fn compile(&self, source: &Source) -> Result<Code>;

    /// Whether it has a library for such products, whose sums are no narrower than `f32`.
    fn multiplies(&self, _factors: Dtype, _out: Dtype) -> Result<bool> {
        Ok(false)
    }

    /// A queue is never closed.
    fn open_queue(&self) -> Result<Queue>;

    /// May return before the command has run. A call's words are read before it returns, and in
    /// the main queue its code may be dropped then.
    ///
    /// # Safety
    /// The queue and the code are this device's, the words suit the code, and every byte that the
    /// command touches stays valid until it has run.
    unsafe fn submit(&self, queue: Queue, command: Command) -> Result<()>;

    /// A fence that passes once everything now in the main queue has run. It is greater than any
    /// fence taken before that queue's latest command.
    fn fence(&self) -> Result<Fence>;

    /// A cheaper [`Device::fence`], which may pass late: it may also wait for later commands, but
    /// for none that is submitted after the next call of `fence`.
    fn loose_fence(&self) -> Result<Fence> {
        self.fence()
    }

    /// Waits until all that is in the queue has run.
    fn finish(&self, queue: Queue) -> Result<()>;
}
