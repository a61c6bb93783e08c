use super::scope::Scope;
use crate::door::{Door, Reach, slots};
use crate::ffi::custom::{Custom, payload};
use crate::ffi::{ArrayRef, Value, sys};
use nx_array_core::atomic::{Op, apply};
use nx_array_core::element::Scalar;
use nx_array_core::memory::Pin;
use nx_array_core::{Kind, require, with_scalar};
use std::sync::Arc;

/// (base, position, operand, seen) to the old element. A float travels as the bits of an `f64`.
type Operation = unsafe fn(usize, i64, i64, i64) -> i64;

const OPS: [Op; 10] = [
    Op::Get,
    Op::Exchange,
    Op::CompareAndSwap,
    Op::Add,
    Op::Sub,
    Op::Min,
    Op::Max,
    Op::And,
    Op::Or,
    Op::Xor,
];

unsafe fn operation<T: Scalar, const OP: usize>(
    base: usize,
    position: i64,
    operand: i64,
    seen: i64,
) -> i64 {
    let is_float = T::DTYPE.kind() == Kind::Float;
    let element = |word: i64| {
        if is_float { T::from_f64(f64::from_bits(word as u64)) } else { T::from_i64(word) }
    };
    // SAFETY: the caller's promise.
    let old = unsafe { apply(OPS[OP], base as *mut u8, position, element(operand), element(seen)) };
    if is_float { old.convert::<f64>().to_bits() as i64 } else { old.convert() }
}

macro_rules! operations {
    ($T:ty: $($op:literal)*) => { [$(operation::<$T, $op> as Operation),*] };
}

struct Handle {
    operations: [Operation; OPS.len()],
    base: usize,
    first: i64,
    /// The scope's claim may end while another domain is in an operation.
    _bytes: Pin,
}

impl Custom for Handle {}

externals! {
    fn nx_ml_atomic_handle(rt, scope: Arc<Scope>, array: ArrayRef) as "Atomic.with_" -> Handle {
        let (dtype, layout) = (array.dtype, array.layout);
        require!(Op::Get.is_defined_for(dtype), "{dtype} has no atomic operation");
        require!(layout.is_contiguous(), "{layout} is not contiguous");
        let mut slots = slots::<1>();
        let mut door = Door::new(&mut slots);
        door.push(rt, array, true);
        door.enter(rt, Reach::Host)?;
        let (operand, claim) = (&door.operands()[0], door.operands()[0].claim_again());
        let operations = with_scalar!(dtype, T => operations!(T: 0 1 2 3 4 5 6 7 8 9));
        let handle = Handle { operations, base: operand.base as usize, first: operand.offset, _bytes: claim.pin() };
        scope.hold(claim, false);
        handle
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
        let handle = &*payload::<Handle>(handle);
        handle.operations.get_unchecked(op)(handle.base, handle.first + position, operand, seen)
    }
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
