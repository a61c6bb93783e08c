use crate::ffi::custom::{Custom, payload};
use crate::ffi::{ArrayRef, Value, sys};
use crate::rooted::door;
use nx_array_core::element::Scalar;
use nx_array_core::{Kind, with_scalar};
use nx_array_dispatch::{Scope, entry};
use nx_array_memory::Pin;
use nx_array_ops::atomic::{OPS, Op, apply, swap_if_nan};
use std::sync::Arc;

/// (handle, op, position, operand, seen) to the old element. A float travels as the bits of an
/// `f64`. It has the signature of [`nx_ml_atomic`], so that calling it from there is one jump.
type Operation = unsafe extern "C" fn(Value, usize, i64, i64, i64) -> i64;

/// # Safety
/// The handle is on an array of `T` that has this position, and the operation is defined for `T`.
#[inline(always)]
unsafe extern "C" fn operation<T: Scalar, const OP: usize>(
    handle: Value,
    _op: usize,
    position: i64,
    operand: i64,
    seen: i64,
) -> i64 {
    // SAFETY: the caller's promise.
    let Handle { base, first, .. } = *unsafe { &*payload::<Handle>(handle) };
    let position = first + position;
    let is_float = T::DTYPE.kind() == Kind::Float;
    let element = |word: i64| {
        if is_float { T::from_f64(f64::from_bits(word as u64)) } else { T::from_i64(word) }
    };
    let word = |element: T| {
        if is_float { element.convert::<f64>().to_bits() as i64 } else { element.convert() }
    };
    let (base, operand, wide) = (base as *mut u8, element(operand), f64::from_bits(seen as u64));
    // SAFETY: the caller's promise.
    word(unsafe {
        if is_float && OPS[OP] == Op::CompareAndSwap && wide.is_nan() {
            swap_if_nan(base, position, operand, wide)
        } else {
            apply(OPS[OP], base, position, operand, element(seen))
        }
    })
}

macro_rules! operations {
    ($T:ty: $($op:literal)*) => { [$(operation::<$T, $op> as Operation),*] };
}

struct Handle {
    operations: [Operation; OPS.len()],
    base: usize,
    first: i64,
    bits: u8,
    is_signed: bool,
    /// The scope's claim may end while another domain is in an operation.
    _bytes: Pin,
}

impl Custom for Handle {}

externals! {
    fn nx_ml_atomic_handle(rt, scope: Arc<Scope>, array: ArrayRef) as "Atomic.with_" -> Handle {
        let dtype = array.dtype;
        door!(door = rt, Some(array));
        Handle {
            _bytes: entry::hold_for_atomics(rt, &mut door, &scope)?,
            operations: with_scalar!(dtype, T => operations!(T: 0 1 2 3 4 5 6 7 8 9)),
            base: door.operands()[0].base as usize,
            first: door.operands()[0].offset,
            bits: dtype.bits() as u8,
            is_signed: dtype.kind() == Kind::Signed,
        }
    }
}

/// `noalloc`, and all but the handle unboxed. The OCaml side has checked the other arguments.
#[unsafe(no_mangle)]
unsafe extern "C" fn nx_ml_atomic(
    handle: Value,
    op: usize,
    position: i64,
    operand: i64,
    seen: i64,
) -> i64 {
    // SAFETY: the handle pins the bytes, and cannot be collected during a `noalloc` call.
    unsafe {
        let operation = *(*payload::<Handle>(handle)).operations.get_unchecked(op);
        operation(handle, op, position, operand, seen)
    }
}

/// Defines [`nx_ml_atomic`] for additions of integers. They are the common case, and the jump
/// through the table shows in their time.
macro_rules! additions {
    ($($symbol:ident($handle:ident) { $($T:ty: $condition:expr),* })*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol(
            handle: Value,
            op: usize,
            position: i64,
            operand: i64,
            seen: i64,
        ) -> i64 {
            const ADD: usize = Op::Add as usize;
            // SAFETY: as for `nx_ml_atomic`, and each condition shows that the elements are `T`s.
            unsafe {
                let $handle = &*payload::<Handle>(handle);
                $(if $condition {
                    return operation::<$T, ADD>(handle, op, position, operand, seen);
                })*
                nx_ml_atomic(handle, op, position, operand, seen)
            }
        }
    )*};
}

additions! {
    nx_ml_atomic_add_int(h) {
        u8: h.bits == 8 && !h.is_signed,
        i16: h.bits == 16 && h.is_signed,
        u16: h.bits == 16,
        i8: h.bits == 8
    }
    nx_ml_atomic_add_int32(_h) { i32: true }
    nx_ml_atomic_add_int64(_h) { i64: true }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nx_ml_atomic_bytecode(
    handle: Value,
    op: Value,
    position: Value,
    operand: Value,
    seen: Value,
) -> Value {
    // SAFETY: the same arguments, tagged and boxed.
    unsafe {
        let (operand, seen) = (payload::<i64>(operand).read(), payload::<i64>(seen).read());
        sys::caml_copy_int64(nx_ml_atomic(
            handle,
            op as usize >> 1,
            position as i64 >> 1,
            operand,
            seen,
        ))
    }
}
