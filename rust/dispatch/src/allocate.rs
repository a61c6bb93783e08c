//! Fresh buffers and arrays, on any device and in arenas.

use crate::caller::Caller;
use crate::scope::{Scope, Scoped};
use crate::{gpus, pace};
use nx_array_core::bump::{BLOCK_ALIGNMENT, Full};
use nx_array_core::{Dtype, LayoutBuf, Result, Shape, invalid, layout, require};
use nx_array_memory::host::{self, Contents, DEFAULT_ALIGNMENT, HostBlock, LARGE, check_alignment};
use nx_array_memory::{Arena, Array, Buffer, Descriptor, Location, Memory, headroom, tidy};
use std::sync::Arc;

/// `inputs` are those of the kernel that will fill it, if any.
#[inline(always)]
fn bytes(
    caller: &mut impl Caller,
    (location, len, alignment): (Location, usize, usize),
    contents: Contents,
    inputs: &[Descriptor],
) -> Result<Buffer> {
    if location == Location::Host && len <= Memory::TINY && alignment <= DEFAULT_ALIGNMENT {
        // It is hardly larger than its handle, so the collector's own pace suits it. It
        // comes out of the headroom, which `retrying` secures.
        caller.retrying(|_| Ok(()))?;
        return Ok(Buffer::whole(Memory::tiny(len), true));
    }
    pace::before_allocating(caller, len, inputs);
    let idle = (location == Location::Host && headroom::secure().is_ok())
        .then(|| HostBlock::reused(len, alignment, contents));
    let buffer = match idle.flatten() {
        Some(block) => block.into(),
        None => block_on(caller, location, len, alignment, contents)?,
    };
    pace::record_birth(buffer.memory());
    Ok(buffer)
}

#[cold]
fn block_on(
    caller: &mut impl Caller,
    location: Location,
    len: usize,
    alignment: usize,
    contents: Contents,
) -> Result<Buffer> {
    let block = || HostBlock::new(len, alignment, contents);
    match location {
        Location::Host if len < LARGE => caller.retrying(|_| block().map(Buffer::from)),
        Location::Host => caller.retrying_released(|| block().map(Buffer::from)),
        Location::Gpu(number) => caller.retrying(|caller| {
            caller.released(|| gpus::start(number)?.allocate(len, alignment, contents))
        }),
        Location::File(_) => Err(invalid!(
            "a file has no memory to allocate: Safetensors.write and Npy.write make new files"
        )),
    }
}

/// Collects, and gives the device's idle blocks back to the system.
pub fn release_cache(caller: &mut impl Caller, location: Location) -> Result<()> {
    caller.collect()?;
    caller.reap();
    caller.released(|| match location {
        Location::Gpu(number) => gpus::start(number)?.free_idle_blocks(),
        Location::Host => {
            host::free_idle_blocks();
            Ok(())
        }
        Location::File(_) => Ok(()),
    })
}

/// A buffer of the length and the alignment that a user asked for.
pub fn buffer(
    caller: &mut impl Caller,
    location: Location,
    len: i64,
    alignment: i64,
) -> Result<Buffer> {
    require!(len >= 0, "the length {len} is negative");
    bytes(caller, (location, len as usize, check_alignment(alignment)?), Contents::Unspecified, &[])
}

pub fn on_host(caller: &mut impl Caller, len: usize) -> Result<Buffer> {
    bytes(caller, (Location::Host, len, DEFAULT_ALIGNMENT), Contents::Unspecified, &[])
}

/// Zeroes the bits of the last byte that a fresh array of so many elements leaves over. Kernels
/// write only elements, so those bits would show whatever the memory held before.
#[inline]
fn clear_padding(
    caller: &mut impl Caller,
    buffer: &Buffer,
    dtype: Dtype,
    numel: i64,
) -> Result<()> {
    if (numel as usize * dtype.bits()).is_multiple_of(8) {
        return Ok(());
    }
    // An arena's array is dead already if another thread has just ended the arena.
    let Ok(_claim) = buffer.claim() else { return Ok(()) };
    let last = buffer.address() + dtype.bytes(numel) - 1;
    // SAFETY: the byte is the claimed buffer's, which nobody else has yet.
    unsafe {
        match buffer.location().gpu() {
            None => (last as *mut u8).write(0),
            Some(number) => caller.released(|| gpus::get(number).clear(last as u64, 1))?,
        }
    }
    Ok(())
}

