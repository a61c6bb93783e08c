//! Turning the ranges that a header names into arrays, in each load mode.

use crate::file::OpenFile;
use crate::file_copy::read_in_parallel;
use crate::services::Loader;
use nx_array_core::{Dtype, LayoutBuf, Result};
use nx_array_loops::Context;
use nx_array_memory::headroom::gather;
use nx_array_memory::host::{Contents, DEFAULT_ALIGNMENT, HostBlock, InitialisedBlock};
use nx_array_memory::{Array, Buffer, Family, Memory};
use std::sync::Arc;

/// As OCaml's `load_mode` describes them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Copy,
    Map,
    MapPrivate,
    Open,
    OpenInPlace,
}

pub const MODES: [Mode; 5] =
    [Mode::Copy, Mode::Map, Mode::MapPrivate, Mode::Open, Mode::OpenInPlace];

/// An array as a file stores it. A header's reader has checked that the file holds it.
pub(crate) struct Stored {
    pub dtype: Dtype,
    pub layout: Box<LayoutBuf>,
    pub offset: u64,
    pub is_big_endian: bool,
}

impl Stored {
    pub(crate) fn bytes(&self) -> usize {
        self.dtype.bytes(self.layout.span().1)
    }

    /// Makes the bytes that were read little-endian.
    pub(crate) fn in_host_order(&self, mut block: InitialisedBlock) -> HostBlock {
        // A dtype's alignment is the width of each of its numbers.
        match self.dtype.alignment() {
            _ if !self.is_big_endian => {}
            2 => reverse_each::<2>(block.bytes_mut()),
            4 => reverse_each::<4>(block.bytes_mut()),
            _ => reverse_each::<8>(block.bytes_mut()),
        }
        block.into_block()
    }

    fn read(&self, context: &Context, file: &OpenFile) -> Result<HostBlock> {
        let block = HostBlock::new(self.bytes(), DEFAULT_ALIGNMENT, Contents::Unspecified)?;
        // SAFETY: the block is this function's alone, and a read that succeeds fills it.
        let block = unsafe {
            read_in_parallel(context, file, block.as_ptr(), block.size(), self.offset)?;
            InitialisedBlock::assume(block)
        };
        Ok(self.in_host_order(block))
    }

    fn needs_copy(&self, mode: Mode) -> bool {
        match mode {
            _ if self.is_big_endian => true,
            Mode::Copy => true,
            Mode::Map | Mode::MapPrivate => {
                !self.offset.is_multiple_of(self.dtype.alignment() as u64)
            }
            Mode::Open | Mode::OpenInPlace => false,
        }
    }
}

fn reverse_each<const WIDTH: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|number| number.reverse());
}

impl Mode {
    pub(crate) fn open(self, path: &std::path::Path) -> Result<OpenFile> {
        OpenFile::open(path, self == Mode::OpenInPlace)
    }

    pub(crate) fn is_writable(self) -> bool {
        !matches!(self, Mode::Map | Mode::Open)
    }
}

/// One array for each entry, each with a memory of its own. Those that lie in the file die with
/// `family`.
pub(crate) fn arrays(
    file: OpenFile,
    mode: Mode,
    entries: Vec<Stored>,
    family: Option<&Arc<Family>>,
    Loader { context, wait }: Loader,
) -> Result<Vec<Array>> {
    let copy = |entry: &Stored| {
        // A copy or a private mapping is not in the file's account of the ledger, so no later wait
        // would see the file's pending writes.
        if entry.needs_copy(mode) || mode == Mode::MapPrivate {
            wait(file.span(entry.offset, entry.bytes() as u64))?;
        }
        entry.needs_copy(mode).then(|| entry.read(&context, &file)).transpose()
    };
    let copies: Vec<Option<HostBlock>> = gather(entries.iter().map(copy))?;
    let whole = match mode {
        Mode::Map => file.map()?,
        Mode::MapPrivate => file.map_private()?,
        Mode::Copy | Mode::Open | Mode::OpenInPlace => file.into_buffer(),
    };
    let pin = whole.claim()?.pin();
    // Kill the whole now: only the arrays' pins keep it, so the file is released with the last of
    // them.
    whole.memory().kill("its parts were handed out");
    let array = |(entry, copy): (Stored, Option<HostBlock>)| {
        let memory = match copy {
            Some(block) => Memory::of_block(block),
            None => pin.part(entry.offset as usize, entry.bytes(), family),
        };
        Array::new(entry.dtype, *entry.layout, Buffer::whole(memory, mode.is_writable()))
    };
    gather(entries.into_iter().zip(copies).map(array))
}
