//! Copies between any two devices.

use crate::file_copy::{self, Direction};
use crate::pair::Pair;
use nx_array_core::host::InitialisedBlock;
use nx_array_core::{Device, LayoutBuf, Result, View};
use nx_array_cuda::{Gpu, Lane};

/// The most that a copy between two files holds on the host.
const STAGING_BYTES: usize = 4 << 20;

/// Copies bit for bit between admitted views of one shape and dtype. Within one GPU the copy is
/// left pending there; any other has ended on return.
#[inline]
pub fn transfer(dst: View, src: View) -> Result<()> {
    match (dst.device(), src.device()) {
        _ if dst.numel() == 0 => Ok(()),
        (Device::Host, Device::Host) => nx_array_cpu::context().copy(dst, src),
        (Device::Host, Device::File(_)) => file_copy::copy(src, dst, Direction::Read),
        (Device::File(_), Device::Host) => file_copy::copy(dst, src, Direction::Write),
        (Device::Cuda(to), Device::Cuda(from)) if to == from => Gpu::get(to.into())?.copy(dst, src),
        (Device::Cuda(to), _) => upload(Gpu::get(to.into())?, dst, src),
        (_, Device::Cuda(from)) => download(Gpu::get(from.into())?, dst, src),
        (Device::File(_), Device::File(_)) => between_files(dst, src),
    }
}

/// Calls `copy` on pieces of at most `limit` bytes, with each piece's layout in C order.
fn in_pieces(
    pair: &mut Pair,
    limit: usize,
    copy: &mut dyn FnMut(&Pair, LayoutBuf) -> Result<()>,
) -> Result<()> {
    if pair.dtype().bytes(pair.numel()) > limit {
        // Cutting the axis that is coarse for both sides keeps the runs of both long.
        let coarseness = |axis: &usize| {
            let dim = pair.dims[*axis];
            (dim.steps[0].min(dim.steps[1].abs()) * (dim.extent - 1), dim.extent)
        };
        let axis = (0..pair.dims.len()).max_by_key(coarseness).expect("an axis");
        return pair.halves(axis, |half| in_pieces(half, limit, copy));
    }
    let shape: Vec<i64> = pair.dims.iter().map(|dim| dim.extent).collect();
    copy(pair, LayoutBuf::contiguous(&shape)?)
}

fn between_files(dst: View, src: View) -> Result<()> {
    let mut staging = InitialisedBlock::zeroed(dst.dtype().bytes(dst.numel()).min(STAGING_BYTES))?;
    in_pieces(&mut Pair::new([dst, src]), STAGING_BYTES, &mut |piece, layout| {
        let staged = View::of_bytes_mut(staging.bytes_mut(), dst.dtype(), &layout);
        piece.with_side(1, |src| transfer(staged, src))?;
        piece.with_side(0, |dst| transfer(dst, staged))
    })
}

/// Two lanes take turns: the host fills one while the other's piece is on the bus.
fn upload(gpu: &'static Gpu, dst: View, src: View) -> Result<()> {
    let mut lanes = [gpu.lane()?, gpu.lane()?];
    in_pieces(&mut Pair::new([dst, src]), nx_array_cuda::STAGING_BYTES, &mut |piece, layout| {
        let staged = View::of_bytes_mut(lanes[0].staging()?, dst.dtype(), &layout);
        piece.with_side(1, |src| transfer(staged, src))?;
        // SAFETY: the lanes drop before this function returns.
        piece.with_side(0, |dst| unsafe { lanes[0].upload(dst) })?;
        lanes.swap(0, 1);
        Ok(())
    })?;
    lanes.iter_mut().try_for_each(Lane::finish)
}

/// Two lanes take turns: the host empties one while the other's piece is on the bus.
fn download(gpu: &'static Gpu, dst: View, src: View) -> Result<()> {
    let (mut lanes, mut on_the_bus) = ([gpu.lane()?, gpu.lane()?], None);
    let empty = |lane: &mut Lane, (staged, part): (LayoutBuf, LayoutBuf)| {
        // SAFETY: the layout is that of a piece of `dst`.
        let part = unsafe { dst.with_dims(part.offset(), part.shape(), part.strides()) };
        transfer(part, View::of_bytes(lane.staging()?, dst.dtype(), &staged))
    };
    in_pieces(&mut Pair::new([src, dst]), nx_array_cuda::STAGING_BYTES, &mut |piece, layout| {
        // SAFETY: the lanes drop before this function returns.
        piece.with_side(0, |src| unsafe { lanes[0].download(src) })?;
        lanes.swap(0, 1);
        let previous = on_the_bus.replace((layout, piece.layout(1, piece.firsts[1])));
        previous.map_or(Ok(()), |previous| empty(&mut lanes[0], previous))
    })?;
    empty(&mut lanes[1], on_the_bus.expect("there is an element"))
}
