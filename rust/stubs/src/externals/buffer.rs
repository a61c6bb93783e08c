use crate::ffi::records::NamedDevice;
use crate::ffi::value::alloc_string;
use crate::ffi::{FromValue, Outcome, Root, Runtime};
use crate::wait::wait_for;
use nx_array_core::host::{Contents, DEFAULT_ALIGNMENT, HostBlock, LARGE, check_alignment};
use nx_array_core::{
    Array, Buffer, Claim, Device, Dtype, Error, LayoutBuf, invalid, reaper, require,
};
use nx_array_cuda::Gpu;
use nx_array_io::file::OpenFile;
use std::path::PathBuf;

/// Bytes that are copied to or from an OCaml string between two chances to collect.
const STRING_PIECE: usize = 128 << 10;

#[inline]
pub(crate) fn allocate(
    rt: &mut Runtime,
    device: Device,
    len: usize,
    alignment: usize,
    contents: Contents,
) -> Outcome<Buffer> {
    let block = || HostBlock::new(len, alignment, contents).map(Buffer::from);
    match device {
        Device::Host if len < LARGE => rt.retrying(|_| block()),
        Device::Host => {
            let fits = |old: &HostBlock| {
                old.size() == len && old.as_ptr().addr().is_multiple_of(alignment)
            };
            match (contents == Contents::Unspecified).then(|| reaper::revive(fits)).flatten() {
                Some(revived) => Ok(revived.into()),
                None => rt.acquire(block),
            }
        }
        Device::Cuda(index) => rt.retrying(|rt| {
            rt.released(|| Gpu::get(index.into())?.allocate(len, alignment, contents))
        }),
        Device::File(_) => Err(invalid!(
            "a file has no memory to allocate: Safetensors.write and Npy.write make new files"
        )
        .into()),
    }
}

pub(crate) fn allocate_on_host(rt: &mut Runtime, len: usize) -> Outcome<Buffer> {
    allocate(rt, Device::Host, len, DEFAULT_ALIGNMENT, Contents::Unspecified)
}

/// Zeroes the bits of the last byte that a fresh array of so many elements leaves over. Kernels
/// write only elements, so those bits would show whatever the memory held before.
#[inline]
pub(crate) fn clear_padding(
    rt: &mut Runtime,
    buffer: &Buffer,
    dtype: Dtype,
    numel: i64,
) -> Outcome<()> {
    if (numel as usize * dtype.bits()).is_multiple_of(8) {
        return Ok(());
    }
    // An arena's array is dead already if another thread has just ended the arena.
    let Ok(_claim) = buffer.claim() else { return Ok(()) };
    let last = buffer.address() + dtype.bytes(numel) - 1;
    match buffer.device() {
        // SAFETY: the byte is the claimed buffer's, which nobody else has yet.
        Device::Host => unsafe { (last as *mut u8).write(0) },
        Device::Cuda(index) => rt.released(|| Gpu::get(index.into())?.clear(last as u64, 1))?,
        Device::File(_) => unreachable!("a file allocates nothing"),
    }
    Ok(())
}

/// The buffer of a fresh contiguous array.
#[inline]
pub(crate) fn allocate_elements(
    rt: &mut Runtime,
    device: Device,
    dtype: Dtype,
    numel: i64,
) -> Outcome<Buffer> {
    let buffer =
        allocate(rt, device, dtype.bytes(numel), DEFAULT_ALIGNMENT, Contents::Unspecified)?;
    clear_padding(rt, &buffer, dtype, numel)?;
    Ok(buffer)
}

/// A fresh contiguous array.
pub(crate) fn create(
    rt: &mut Runtime,
    device: Device,
    dtype: Dtype,
    shape: &[i64],
) -> Outcome<Array> {
    let layout = LayoutBuf::contiguous(shape)?;
    let buffer = allocate_elements(rt, device, dtype, layout.numel())?;
    Ok(Array::new(dtype, layout, buffer)?)
}

/// A claim, after the work that reading or writing must follow.
pub(crate) fn claim_and_wait(rt: &mut Runtime, buffer: &Buffer, written: bool) -> Outcome<Claim> {
    let (claim, span) = (buffer.claim()?, buffer.span(written));
    if span.queue.may_be_busy() {
        wait_for(rt, &[span])?;
    }
    crate::gpu::wait(rt, [(buffer.device(), span)].into_iter())?;
    Ok(claim)
}

/// A failure of the device itself is a loss, whether the work was pending or not.
pub(crate) fn as_loss(error: Error) -> Error {
    match error {
        Error::System(cause) => Error::Lost(cause),
        other => other,
    }
}

/// A copy on the host of a buffer that is off it.
fn fetch(rt: &mut Runtime, buffer: &Buffer, claim: &Claim) -> Outcome<Buffer> {
    let copy = create(rt, Device::Host, Dtype::Uint8, &[buffer.size() as i64])?;
    let source = Array::new(Dtype::Uint8, copy.layout().to_buf(), buffer.clone())?;
    let held = copy.buffer().claim()?;
    rt.released(|| nx_array_io::transfer(copy.view(&held), source.view(claim))).map_err(as_loss)?;
    Ok(copy.buffer().clone())
}

