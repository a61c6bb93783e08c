//! Rust values inside OCaml's custom blocks. `compare` and `Marshal` raise on them.

use super::value::{alloc_major, from_values};
use super::{IntoValue, Runtime, Value, sys};
use nx_array_core::Result;
use nx_array_memory::Buffer;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Operations(pub sys::custom_operations);

// SAFETY: immutable, and its pointers are to static data.
unsafe impl Sync for Operations {}
// SAFETY: as above.
unsafe impl Send for Operations {}

impl Operations {
    const fn of<T>() -> Operations {
        Operations(sys::custom_operations {
            identifier: c"nx_array".as_ptr(),
            finalize: Some(finalize::<T>),
            compare: None,
            hash: None,
            serialize: None,
            deserialize: None,
            compare_ext: None,
            fixed_length: std::ptr::null(),
        })
    }

    /// # Safety
    /// `block` is a current custom block.
    #[inline]
    pub(crate) unsafe fn are_those_of(&self, block: Value) -> bool {
        // SAFETY: a custom block starts with the address of its operations.
        std::ptr::eq(&self.0, unsafe { (block as *const *const sys::custom_operations).read() })
    }
}

/// A value that may be moved by the collector, and dropped by any domain.
pub(crate) trait Custom: Send + Sync + Sized + 'static {
    /// An address that the runtime keeps for as long as the block.
    #[inline]
    fn operations() -> &'static Operations {
        const { &Operations::of::<Self>() }
    }

    /// Bytes outside the OCaml heap that the collector should be told of.
    fn weight(&self) -> usize {
        0
    }
}

impl Custom for Buffer {
    /// A static, which has one address, so that a buffer can be told from other custom blocks.
    #[inline]
    fn operations() -> &'static Operations {
        static OPERATIONS: Operations = Operations::of::<Buffer>();
        &OPERATIONS
    }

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

/// A block in the major heap, which speeds the collector up as `caml_alloc_custom_mem` would. That
/// function raises when the heap cannot grow, and the exception would jump over Rust's destructors.
#[cold]
fn alloc_heavy<T: Custom>(rt: &mut Runtime, contents: T, weight: usize) -> Result<Value> {
    // SAFETY: the lock is held, and the block is filled before any collection.
    unsafe {
        let block = alloc_major(rt, 1 + size_of::<T>().div_ceil(8), sys::CUSTOM)?;
        (block as *mut *const sys::custom_operations).write(&T::operations().0);
        payload::<T>(block).write(contents);
        sys::caml_adjust_gc_speed(weight, sys::caml_custom_get_max_major());
        Ok(rt.let_collect_keeping(block))
    }
}

impl<T: Custom> IntoValue for T {
    #[inline]
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        const { assert!(align_of::<T>() <= 8 && size_of::<T>() < 8 * sys::MAX_YOUNG_WORDS) };
        let (operations, weight) = (std::ptr::from_ref(&T::operations().0), self.weight());
        if rt.avoids_minor_heap || weight > sys::caml_custom_minor_max_bsz.load(Relaxed) {
            return alloc_heavy(rt, self, weight);
        }
        // SAFETY: the lock is held. A block this small and light goes into the minor heap, which
        // never raises, and it is filled before any collection.
        unsafe {
            let block = match weight {
                0 => sys::caml_alloc_custom(operations, size_of::<T>(), 0, 1),
                _ => sys::caml_alloc_custom_mem(operations.cast_mut(), size_of::<T>(), weight),
            };
            payload::<T>(block).write(self);
            Ok(block)
        }
    }
}

from_values! {
    ['a, T: Custom] &'a T = |_, value| &*payload::<T>(value);
    ['a] Buffer = |rt, value| <&Buffer>::from_value(rt, value).clone();
    ['a, T: Send + Sync + 'static] Arc<T> =
        |rt, value| <&Arc<T>>::from_value(rt, value).clone();
}
