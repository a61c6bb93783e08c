//! One GPU: its memory, and the order of its commands.

use crate::block::{Block, Blocks};
use nx_array_core::{Dtype, Error, Layout, Result, View};
use nx_array_device::{ALIGNMENT, Command, Device, Direction, Queue, Variants};
use nx_array_memory::host::Contents;
use nx_array_memory::ledger::{Fence, LEDGER, Touch};
use nx_array_memory::process::Lock;
use nx_array_memory::{Buffer, Location, Memory, Site};

/// A command that touches fewer bytes is over in some microseconds, unless it computes much.
const BRIEF_BYTES: u64 = 64 << 20;

pub struct Gpu {
    /// The number under which the ledger knows it.
    pub(crate) number: u32,
    pub device: &'static dyn Device,
    blocks: Blocks,
    /// Held from a command's submission until its fence is in the ledger. It says whether the last
    /// fence was loose.
    submitting: Lock<bool>,
    /// Words of staging memory, in which kernels give the host a quick answer.
    pub(crate) idle_answers: Lock<Vec<usize>>,
    pub(crate) idle_channels: Lock<Vec<ChannelParts>>,
    pub(crate) built_ins: Variants<Vec<i64>>,
}

/// These are slow to make, so they are used again and never freed. An address is 0 until needed.
#[derive(Clone, Copy)]
pub(crate) struct ChannelParts {
    pub queue: Queue,
    /// On the host.
    pub staging: usize,
    /// Where strided elements are gathered or scattered, on the GPU.
    pub scratch: u64,
}

/// The first byte, if the view is whole bytes in C order.
pub(crate) fn whole_run(view: &View) -> Option<u64> {
    let bits = view.dtype().bits() as i64;
    let is_whole =
        view.is_contiguous() && view.offset() * bits % 8 == 0 && view.numel() * bits % 8 == 0;
    is_whole.then(|| view.base() as u64 + (view.offset() * bits / 8) as u64)
}

/// A writable view of working memory that belongs to no buffer. It is marked as off the host, so
/// that kernels take it as an array.
///
/// # Safety
/// The GPU can reach the layout's span from `base`, and the caller holds those bytes while it uses
/// the view.
pub(crate) unsafe fn private_view(base: *mut u8, dtype: Dtype, layout: &Layout) -> View<'_> {
    // SAFETY: the caller's promise.
    unsafe { View::of_layout(base, dtype, layout, true).in_memory(&(), false) }
}

impl Gpu {
    /// Enters the device in the ledger, under a number that no other has.
    pub fn new(number: u32, device: &'static dyn Device) -> Gpu {
        LEDGER.add_gpu(number, device);
        Gpu {
            number,
            device,
            blocks: Blocks::new(device),
            submitting: Lock::default(),
            idle_answers: Lock::default(),
            idle_channels: Lock::default(),
            built_ins: Variants::default(),
        }
    }

    pub fn location(&self) -> Location {
        Location::Gpu(self.number)
    }

    /// Code, queues and a launch's local memory need room on the card too. So whichever request
    /// finds none is made again, once the idle blocks have been given back.
    pub(crate) fn retrying<T>(&self, request: impl Fn() -> Result<T>) -> Result<T> {
        match request() {
            Err(Error::OutOfMemory) => self.free_idle_blocks().and_then(|()| request()),
            outcome => outcome,
        }
    }

    /// It waits for the pending kernels.
    pub fn free_idle_blocks(&self) -> Result<()> {
        self.blocks.free_all()
    }