/// Calls `copy` with the offset and the length of each piece, and the string's current address.
fn in_pieces(rt: &mut Runtime, string: &Root, len: usize, copy: impl Fn(*mut u8, usize, usize)) {
    for first in (0..len).step_by(STRING_PIECE) {
        copy(string.get(rt) as *mut u8, first, STRING_PIECE.min(len - first));
        rt.let_collect();
    }
}

externals! {
    fn nx_ml_buffer_create(rt, device: Device, alignment: i64, len: i64) as "Buffer.create" -> Buffer {
        require!(len >= 0, "the length {len} is negative");
        allocate(rt, device, len as usize, check_alignment(alignment)?, Contents::Unspecified)?
    }

    fn nx_ml_buffer_map_file(rt, writable: bool, path: PathBuf) as "Buffer.map_file" -> Buffer {
        rt.acquire(|| OpenFile::open(&path, writable)?.map())?
    }

    fn nx_ml_buffer_open_file(rt, writable: bool, path: PathBuf) as "Buffer.open_file" -> Buffer {
        rt.acquire(|| OpenFile::open(&path, writable))?.into_buffer()
    }

    fn nx_ml_buffer_of_string(rt, string: Root) as "Buffer.of_string" -> Buffer {
        // SAFETY: the root holds a string.
        let len = unsafe { <&[u8]>::from_value(rt, string.get(rt)) }.len();
        let buffer = allocate_on_host(rt, len)?;
        let bytes = buffer.address() as *mut u8;
        // SAFETY: both have `len` bytes, and nobody else has the buffer.
        in_pieces(rt, &string, len, |string, at, n| unsafe { bytes.add(at).copy_from(string.add(at), n) });
        buffer
    }

    fn nx_ml_buffer_to_string(rt, buffer: Buffer) as "Buffer.to_string" -> Root {
        let claim = claim_and_wait(rt, &buffer, false)?;
        let on_host = if buffer.device() == Device::Host { buffer } else { fetch(rt, &buffer, &claim)? };
        let (bytes, len) = (on_host.address() as *const u8, on_host.size());
        let string = rt.retrying(|rt| alloc_string(rt, len))?;
        // SAFETY: just made.
        let string = unsafe { Root::new(rt, string) };
        // SAFETY: both have `len` bytes, and the buffer is claimed or private.
        in_pieces(rt, &string, len, |string, at, n| unsafe { string.add(at).copy_from(bytes.add(at), n) });
        string
    }

    fn nx_ml_buffer_address(rt, buffer: &Buffer) as "Buffer.address" -> i64 {
        if buffer.memory().death().is_some() {
            return Err(buffer.refusal(nx_array_core::Answer::DeadBuffer).into());
        }
        buffer.address() as i64
    }

    fn nx_ml_buffer_length(rt, buffer: &Buffer) as "Buffer.length" -> i64 {
        buffer.size() as i64
    }

    fn nx_ml_buffer_device(rt, buffer: &Buffer) as "Buffer.device" -> NamedDevice {
        let claim = matches!(buffer.device(), Device::File(_)).then(|| buffer.claim().ok()).flatten();
        // SAFETY: the claim is held while the path is copied.
        let file = claim.as_ref().and_then(|claim| unsafe { claim.memory().backing::<OpenFile>() });
        NamedDevice(buffer.device(), file.map(|file| file.path().display().to_string()).unwrap_or_default())
    }

    fn nx_ml_buffer_is_writable(rt, buffer: &Buffer) as "Buffer.access" -> bool {
        buffer.is_writable()
    }

    fn nx_ml_buffer_read_only(rt, buffer: &Buffer) as "Buffer.read_only" -> Buffer {
        buffer.read_only()
    }

    fn nx_ml_buffer_view(rt, buffer: &Buffer, first: i64, len: i64) as "Buffer.view" -> Buffer {
        buffer.view(first, len)?
    }

    fn nx_ml_buffer_overlaps(rt, a: &Buffer, b: &Buffer) as "Buffer.overlaps" -> bool {
        a.overlaps(b)
    }

    fn nx_ml_buffer_wait(rt, buffer: Buffer, written: bool) as "Buffer.wait" -> () {
        claim_and_wait(rt, &buffer, written)?;
    }

    fn nx_ml_buffer_dead(rt, buffer: &Buffer) as "Buffer.dead" -> Option<String> {
        buffer.memory().death().map(String::from)
    }

    fn nx_ml_buffer_forget_imports(rt, _unit: ()) as "Buffer" -> () {
        crate::ffi::anchor::remove_dropped(rt);
    }

    fn nx_ml_buffer_free(rt, buffer: &Buffer) as "Buffer.free" -> () {
        buffer.memory().free().map_err(|answer| buffer.refusal(answer))?;
        rt.reap();
    }
}
