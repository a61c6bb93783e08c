//! Copies between any two devices.

use crate::gpus;
use nx_array_core::pair::Pair;
use nx_array_core::{Error, LayoutBuf, Result, View};
use nx_array_cpu::context;
use nx_array_formats::file_copy::{self, Direction};
use nx_array_gpu::{Channel, Gpu};
use nx_array_memory::host::InitialisedBlock;
use nx_array_memory::{ClaimedView, Location};

/// The most that a copy between two files holds on the host.
const STAGING_BYTES: usize = 4 << 20;

/// Copies bit for bit between admitted views of one shape and dtype. Within one GPU the copy is
/// left pending there; any other has ended on return.
#[inline]
pub(crate) fn transfer(dst: View, src: View) -> Result<()> {
    use Location::{File, Gpu, Host};
    match (dst.location(), src.location()) {
        _ if dst.numel() == 0 => Ok(()),
        (Host, Host) => context().copy(dst, src),
        (Host, File(_)) => file_copy::copy(&context(), src, dst, Direction::Read),
        (File(_), Host) => file_copy::copy(&context(), dst, src, Direction::Write),
        (Gpu(to), Gpu(from)) if to == from => gpus::get(to).copy(dst, src),
        (Gpu(to), _) => upload(gpus::get(to), dst, src),
        (_, Gpu(from)) => download(gpus::get(from), dst, src),
        (File(_), File(_)) => between_files(dst, src),
    }
}

/// Turns a system error into `Lost`, so that a copy raises the same exception whether it ran at
/// once or in the background.
pub(crate) fn as_loss(error: Error) -> Error {
    match error {
        Error::System(cause) => Error::Lost(cause),
        other => other,
    }
}

fn between_files(dst: View, src: View) -> Result<()> {
    let mut staging = InitialisedBlock::zeroed(dst.dtype().bytes(dst.numel()).min(STAGING_BYTES))?;
    Pair::new([dst, src]).in_pieces(STAGING_BYTES, &mut |piece, layout| {
        let staged = View::of_bytes_mut(staging.bytes_mut(), dst.dtype(), &layout);
        piece.with_side(1, |src| transfer(staged, src))?;
        piece.with_side(0, |dst| transfer(dst, staged))
    })
}

/// Two channels take turns: the host fills one while the other's piece is on the bus.
fn upload(gpu: &'static Gpu, dst: View, src: View) -> Result<()> {
    let mut channels = [Channel::new(gpu)?, Channel::new(gpu)?];
    Pair::new([dst, src]).in_pieces(nx_array_gpu::STAGING_BYTES, &mut |piece, layout| {
        let staged = View::of_bytes_mut(channels[0].staging()?, dst.dtype(), &layout);
        piece.with_side(1, |src| transfer(staged, src))?;
        // SAFETY: the channels drop before this function returns.
        piece.with_side(0, |dst| unsafe { channels[0].upload(dst) })?;
        channels.swap(0, 1);
        Ok(())
    })?;
    channels.iter_mut().try_for_each(Channel::finish)
}

/// Two channels take turns: the host empties one while the other's piece is on the bus.
fn download(gpu: &'static Gpu, dst: View, src: View) -> Result<()> {
    let (mut channels, mut on_the_bus) = ([Channel::new(gpu)?, Channel::new(gpu)?], None);
    let empty = |channel: &mut Channel, (staged, part): (LayoutBuf, LayoutBuf)| {
        // SAFETY: the layout is that of a piece of `dst`.
        let part = unsafe { dst.with_dims(part.offset(), part.shape(), part.strides()) };
        transfer(part, View::of_bytes(channel.staging()?, dst.dtype(), &staged))
    };
    Pair::new([src, dst]).in_pieces(nx_array_gpu::STAGING_BYTES, &mut |piece, layout| {
        // SAFETY: the channels drop before this function returns.
        piece.with_side(0, |src| unsafe { channels[0].download(src) })?;
        channels.swap(0, 1);
        let previous = on_the_bus.replace((layout, piece.layout(1, piece.first(1))));
        previous.map_or(Ok(()), |previous| empty(&mut channels[0], previous))
    })?;
    empty(&mut channels[1], on_the_bus.expect("there is an element"))
}
