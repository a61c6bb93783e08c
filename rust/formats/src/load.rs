//! Turning the ranges that a header names into arrays, in each load mode.

use crate::file::OpenFile;
use crate::file_copy::read_in_parallel;
use crate::services::Loader;
use nx_array_core::{Dtype, LayoutBuf, Result};
use nx_array_loops::Context;
use nx_array_memory::headroom::gather;
use nx_array_memory::host::{Contents, DEFAULT_ALIGNMENT, HostBlock, InitialisedBlock};
use nx_array_memory::{Array, Buffer, Family, Memory, Pin};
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

    /// `None` if the mode leaves the data in the file.
    pub(crate) fn copy_if_needed(
        &self,
        file: &OpenFile,
        mode: Mode,
        Loader { context, wait }: Loader,
    ) -> Result<Option<Arc<Memory>>> {
        // A copy or a private mapping is not in the file's account of the ledger, so no later wait
        // would see the file's pending writes.
        if self.needs_copy(mode) || mode == Mode::MapPrivate {
            wait(file.span(self.offset, self.bytes() as u64))?;
        }
        self.needs_copy(mode).then(|| self.read(&context, file).map(Memory::of_block)).transpose()
    }

    pub(crate) fn part_of(&self, whole_file: &Pin, family: Option<&Arc<Family>>) -> Arc<Memory> {
        whole_file.part(self.offset as usize, self.bytes(), family)
    }

    pub(crate) fn into_array(self, memory: Arc<Memory>, mode: Mode) -> Result<Array> {
        Array::new(self.dtype, *self.layout, Buffer::whole(memory, mode.is_writable()))
    }
}

fn reverse_each<const WIDTH: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|number| number.reverse());
}

impl Mode {
    pub(crate) fn open(self, path: &std::path::Path) -> Result<OpenFile> {
        OpenFile::open(path, self == Mode::OpenInPlace)
    }

    pub(crate) fn whole(self, file: OpenFile) -> Result<Buffer> {
        match self {
            Mode::Map => file.map(),
            Mode::MapPrivate => file.map_private(),
            Mode::Copy | Mode::Open | Mode::OpenInPlace => Ok(file.into_buffer()),
        }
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
    loader: Loader,
) -> Result<Vec<Array>> {
    let copies = gather(entries.iter().map(|entry| entry.copy_if_needed(&file, mode, loader)))?;
    let whole = mode.whole(file)?;
    let pin = whole.claim()?.pin();
    // Kill the whole now: only the arrays' pins keep it, so the file is released with the last of
    // them.
    whole.memory().kill("its parts were handed out");
    gather(entries.into_iter().zip(copies).map(|(entry, copy)| {
        let memory = copy.unwrap_or_else(|| entry.part_of(&pin, family));
        entry.into_array(memory, mode)
    }))
}