    /// Submits a command. In the main queue it is also recorded, as touching those bytes.
    ///
    /// # Safety
    /// As for [`Device::submit`]. In the main queue, it is enough that the bytes are now valid
    /// and in `touches`, since blocks are freed only behind that queue.
    pub(crate) unsafe fn submit(
        &self,
        queue: Queue,
        command: Command,
        touches: &[Touch],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match queue {
                Queue::MAIN => self.submit_to_main(command, touches, false),
                _ => self.retrying(|| self.device.submit(queue, command)),
            }
        }
    }

    /// Brief commands share fences. Whoever waits for one never has to outlast a later long one,
    /// which is one that touches many bytes or that `is_long`.
    ///
    /// # Safety
    /// As for [`Gpu::submit`].
    pub(crate) unsafe fn submit_to_main(
        &self,
        command: Command,
        touches: &[Touch],
        is_long: bool,
    ) -> Result<()> {
        let bytes = touches.iter().fold(0u64, |all, it| all.saturating_add(it.end - it.start));
        let is_brief = !is_long && bytes < BRIEF_BYTES;
        let mut was_brief = self.submitting.lock();
        if std::mem::replace(&mut *was_brief, is_brief) && !is_brief {
            // Without it, a wait is only longer.
            _ = self.device.fence();
        }
        // SAFETY: the caller's promise.
        self.retrying(|| unsafe { self.device.submit(Queue::MAIN, command) })?;
        self.record(if is_brief { self.device.loose_fence() } else { self.device.fence() }, touches)
    }

    /// Makes whatever uses these bytes from now on follow all that is in the main queue, where
    /// another library may have put work on them.
    pub fn follow_foreign_work(&self, start: u64, len: usize) -> Result<()> {
        let _in_order = self.submitting.lock();
        self.record(self.device.fence(), &[Touch { start, end: start + len as u64, written: true }])
    }

    /// Enters the main queue's latest command in the ledger.
    fn record(&self, fence: Result<Fence>, touches: &[Touch]) -> Result<()> {
        match fence {
            Ok(fence) => LEDGER.record(self.number, fence, touches),
            // With no fence to record, wait for the command instead.
            Err(_) => self.device.finish(Queue::MAIN)?,
        }
        Ok(())
    }

    /// Copies to the host behind the pending kernels, and waits for that.
    ///
    /// # Safety
    /// Both sides have `len` bytes.
    pub(crate) unsafe fn fetch(&self, to: u64, from: u64, len: usize) -> Result<()> {
        let copy = Command::Copy { direction: Direction::ToHost, to, from, len };
        // SAFETY: the caller's promise, and the queue has finished on return.
        unsafe { self.device.submit(Queue::MAIN, copy) }.and(self.device.finish(Queue::MAIN))
    }

    pub(crate) fn block(&'static self, len: usize) -> Result<Block> {
        self.blocks.take(len, |size| self.retrying(|| self.device.allocate(size)))
    }

    /// # Safety
    /// The bytes are in a block of this GPU that the caller holds.
    pub unsafe fn clear(&self, address: u64, len: usize) -> Result<()> {
        let touch = Touch { start: address, end: address + len as u64, written: true };
        // SAFETY: the caller's promise.
        unsafe { self.submit(Queue::MAIN, Command::Clear { address, len }, &[touch]) }
    }

    pub fn allocate(
        &'static self,
        len: usize,
        alignment: usize,
        contents: Contents,
    ) -> Result<Buffer> {
        let block = self.block(len + alignment.saturating_sub(ALIGNMENT))?;
        let address = block.address.next_multiple_of(alignment as u64);
        // SAFETY: the block holds `len` bytes from the aligned address.
        unsafe {
            if contents == Contents::Zeros && len > 0 {
                self.clear(address, len)?;
            }
            let site = Site::own(self.location(), address as usize);
            Ok(Buffer::whole(Memory::backed(site, len, Box::new(block)), true))
        }
    }

    /// Makes the device fail, so that tests can see how failure is handled.
    pub fn trap(&self) -> Result<()> {
        let everything = Touch { start: 0, end: u64::MAX, written: true };
        // SAFETY: it touches nothing.
        unsafe { self.submit(Queue::MAIN, Command::Trap, &[everything]) }
    }
}
