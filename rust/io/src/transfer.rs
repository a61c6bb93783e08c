//! Copies between any two devices.

use crate::file_copy::{self, Direction};
use crate::pair::Pair;
use nx_array_core::host::HostBlock;
use nx_array_core::{Device, LayoutBuf, Result, View};

/// The most that a copy between two other devices holds on the host.
const STAGING_BYTES: usize = 4 << 20;

/// Copies bit for bit between admitted views of one shape and dtype.
#[inline]
pub fn transfer(dst: View, src: View) -> Result<()> {
    match (dst.device(), src.device()) {
        _ if dst.numel() == 0 => Ok(()),
        (Device::Host, Device::Host) => nx_array_cpu::context().copy(dst, src),
        (Device::Host, Device::File(_)) => file_copy::copy(src, dst, Direction::Read),
        (Device::File(_), Device::Host) => file_copy::copy(dst, src, Direction::Write),
        _ => {
            let mut staging = HostBlock::zeroed(dst.dtype().bytes(dst.numel()).min(STAGING_BYTES))?;
            through_host(&mut Pair::new([dst, src]), staging.bytes_mut())
        }
    }
}

fn through_host(pair: &mut Pair, staging: &mut [u8]) -> Result<()> {
    let dtype = pair.dtype();
    if dtype.bytes(pair.numel()) > staging.len() {
        // Cutting the axis that is coarse for both sides keeps the runs of both long.
        let coarseness = |axis: &usize| {
            let dim = pair.dims[*axis];
            (dim.steps[0].min(dim.steps[1].abs()) * (dim.extent - 1), dim.extent)
        };
        let axis = (0..pair.dims.len()).max_by_key(coarseness).expect("an axis");
        return pair.halves(axis, |half| through_host(half, staging));
    }
    let shape: Vec<i64> = pair.dims.iter().map(|dim| dim.extent).collect();
    let layout = LayoutBuf::contiguous(&shape)?;
    let staged = View::of_bytes_mut(staging, dtype, &layout);
    pair.with_side(1, |src| transfer(staged, src))?;
    pair.with_side(0, |dst| transfer(dst, staged))
}
