//! Admission and coalescing for `nx_array.h`. Each `unsafe` here rests on the header's contracts.

use crate::ffi::entry::guarded;
use crate::ffi::{ArrayRef, Runtime, Value, sys};
use crate::rooted::{Rooted, touch};
use nx_array_core::coalesce::coalesce;
use nx_array_core::layout::CONTIGUOUS;
use nx_array_core::{Answer, Error, MAX_OPERANDS, MAX_RANK, Result, invalid, subbyte};
use nx_array_dispatch::{Caller, entry};
use nx_array_memory::Descriptor;
use nx_array_memory::door::{Reach, Slot};
use nx_array_memory::ledger::GpuWait;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::slice;

/// `nx_operand`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub array: Value,
    pub dtype: c_int,
    pub written: c_int,
}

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

type Supplier = unsafe extern "C" fn(*mut c_void, c_int, *mut Operand) -> c_int;

const OK: c_int = Answer::Done as c_int;
const RAISED: c_int = -1;
const NOT_AN_ARRAY: c_int = -1;
const SHAPE: c_int = Answer::ShapeMismatch as c_int;

#[cold]
fn not_an_array(operand: usize) -> Error {
    invalid!("operand {operand} is not an Nx_array.t: check the external's type")
}

/// Admits `count` operands, at least one, and leaves them claimed in `out`.
///
/// # Safety
/// `out` has `count` slots, and `operand` returns a current value.
#[inline(always)]
unsafe fn read(
    rt: &mut Runtime,
    count: usize,
    mut operand: impl FnMut(usize) -> Result<Operand, c_int>,
    out: *mut Slot,
) -> Result<c_int> {
    if count > MAX_OPERANDS {
        // SAFETY: the slots are ours to overwrite.
        rt.released(|| unsafe { touch(out.cast(), count * size_of::<Slot>()) });
    }
    // SAFETY: the caller's promise.
    let mut door = Rooted::new(unsafe { slice::from_raw_parts_mut(out, count) });
    for k in 0..count {
        door.make_room(rt)?;
        let Operand { array, dtype, written } = match operand(k) {
            Ok(operand) => operand,
            Err(code) => return Ok(code),
        };
        // SAFETY: the caller's promise.
        let array = unsafe { ArrayRef::checked(rt, array) }.ok_or_else(|| not_an_array(k))?;
        if array.dtype as c_int != dtype {
            return Ok(Answer::WrongDtype as c_int);
        }
        door.push(rt, array, written != 0);
    }
    if let Err(answer) = entry::try_admit(rt, &mut door, Reach::Host)? {
        return Ok(answer as c_int);
    }
    entry::wait(rt, &door, GpuWait::Skip)?;
    // The claims and the roots stay in `out`, for `nx_done` to end.
    std::mem::forget(door);
    Ok(OK)
}

#[inline(always)]
unsafe fn read_listed(n: c_int, operands: *const Operand, out: *mut Slot) -> Result<c_int, Value> {
    match n as usize {
        0 => Ok(OK),
        // SAFETY: the header's contract. With so few operands, nothing collects until all are
        // rooted.
        count @ ..=MAX_OPERANDS => unsafe {
            guarded("nx_read", |rt| read(rt, count, |k| Ok(operands.add(k).read()), out))
        },
        _ => Ok(SHAPE),
    }
}

unsafe fn read_supplied(
    n: c_int,
    supply: Supplier,
    context: *mut c_void,
    out: *mut Slot,
) -> Result<c_int, Value> {
    let operand = |k: usize| {
        let mut operand = Operand { array: sys::UNIT, dtype: 0, written: 0 };
        // SAFETY: the header's contract.
        match unsafe { supply(context, k as c_int, &mut operand) } {
            0 => Ok(operand),
            code => Err(code),
        }
    };
    match n {
        ..0 => Ok(SHAPE),
        0 => Ok(OK),
        // SAFETY: the header's contract.
        _ => unsafe { guarded("nx_read_each", |rt| read(rt, n as usize, operand, out)) },
    }
}

#[inline(always)]
unsafe fn or_raise(outcome: Result<c_int, Value>) -> c_int {
    outcome.unwrap_or_else(|exception| {
        // SAFETY: the lock is held, and no Rust frame has anything left to drop.
        unsafe { sys::caml_raise(exception) };
        std::process::abort()
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_read(n: c_int, operands: *const Operand, out: *mut Slot) -> c_int {
    // SAFETY: the header's contract.
    unsafe { or_raise(read_listed(n, operands, out)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_read_each(
    n: c_int,
    supply: Supplier,
    context: *mut c_void,
    out: *mut Slot,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { or_raise(read_supplied(n, supply, context, out)) }
}

fn or_report(outcome: Result<c_int, Value>, report: &mut MaybeUninit<Value>) -> c_int {
    outcome.unwrap_or_else(|exception| {
        report.write(exception);
        RAISED
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_try_read(
    n: c_int,
    operands: *const Operand,
    out: *mut Slot,
    exception: *mut MaybeUninit<Value>,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { or_report(read_listed(n, operands, out), &mut *exception) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_try_read_each(
    n: c_int,
    supply: Supplier,
    context: *mut c_void,
    out: *mut Slot,
    exception: *mut MaybeUninit<Value>,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { or_report(read_supplied(n, supply, context, out), &mut *exception) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_done(n: c_int, operands: *mut Descriptor) {
    if n <= 0 {
        return;
    }
    // SAFETY: the header's contract. Operands are claimed all or none, so the first and the last
    // stand for them all.
    unsafe {
        if !(*operands).is_claimed() || !(*operands.add(n as usize - 1)).is_claimed() {
            eprintln!(
                "nx_array: nx_done was called twice on the same descriptors, or after a refusal"
            );
            std::process::abort();
        }
        drop(Rooted::resume(slice::from_raw_parts_mut(operands.cast(), n as usize)));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_array_dtype(array: Value) -> c_int {
    // SAFETY: the header's contract.
    unsafe {
        ArrayRef::checked(&Runtime::assume(""), array).map_or(NOT_AN_ARRAY, |it| it.dtype as c_int)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_array_layout(array: Value, dim: *mut i64, offset: *mut i64) -> c_int {
    // SAFETY: the header's contract.
    unsafe {
        let rt = Runtime::assume("");
        let Some(ArrayRef { layout, .. }) = ArrayRef::checked(&rt, array) else {
            return NOT_AN_ARRAY;
        };
        dim.copy_from_nonoverlapping(layout.dims().as_ptr(), layout.dims().len());
        offset.write(layout.offset());
        layout.rank() as c_int
    }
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
