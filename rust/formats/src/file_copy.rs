//! Strided copies between the host and an opened file.
//!
//! The file's side is halved until a piece is one run, which is one system call, or fits a *window*
//! of the file. To read, the loop engine gathers from a copy of the window.
//!
//! A write must not put the gaps of a window back, since other threads and processes may be writing
//! them. So it scatters into a mapping of the window, which touches only its own elements, and
//! updates a byte that it shares with others atomically.

use crate::bus_error::Guard;
use crate::file::OpenFile;
use nx_array_core::axes::reach;
use nx_array_core::pair::Pair;
use nx_array_core::panics::lock;
use nx_array_core::{LayoutBuf, Result, View};
use nx_array_loops::Context;
use nx_array_memory::ClaimedView;
use nx_array_memory::process::Lock;
use std::io;
use std::sync::{Mutex, PoisonError};

const FILE: usize = 0;
const HOST: usize = 1;
const WINDOW_BYTES: usize = 2 << 20;
/// Passing over a gap of this size costs about as much as a system call.
const GAP_BYTES: usize = 4096;
/// Writing this many runs one by one costs about as much as making a mapping.
const RUNS_PER_MAPPING: usize = 8;
/// Threads share the reading of a long run in parts of this size.
const PART_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Read,
    Write,
}

/// Where the current piece lies in the file.
struct Window {
    /// In bytes from position 0 of the file's side.
    start: u64,
    len: usize,
    /// Stretches of neighbouring elements.
    runs: usize,
    /// Whether every bit belongs to the piece.
    is_filled: bool,
}

impl Window {
    fn of(pair: &Pair) -> Window {
        let (dtype, numel, first) = (pair.dtype(), pair.numel(), pair.first(FILE));
        let bits = dtype.bits() as i64;
        // The file's side only moves forward, so nothing lies below its first position.
        let (_, above) = reach(pair.dims().iter().map(|dim| (dim.extent, dim.steps[FILE])));
        let (spanned, inner) = (above + 1, pair.inner());
        let bytes = dtype.byte_range(first..first + spanned);
        Window {
            start: bytes.start,
            len: (bytes.end - bytes.start) as usize,
            runs: if inner.steps[FILE] == 1 { numel / inner.extent } else { numel } as usize,
            is_filled: spanned == numel && first * bits % 8 == 0 && spanned * bits % 8 == 0,
        }
    }

    /// The piece's layout in the window's bytes.
    fn layout(&self, pair: &Pair) -> LayoutBuf {
        pair.layout(FILE, pair.first(FILE) - self.start as i64 * 8 / pair.dtype().bits() as i64)
    }
}

struct Copier<'a> {
    context: &'a Context<'a>,
    file: &'a OpenFile,
    /// The file offset and the host address of each side's position 0.
    origin: u64,
    host: *mut u8,
    direction: Direction,
    buffer: Vec<u8>,
    /// `false` once a mapping has failed, as it does on some network and FUSE file systems.
    can_map: bool,
    guard: Option<Guard>,
}

/// The views have the same shape and dtype, and are not empty.
pub fn copy(context: &Context, in_file: View, on_host: View, direction: Direction) -> Result<()> {
    let file: &OpenFile = in_file.backing().expect("a file's array");
    let origin = in_file.base() as u64;
    if direction == Direction::Write {
        file.require_size(origin + in_file.dtype().bytes(in_file.span_end()) as u64)?;
    }
    assert!(if direction == Direction::Read { on_host } else { in_file }.is_writable());
    let host = on_host.base();
    Copier {
        context,
        file,
        origin,
        host,
        direction,
        buffer: Vec::new(),
        can_map: true,
        guard: None,
    }
    .piece(&mut Pair::new([in_file, on_host]))
}

