//! Copies to and from the host. Each channel has a queue, and staging memory on the host.

use crate::gpu::{ChannelParts, Gpu, private_view, whole_run};
use nx_array_core::{LayoutBuf, Result, View};
use nx_array_device::{Command, Direction};
use nx_array_memory::ClaimedView;
use nx_array_memory::ledger::{LEDGER, Touch};
use std::time::Duration;

/// The most that a channel moves at once.
pub const STAGING_BYTES: usize = 8 << 20;

/// Copies one piece at a time. Dropping it waits for the copy in flight.
pub struct Channel {
    gpu: &'static Gpu,
    parts: ChannelParts,
    is_copying: bool,
}

impl Channel {
    pub fn new(gpu: &'static Gpu) -> Result<Channel> {
        let idle = gpu.idle_channels.lock().pop();
        let open = || {
            let queue = gpu.retrying(|| gpu.device.open_queue());
            queue.map(|queue| ChannelParts { queue, staging: 0, scratch: 0 })
        };
        Ok(Channel { gpu, parts: idle.map_or_else(open, Ok)?, is_copying: false })
    }

    /// Waits for the copy that was started last.
    pub fn finish(&mut self) -> Result<()> {
        match std::mem::take(&mut self.is_copying) {
            true => self.gpu.device.finish(self.parts.queue),
            false => Ok(()),
        }
    }

    /// The staging memory, once no copy is using it.
    pub fn staging(&mut self) -> Result<&mut [u8]> {
        self.finish()?;
        if self.parts.staging == 0 {
            let start = self.gpu.retrying(|| self.gpu.device.allocate_staging(STAGING_BYTES))?;
            // SAFETY: that many were just allocated.
            unsafe { start.write_bytes(0, STAGING_BYTES) };
            self.parts.staging = start as usize;
        }
        // SAFETY: the memory is initialised and this channel's alone, and no copy is in flight.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.parts.staging as *mut u8, STAGING_BYTES) })
    }

    /// Waits for the kernels that a copy must follow. Returns the elements as one run on the GPU,
    /// and whether that is the scratch memory, which a kernel must gather to or scatter from.
    fn prepare(&mut self, view: &View, written: bool) -> Result<(u64, bool)> {
        let (gpu, len) = (self.gpu, view.dtype().bytes(view.numel()));
        assert!(len <= self.staging()?.len() && view.location() == gpu.location());
        assert!(view.is_writable() || !written);
        let fence = LEDGER.fence_before(gpu.number, Touch { written, ..Touch::of(view) });
        while !gpu.device.has_passed(fence, Duration::from_secs(1))? {}
        self.is_copying = true;
        if let Some(address) = whole_run(view) {
            return Ok((address, false));
        }
        if self.parts.scratch == 0 {
            self.parts.scratch = gpu.retrying(|| gpu.device.allocate(STAGING_BYTES))?;
        }
        Ok((self.parts.scratch, true))
    }

    /// Calls `copy` on the scratch memory, as elements like `view`'s in C order.
    fn with_scratch(&self, view: &View, copy: impl FnOnce(View) -> Result<()>) -> Result<()> {
        let layout = LayoutBuf::contiguous(view.shape())?;
        let base = self.parts.scratch as *mut u8;
        // SAFETY: the scratch memory is on the GPU, holds that many bytes, and is this channel's.
        copy(unsafe { private_view(base, view.dtype(), &layout) })
    }

    /// Starts copying the staging memory, in C order, to `dst`.
    ///
    /// # Safety
    /// The channel finishes, or drops, while the view is valid.
    pub unsafe fn upload(&mut self, dst: View) -> Result<()> {
        let ((to, is_scratch), len) = (self.prepare(&dst, true)?, dst.dtype().bytes(dst.numel()));
        let (queue, from) = (self.parts.queue, self.parts.staging as u64);
        let copy = Command::Copy { direction: Direction::FromHost, to, from, len };
        // SAFETY: both sides have `len` bytes until the channel finishes.
        unsafe { self.gpu.submit(queue, copy, &[]) }?;
        if is_scratch {
            self.with_scratch(&dst, |scratch| self.gpu.copy_by_kernel(queue, dst, scratch))?;
        }
        Ok(())
    }

    /// Starts copying `src`, in C order, to the staging memory.
    ///
    /// # Safety
    /// As for [`Channel::upload`].
    pub unsafe fn download(&mut self, src: View) -> Result<()> {
        let ((from, is_scratch), len) =
            (self.prepare(&src, false)?, src.dtype().bytes(src.numel()));
        let (queue, to) = (self.parts.queue, self.parts.staging as u64);
        if is_scratch {
            self.with_scratch(&src, |scratch| self.gpu.copy_by_kernel(queue, scratch, src))?;
        }
        let copy = Command::Copy { direction: Direction::ToHost, to, from, len };
        // SAFETY: both sides have `len` bytes until the channel finishes.
        unsafe { self.gpu.submit(queue, copy, &[]) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let _ = self.finish();
        self.gpu.idle_channels.lock().push(self.parts);
    }
}
