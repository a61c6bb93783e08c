//! Admitting a kernel's operands and ending their claims, and looking at an array before that.

use super::{OK, SHAPE};
use crate::ffi::entry::guarded;
use crate::ffi::{ArrayRef, Runtime, Value, sys};
use crate::rooted::{Rooted, fault_in};
use nx_array_core::abi::{NOT_AN_ARRAY, Operand, RAISED};
use nx_array_core::{Answer, Error, MAX_OPERANDS, Result, invalid};
use nx_array_dispatch::{Caller, entry};
use nx_array_memory::Descriptor;
use nx_array_memory::door::{Reach, Slot};
use nx_array_memory::ledger::GpuWait;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::slice;

type Supplier = unsafe extern "C" fn(*mut c_void, c_int, *mut Operand) -> c_int;

#[cold]
fn not_an_array(operand: usize) -> Error {
    invalid!("operand {operand} is not an Nx_array.t: check the external's type")
}

/// Admits `count` operands, at least one, and leaves them claimed in `out`.
///
/// # Safety
/// `out` has `count` slots, and `operand` returns a current value.
#[inline(always)]
unsafe fn read<const MAY_BE_MANY: bool>(
    rt: &mut Runtime,
    count: usize,
    mut operand: impl FnMut(usize) -> Result<Operand, c_int>,
    out: *mut Slot,
) -> Result<c_int> {
    if MAY_BE_MANY && count > MAX_OPERANDS {
        // SAFETY: the slots are ours to overwrite.
        rt.released(|| unsafe { fault_in(out.cast(), count * size_of::<Slot>()) });
    }
    // SAFETY: the caller's promise.
    let mut door = Rooted::new(unsafe { slice::from_raw_parts_mut(out, count) });
    for k in 0..count {
        if MAY_BE_MANY {
            door.make_room(rt)?;
        }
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
            let operand = |k: usize| Ok(operands.add(k).read());
            // The code passes as a whole word: reading back two halves as one stalls a processor.
            guarded("nx_read", |rt| read::<false>(rt, count, operand, out).map(i64::from))
                .map(|code| code as c_int)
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
        _ => unsafe { guarded("nx_read_each", |rt| read::<true>(rt, n as usize, operand, out)) },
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