impl Copier<'_> {
    fn piece(&mut self, pair: &mut Pair) -> Result<()> {
        let (window, host_bit) = (Window::of(pair), pair.first(HOST) * pair.dtype().bits() as i64);
        let inner = pair.inner();
        let is_a_run_on_the_host =
            inner.extent == pair.numel() && inner.steps[..2] == [1, 1] && host_bit % 8 == 0;
        if window.is_filled && is_a_run_on_the_host {
            return self.run(self.host.wrapping_add(host_bit as usize / 8), &window);
        }
        let is_done = window.len <= WINDOW_BYTES
            && match self.direction {
                Direction::Read => self.try_read(pair, &window)?,
                Direction::Write => self.try_write(pair, &window)?,
            };
        if is_done {
            return Ok(());
        }
        let reach = |axis: usize| pair.dims()[axis].steps[FILE] * (pair.dims()[axis].extent - 1);
        let divisible = (0..pair.dims().len()).filter(|&axis| reach(axis) > 0);
        let coarsest = divisible.max_by_key(|&axis| pair.dims()[axis].steps[FILE]);
        pair.halves(coarsest.expect("one element fits a window"), |half| self.piece(half))
    }

    fn run(&self, on_host: *mut u8, window: &Window) -> Result<()> {
        let offset = self.origin + window.start;
        // SAFETY: these are the host view's bytes, and it is writable if the file is being read.
        unsafe {
            match self.direction {
                Direction::Read => {
                    read_in_parallel(self.context, self.file, on_host, window.len, offset)
                }
                Direction::Write => self.file.write_raw(on_host, window.len, offset),
            }
        }
    }

    fn buffer(&mut self, len: usize) -> Result<&mut [u8]> {
        if self.buffer.len() < len {
            self.buffer.try_reserve_exact(len - self.buffer.len())?;
            self.buffer.resize(len, 0);
        }
        Ok(&mut self.buffer[..len])
    }

    /// Like [`Copier::try_write`], this gives `false` if the piece is better done in halves.
    fn try_read(&mut self, pair: &Pair, window: &Window) -> Result<bool> {
        let (context, file, dtype) = (self.context, self.file, pair.dtype());
        let offset = self.origin + window.start;
        let tolerated_gaps = window.runs.saturating_mul(GAP_BYTES);
        if window.len > dtype.bytes(pair.numel()).saturating_add(tolerated_gaps) {
            return Ok(false);
        }
        let (bytes, layout) = (self.buffer(window.len)?, window.layout(pair));
        file.read_at(bytes, offset)?;
        let in_window = View::of_bytes(bytes, dtype, &layout);
        pair.with_side(HOST, |host| context.copy(host, in_window)).map(|()| true)
    }

    fn try_write(&mut self, pair: &Pair, window: &Window) -> Result<bool> {
        if window.is_filled {
            return self.write_buffered(pair, window).map(|()| true);
        }
        let has_many_runs = window.runs > RUNS_PER_MAPPING.max(window.len / GAP_BYTES);
        let is_packed = pair.dtype().is_packed();
        if self.can_map && (has_many_runs || is_packed) {
            match self.write_mapped(pair, window)? {
                true => return Ok(true),
                false => self.can_map = false,
            }
        }
        // With no mapping there are no atomics. A lock at least keeps this process's threads from
        // undoing each other's bits, in bytes that each hold an element of the piece.
        static SHARED_BYTES: Lock<()> = Lock::new(());
        let inner = pair.inner();
        let skips_no_byte = inner.extent == pair.numel()
            && (inner.extent == 1 || inner.steps[FILE] * pair.dtype().bits() as i64 <= 8);
        if is_packed && skips_no_byte {
            let _alone = SHARED_BYTES.lock();
            return self.write_buffered(pair, window).map(|()| true);
        }
        Ok(false)
    }

    /// Writes the whole window.
    fn write_buffered(&mut self, pair: &Pair, window: &Window) -> Result<()> {
        let (context, file, offset) = (self.context, self.file, self.origin + window.start);
        let (bytes, layout) = (self.buffer(window.len)?, window.layout(pair));
        if !window.is_filled {
            file.read_at(bytes, offset)?;
        }
        let in_window = View::of_bytes_mut(bytes, pair.dtype(), &layout);
        pair.with_side(HOST, |host| context.copy(in_window, host))?;
        file.write_at(bytes, offset)
    }

    /// `false` if the file cannot be mapped.
    fn write_mapped(&mut self, pair: &Pair, window: &Window) -> Result<bool> {
        let (offset, layout) = (self.origin + window.start, window.layout(pair));
        let Ok(mapping) = self.file.map_part(offset, window.len) else { return Ok(false) };
        // SAFETY: the mapping holds the layout, and the guard keeps its pages valid.
        let in_window =
            unsafe { View::of_layout(mapping.as_mut_ptr(), pair.dtype(), &layout, true) };
        let this_thread = self.context.alone();
        let scatter = || pair.with_side(HOST, |host| this_thread.copy(in_window, host));
        let scattered = self.guard.get_or_insert_with(Guard::new).survives(mapping, scatter);
        // A store past the end of the file does not fault while it is inside the last page.
        self.file.require_size(offset + window.len as u64)?;
        let no_page = || self.file.error(&io::Error::other("the disk is full, or has failed"));
        scattered.ok_or_else(no_page)?.map(|()| true)
    }
}

/// Reading a cached file is bound by one core's copying and page faults, so threads help.
///
/// # Safety
/// `len` bytes at `dst` may be written.
pub(crate) unsafe fn read_in_parallel(
    context: &Context,
    file: &OpenFile,
    dst: *mut u8,
    len: usize,
    offset: u64,
) -> Result<()> {
    let (address, outcome) = (dst as usize, Mutex::new(Ok(())));
    context.workers.run(len.div_ceil(PART_BYTES), &|part| {
        let first = part * PART_BYTES;
        let (dst, len) = ((address + first) as *mut u8, PART_BYTES.min(len - first));
        // SAFETY: a part of the caller's bytes.
        if let Err(error) = unsafe { file.read_raw(dst, len, offset + first as u64) } {
            *lock(&outcome) = Err(error);
        }
    });
    outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
}
