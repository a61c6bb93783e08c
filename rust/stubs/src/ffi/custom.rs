//! Rust values inside OCaml's custom blocks. `compare` and `Marshal` raise on them.

use super::{IntoValue, Runtime, Value, sys};
use nx_array_core::{Buffer, Result};
use std::sync::Arc;

/// A value that may be moved by the collector, and dropped by any domain.
pub(crate) trait Custom: Send + Sync + Sized + 'static {
    const OPERATIONS: sys::custom_operations = sys::custom_operations {
        identifier: c"nx_array".as_ptr(),
        finalize: Some(finalize::<Self>),
        compare: None,
        hash: None,
        serialize: None,
        deserialize: None,
        compare_ext: None,
        fixed_length: std::ptr::null(),
    };

    /// Bytes outside the OCaml heap that the collector should be told of.
    fn weight(&self) -> usize {
        0
    }
}

impl Custom for Buffer {
    #[inline]
    fn weight(&self) -> usize {
        self.memory().report()
    }
}

/// Blocks move, so whatever is mutable lives behind a pointer.
impl<T: Send + Sync + 'static> Custom for Arc<T> {}

#[inline]
pub(crate) fn payload<T>(block: Value) -> *mut T {
    (block as *mut Value).wrapping_add(1).cast()
}

unsafe extern "C" fn finalize<T>(block: Value) {
    // SAFETY: `alloc` wrote a `T`, and the collector finalises a block once.
    unsafe { payload::<T>(block).drop_in_place() }
}

#[inline]
fn alloc<T: Custom>(_: &mut Runtime, contents: T) -> Value {
    const { assert!(align_of::<T>() <= 8 && size_of::<T>() < 8 * sys::MAX_YOUNG_WORDS) };
    let operations: &'static sys::custom_operations = const { &T::OPERATIONS };
    let operations = std::ptr::from_ref(operations);
    // SAFETY: the lock is held; a small block never raises, and is filled before any collection.
    unsafe {
        let block = match contents.weight() {
            0 => sys::caml_alloc_custom(operations, size_of::<T>(), 0, 1),
            weight => sys::caml_alloc_custom_mem(operations.cast_mut(), size_of::<T>(), weight),
        };
        payload::<T>(block).write(contents);
        block
    }
}

impl<T: Custom> IntoValue for T {
    #[inline]
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        Ok(alloc(rt, self))
    }
}

super::value::from_values! {
    ['a, T: Custom] &'a T = |_, value| &*payload::<T>(value);
    ['a] Buffer = |rt, value| <&Buffer>::from_value(rt, value).clone();
    ['a, T: Send + Sync + 'static] Arc<T> = |rt, value| <&Arc<T>>::from_value(rt, value).clone();
}
