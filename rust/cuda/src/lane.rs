//! Streams for copies to and from the host, each with its pinned staging memory.

use crate::Gpu;
use crate::driver::{Handle, STREAM_NON_BLOCKING};
use crate::launch::Stream;
use crate::timeline::Touch;
use nx_array_core::ledger::Span;
use nx_array_core::{LayoutBuf, Result, View};
use std::time::{Duration, Instant};

/// The most that a lane moves at once.
pub const STAGING_BYTES: usize = 8 << 20;
/// A wait sleeps only after this long, since sleeping adds more than most kernels take.
const SPIN: Duration = Duration::from_millis(2);

/// Pinning is slow, so these are pooled and never freed. The memory comes on first use.
#[derive(Clone, Copy, Default)]
pub(crate) struct Parts {
    stream: Handle,
    pinned: usize,
    /// Where strided elements are gathered or scattered, on the GPU.
    scratch: u64,
}

/// What it has started has ended by the time that it has dropped.
pub struct Lane {
    gpu: &'static Gpu,
    parts: Parts,
    is_copying: bool,
}

impl Gpu {
    pub fn lane(&'static self) -> Result<Lane> {
        let mut parts = self.lanes.lock().pop().unwrap_or_default();
        if parts.stream == 0 {
            // SAFETY: it writes one handle.
            self.call(|driver| unsafe {
                (driver.cuStreamCreate)(&mut parts.stream, STREAM_NON_BLOCKING)
            })?;
        }
        Ok(Lane { gpu: self, parts, is_copying: false })
    }
}

/// The first byte, if the view is whole bytes in C order.
pub(crate) fn whole_run(view: &View) -> Option<u64> {
    let bits = view.dtype().bits() as i64;
    let is_whole =
        view.is_contiguous() && view.offset() * bits % 8 == 0 && view.numel() * bits % 8 == 0;
    is_whole.then(|| view.base() as u64 + (view.offset() * bits / 8) as u64)
}

impl Lane {
    fn follow_touch(&self, touch: Touch) -> Result<()> {
        let wait = |event| {
            self.gpu
                // SAFETY: neither the stream nor the event is ever destroyed.
                .call(|driver| unsafe { (driver.cuStreamWaitEvent)(self.parts.stream, event, 0) })
        };
        self.gpu.after(touch, wait).map(drop)
    }

    /// Makes the lane wait for the kernels that a use of the span must follow.
    pub fn follow(&self, span: &Span) -> Result<()> {
        self.follow_touch(span.into())
    }

    /// Whether the lane is idle, after waiting at most `patience`.
    pub fn is_idle_within(&self, patience: Duration) -> Result<bool> {
        let start = Instant::now();
        loop {
            // SAFETY: the stream is never destroyed.
            let status =
                self.gpu.status(|driver| unsafe { (driver.cuStreamQuery)(self.parts.stream) });
            let is_idle = self.gpu.driver.has_ended(status)?;
            if is_idle || start.elapsed() > patience {
                return Ok(is_idle);
            }
            if start.elapsed() > SPIN {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }

    /// Waits for the copy that was started last.
    pub fn finish(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_copying) {
            return Ok(());
        }
        // SAFETY: the stream is never destroyed.
        self.gpu.call(|driver| unsafe { (driver.cuStreamSynchronize)(self.parts.stream) })
    }

    /// The pinned memory, once no copy is using it.
    pub fn staging(&mut self) -> Result<&mut [u8]> {
        self.finish()?;
        if self.parts.pinned == 0 {
            // SAFETY: it writes one address.
            self.gpu.call(|driver| unsafe {
                (driver.cuMemHostAlloc)(&mut self.parts.pinned, STAGING_BYTES, 0)
            })?;
            // SAFETY: that many were just allocated.
            unsafe { (self.parts.pinned as *mut u8).write_bytes(0, STAGING_BYTES) };
        }
        // SAFETY: the memory is initialised and this lane's alone, and no copy is in flight.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.parts.pinned as *mut u8, STAGING_BYTES) })
    }

    /// Runs `copy` on the GPU address of the elements in C order, and on their size. If they do not
    /// lie so, that is the scratch memory, with a kernel before or after.
    fn start(
        &mut self,
        view: View,
        is_upload: bool,
        copy: impl FnOnce(&Parts, u64, usize) -> Result<()>,
    ) -> Result<()> {
        let len = view.dtype().bytes(view.numel());
        assert!(
            len <= self.staging()?.len()
                && view.device() == self.gpu.device()
                && (view.is_writable() || !is_upload)
        );
        self.follow_touch(Touch { written: is_upload, ..Touch::of(&view) })?;
        self.is_copying = true;
        if let Some(address) = whole_run(&view) {
            return copy(&self.parts, address, len);
        }
        if self.parts.scratch == 0 {
            // SAFETY: it writes one address.
            self.gpu.call(|driver| unsafe {
                (driver.cuMemAlloc_v2)(&mut self.parts.scratch, STAGING_BYTES)
            })?;
        }
        let (layout, stream) =
            (LayoutBuf::contiguous(view.shape())?, Stream::Lane(self.parts.stream));
        // SAFETY: the scratch memory holds that many bytes, and only the GPU is given the view.
        let scratch =
            unsafe { View::of_layout(self.parts.scratch as *mut u8, view.dtype(), &layout, true) };
        if is_upload {
            copy(&self.parts, self.parts.scratch, len)?;
            self.gpu.copy_on(stream, view, scratch)
        } else {
            self.gpu.copy_on(stream, scratch, view)?;
            copy(&self.parts, self.parts.scratch, len)
        }
    }

    /// Starts copying the staging memory, in C order, to `dst`.
    ///
    /// # Safety
    /// The lane finishes, or drops, while the view is valid.
    pub unsafe fn upload(&mut self, dst: View) -> Result<()> {
        let gpu = self.gpu;
        self.start(dst, true, |parts, address, len| {
            // SAFETY: both sides have `len` bytes until the lane finishes.
            gpu.call(|driver| unsafe {
                (driver.cuMemcpyHtoDAsync_v2)(address, parts.pinned as *const u8, len, parts.stream)
            })
        })
    }

    /// Starts copying `src`, in C order, to the staging memory.
    ///
    /// # Safety
    /// As for [`Lane::upload`].
    pub unsafe fn download(&mut self, src: View) -> Result<()> {
        let gpu = self.gpu;
        self.start(src, false, |parts, address, len| {
            // SAFETY: both sides have `len` bytes until the lane finishes.
            gpu.call(|driver| unsafe {
                (driver.cuMemcpyDtoHAsync_v2)(parts.pinned as *mut u8, address, len, parts.stream)
            })
        })
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let _ = self.finish();
        self.gpu.lanes.lock().push(self.parts);
    }
}