/// The buffer of a fresh contiguous array, for a result of `inputs`.
#[inline(always)]
pub fn elements(
    caller: &mut impl Caller,
    location: Location,
    dtype: Dtype,
    numel: i64,
    inputs: &[Descriptor],
) -> Result<Buffer> {
    let wanted = (location, dtype.bytes(numel), DEFAULT_ALIGNMENT);
    let buffer = bytes(caller, wanted, Contents::Unspecified, inputs)?;
    clear_padding(caller, &buffer, dtype, numel)?;
    tidy::adopt(buffer.memory());
    Ok(buffer)
}

/// A fresh contiguous array.
pub fn array(
    caller: &mut impl Caller,
    location: Location,
    dtype: Dtype,
    shape: &[i64],
) -> Result<Array> {
    result_of(caller, &[], location, dtype, shape)
}

/// [`array`], for what a kernel computes from `inputs`.
#[inline(always)]
pub(crate) fn result_of(
    caller: &mut impl Caller,
    inputs: &[Descriptor],
    location: Location,
    dtype: Dtype,
    shape: &[i64],
) -> Result<Array> {
    Array::contiguous(
        dtype,
        shape,
        #[inline(always)]
        |numel| elements(caller, location, dtype, numel, inputs),
    )
}

/// An array on the host, which `count` values are to fill.
pub fn for_values(
    caller: &mut impl Caller,
    dtype: Dtype,
    shape: &[i64],
    count: usize,
) -> Result<Array> {
    let needed = layout::count(shape)?;
    require!(needed == count as i64, "shape {} takes {needed} values, not {count}", Shape(shape));
    array(caller, Location::Host, dtype, shape)
}

/// `layout` is contiguous.
pub fn zeros(
    caller: &mut impl Caller,
    location: Location,
    dtype: Dtype,
    layout: LayoutBuf,
) -> Result<Array> {
    let len = dtype.bytes(layout.numel());
    let buffer = bytes(caller, (location, len, DEFAULT_ALIGNMENT), Contents::Zeros, &[])?;
    tidy::adopt(buffer.memory());
    Array::new(dtype, layout, buffer)
}

/// The block of an arena.
pub(crate) fn block(caller: &mut impl Caller, location: Location, len: usize) -> Result<Buffer> {
    bytes(caller, (location, len, BLOCK_ALIGNMENT), Contents::Unspecified, &[])
}

/// An arena that ends with the scope.
pub fn arena(
    caller: &mut impl Caller,
    scope: &Scope,
    location: Location,
    len: i64,
) -> Result<Arc<Scoped<Arena>>> {
    require!(len >= 0, "the size {len} is negative");
    Ok(Scoped::new(scope, Arena::new(block(caller, location, len as usize)?)?, Arena::end))
}

impl Scoped<Arena> {
    /// `layout` is contiguous.
    pub fn create(
        &self,
        caller: &mut impl Caller,
        dtype: Dtype,
        layout: LayoutBuf,
        alignment: i64,
    ) -> Result<Result<Array, Full>> {
        let alignment = check_alignment(alignment)?.max(dtype.alignment());
        let buffer = match self.get()?.take(dtype.bytes(layout.numel()), alignment) {
            Ok(buffer) => buffer,
            Err(full) => return Ok(Err(full)),
        };
        clear_padding(caller, &buffer, dtype, layout.numel())?;
        Array::new(dtype, layout, buffer).map(Ok)
    }

    pub fn available(&self) -> usize {
        self.get().map_or(0, |arena| arena.available())
    }
}
