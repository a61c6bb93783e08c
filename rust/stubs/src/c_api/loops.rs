//! Helpers for a kernel's loops: coalescing axes, and copying a run of sub-byte elements.

use super::{OK, SHAPE};
use nx_array_core::coalesce::coalesce;
use nx_array_core::layout::CONTIGUOUS;
use nx_array_core::{MAX_OPERANDS, MAX_RANK, subbyte};
use nx_array_memory::Descriptor;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::slice;

/// One value for each axis. Only as many as the rank are ever written.
type Row = [MaybeUninit<i64>; MAX_RANK];

/// `nx_loop`.
#[repr(C)]
pub(crate) struct Loop {
    pub rank: MaybeUninit<c_int>,
    pub extent: Row,
    pub step: [Row; MAX_OPERANDS],
    pub first: [MaybeUninit<i64>; MAX_OPERANDS],
}

#[inline(always)]
unsafe fn coalesce_into(
    shape: &[i64],
    operands: usize,
    stride: impl Fn(usize, usize) -> i64 + Copy,
    extents: *mut i64,
    steps: *mut Row,
) -> c_int {
    let mut rank = 0;
    // SAFETY: the caller's tables have a row for each operand, and at least one axis.
    coalesce(shape, operands, stride, |extent, innermost| unsafe {
        extents.add(rank).write(extent);
        for k in 0..operands {
            let step = innermost.map_or(0, |axis| stride(k, axis));
            steps.add(k).cast::<i64>().add(rank).write(step);
        }
        rank += 1;
    });
    rank as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_coalesce(n: c_int, operands: *const Descriptor, out: *mut Loop) -> c_int {
    if n as usize > MAX_OPERANDS {
        return SHAPE;
    }
    // SAFETY: the header's contract, and the loop has room for `n` operands.
    unsafe {
        let Loop { rank, extent, step, first } = &mut *out;
        nx_coalesce_into(
            n,
            operands,
            rank,
            extent.as_mut_ptr().cast(),
            step.as_mut_ptr(),
            first.as_mut_ptr(),
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_coalesce_into(
    n: c_int,
    operands: *const Descriptor,
    rank: &mut MaybeUninit<c_int>,
    extents: *mut i64,
    steps: *mut Row,
    firsts: *mut MaybeUninit<i64>,
) -> c_int {
    if n < 1 {
        return SHAPE;
    }
    // SAFETY: the header's contract. Equal shapes give every operand each axis.
    unsafe {
        let operands = slice::from_raw_parts(operands, n as usize);
        let shape = operands[0].shape();
        if !operands[1..].iter().all(|operand| operand.shape().iter().eq(shape)) {
            return SHAPE;
        }
        let mut shared_flags = CONTIGUOUS;
        for (k, operand) in operands.iter().enumerate() {
            (*firsts.add(k)).write(operand.offset);
            shared_flags &= operand.flags;
        }
        let numel: i64 = shape.iter().product();
        if shared_flags == CONTIGUOUS && numel > 1 {
            rank.write(1);
            extents.write(numel);
            (0..operands.len()).for_each(|k| steps.add(k).cast::<i64>().write(1));
            return OK;
        }
        let stride = |k: usize, axis: usize| operands[k].dim[shape.len() + axis].assume_init();
        rank.write(coalesce_into(shape, operands.len(), stride, extents, steps));
    }
    OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_coalesce_dims(
    n: c_int,
    rank: c_int,
    extents: *mut i64,
    steps: *mut Row,
) -> c_int {
    let mut shape = [0; MAX_RANK];
    let shape = &mut shape[..rank as usize];
    // SAFETY: the header's contract. An axis is written only after its steps were last read.
    unsafe {
        shape.copy_from_slice(slice::from_raw_parts(extents, shape.len()));
        let stride = |k: usize, axis: usize| (*steps.add(k))[axis].assume_init();
        coalesce_into(shape, n.max(0) as usize, stride, extents, steps)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_sub_copy_run(
    dst: *mut u8,
    to: i64,
    src: *const u8,
    from: i64,
    step: i64,
    len: i64,
    bits: c_int,
) {
    // SAFETY: the header's contract.
    unsafe { subbyte::copy_run((dst, to), (src, from, step), len.max(0) as usize, bits as usize) }
}
