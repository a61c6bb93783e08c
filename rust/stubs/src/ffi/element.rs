//! Elements as OCaml values.

use super::value::of_int;
use super::{FromValue, IntoValue, Raw, Runtime, Value, sys};
use nx_array_core::element::{Complex, Scalar};
use nx_array_core::{AnyElement, Dtype, Kind, Result, invalid, with_scalar};

/// # Safety
/// `value` has the OCaml type of `dtype`'s elements.
#[inline]
pub(crate) unsafe fn element_of_value(
    rt: &Runtime,
    dtype: Dtype,
    value: Raw,
) -> Result<AnyElement> {
    with_scalar!(dtype, T => {
        // SAFETY: the caller's promise.
        unsafe { scalar_of_value::<T>(rt, value.value()) }.map(AnyElement::of)
    })
}

impl IntoValue for AnyElement {
    #[inline]
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        Ok(with_scalar!(self.dtype, T => value_of_scalar(rt, self.get::<T>())))
    }
}

/// An OCaml `int` as an element, if it is in range.
#[inline(always)]
pub(crate) fn scalar_of_int<T: Scalar>(n: i64) -> Result<T> {
    #[cold]
    fn out_of_range(n: i64, dtype: Dtype) -> nx_array_core::Error {
        let (least, greatest) = dtype.integer_range();
        invalid!("{n} is out of range for {dtype}, which holds {least} to {greatest}")
    }
    let element = T::from_i64(n);
    if element.convert::<i64>() == n { Ok(element) } else { Err(out_of_range(n, T::DTYPE)) }
}

/// # Safety
/// `value` is current, and has the OCaml type of `T`'s dtype.
#[inline(always)]
pub(crate) unsafe fn scalar_of_value<T: Scalar>(rt: &Runtime, value: Value) -> Result<T> {
    let boxed = super::custom::payload::<u8>(value);
    // SAFETY: these are the representations of `float`, `Complex.t`, `int64`, `int32` and `int`.
    unsafe {
        Ok(match (T::DTYPE.kind(), T::DTYPE.bits()) {
            (Kind::Float, _) => T::from_f64(f64::from_value(rt, value)),
            (Kind::Complex, _) => T::from_complex((value as *const Complex<f64>).read()),
            (_, 64) => T::from_i64(boxed.cast::<i64>().read()),
            (_, 32) => T::from_i32(boxed.cast::<i32>().read()),
            _ => scalar_of_int(i64::from_value(rt, value))?,
        })
    }
}

#[inline(always)]
pub(crate) fn value_of_scalar<T: Scalar>(_: &mut Runtime, element: T) -> Value {
    // SAFETY: the lock is held, and these small allocations never raise.
    unsafe {
        match (T::DTYPE.kind(), T::DTYPE.bits()) {
            (Kind::Float, _) => sys::caml_copy_double(element.convert()),
            (Kind::Complex, _) => {
                let record = sys::caml_alloc_small(2, sys::DOUBLE_ARRAY);
                (record as *mut Complex<f64>).write(element.convert());
                record
            }
            (_, 64) => sys::caml_copy_int64(element.convert()),
            (_, 32) => sys::caml_copy_int32(element.convert()),
            _ => of_int(element.convert()),
        }
    }
}
