//! Strided copies between the host and an opened file.
//!
//! The file's side is halved until a piece is one run, or fits a window with only small gaps. A
//! window is one system call, and the loop engine gathers from it or scatters into it.

use crate::file::OpenFile;
use crate::pair::Pair;
use nx_array_core::process::{PerProcess, lock};
use nx_array_core::{Result, View};
use nx_array_loops::Workers;
use std::sync::{Mutex, PoisonError, RwLock};

const FILE: usize = 0;
const HOST: usize = 1;
const WINDOW_BYTES: usize = 2 << 20;
/// Moving a gap of this size costs about as much as a system call.
const GAP_BYTES: usize = 4096;
/// Threads share the reading of a long run in parts of this size.
const PART_BYTES: usize = 4 << 20;

/// Writing a window with gaps also writes the gaps back, so it keeps this process's other writers
/// to the file out. Files share these locks by number.
static WRITERS: PerProcess<[RwLock<()>; 16]> = PerProcess::new();

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Read,
    Write,
}

struct Copier<'a> {
    file: &'a OpenFile,
    /// The file offset and the host address of each side's position 0.
    origin: u64,
    host: *mut u8,
    direction: Direction,
    window: Vec<u8>,
}

pub(crate) fn copy(in_file: View, on_host: View, direction: Direction) -> Result<()> {
    let file: &OpenFile = in_file.backing().expect("a file's array");
    let origin = in_file.base() as u64;
    if direction == Direction::Write {
        file.require_size(origin + in_file.dtype().bytes(in_file.layout().span().1) as u64)?;
    }
    assert!(if direction == Direction::Read { on_host } else { in_file }.is_writable());
    Copier { file, origin, host: on_host.base(), direction, window: Vec::new() }
        .piece(&mut Pair::new([in_file, on_host]))
}

impl Copier<'_> {
    fn piece(&mut self, pair: &mut Pair) -> Result<()> {
        let (dtype, numel) = (pair.dtype(), pair.numel());
        let bits = dtype.bits() as i64;
        let reach = |axis: usize| pair.dims[axis].steps[FILE] * (pair.dims[axis].extent - 1);
        let spanned = 1 + (0..pair.dims.len()).map(reach).sum::<i64>();
        let start = (pair.firsts[FILE] * bits / 8) as u64;
        let len = dtype.bytes(pair.firsts[FILE] + spanned) - start as usize;
        let inner = pair.dims[pair.dims.len() - 1];
        let is_on_bytes = |position: i64| position * bits % 8 == 0;
        let fills_bytes =
            is_on_bytes(pair.firsts[FILE]) && is_on_bytes(spanned) && spanned == numel;

        if fills_bytes
            && inner.extent == numel
            && inner.steps[..2] == [1, 1]
            && is_on_bytes(pair.firsts[HOST])
        {
            let run = self.host.wrapping_add((pair.firsts[HOST] * bits / 8) as usize);
            return self.run(run, len, self.origin + start);
        }
        let runs = if inner.steps[FILE] == 1 { numel / inner.extent } else { numel } as usize;
        if len <= WINDOW_BYTES
            && len <= dtype.bytes(numel).saturating_add(runs.saturating_mul(GAP_BYTES))
        {
            return self.through_window(pair, start, len, fills_bytes);
        }
        let divisible = (0..pair.dims.len()).filter(|&axis| reach(axis) > 0);
        let coarsest = divisible.max_by_key(|&axis| pair.dims[axis].steps[FILE]);
        pair.halves(coarsest.expect("one element fits a window"), |half| self.piece(half))
    }

    fn writers(&self) -> &'static RwLock<()> {
        let locks = WRITERS.get();
        &locks[self.file.number() as usize % locks.len()]
    }

    fn run(&self, run: *mut u8, len: usize, offset: u64) -> Result<()> {
        if self.direction == Direction::Write {
            let _writing = self.writers().read().unwrap_or_else(PoisonError::into_inner);
            // SAFETY: these are the host view's bytes, and only the system reads the slice.
            return self.file.write_at(unsafe { std::slice::from_raw_parts(run, len) }, offset);
        }
        // SAFETY: these are the writable host view's bytes, and only the system writes the slice.
        read_in_parallel(self.file, unsafe { std::slice::from_raw_parts_mut(run, len) }, offset)
    }

    fn through_window(
        &mut self,
        pair: &Pair,
        start: u64,
        len: usize,
        is_filled: bool,
    ) -> Result<()> {
        let (dtype, offset, writers) = (pair.dtype(), self.origin + start, self.writers());
        if self.window.len() < len {
            self.window.try_reserve_exact(len - self.window.len())?;
            self.window.resize(len, 0);
        }
        let window = &mut self.window[..len];
        let layout = pair.layout(FILE, pair.firsts[FILE] - start as i64 * 8 / dtype.bits() as i64);
        let context = nx_array_cpu::context();
        if self.direction == Direction::Read {
            self.file.read_at(window, offset)?;
            return pair.with_side(HOST, |host| {
                context.copy(host, View::of_bytes(window, dtype, &layout))
            });
        }
        let _alone = writers.write().unwrap_or_else(PoisonError::into_inner);
        if !is_filled {
            self.file.read_at(window, offset)?;
        }
        pair.with_side(HOST, |host| {
            context.copy(View::of_bytes_mut(window, dtype, &layout), host)
        })?;
        self.file.write_at(window, offset)
    }
}

/// Reading a cached file is bound by one core's copying and page faults, so threads help.
pub(crate) fn read_in_parallel(file: &OpenFile, bytes: &mut [u8], offset: u64) -> Result<()> {
    let parts = bytes.len().div_ceil(PART_BYTES);
    let (unread, outcome) =
        (Mutex::new(bytes.chunks_mut(PART_BYTES).enumerate()), Mutex::new(Ok(())));
    nx_array_cpu::pool::Shared.run(parts, &|_| {
        let (k, part) = lock(&unread).next().expect("one part for each task");
        if let Err(error) = file.read_at(part, offset + (k * PART_BYTES) as u64) {
            *lock(&outcome) = Err(error);
        }
    });
    outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
}
