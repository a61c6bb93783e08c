//! Rust values inside OCaml's custom blocks. `compare` and `Marshal` raise on them.

use super::value::{alloc_major, from_values};
use super::{IntoValue, Runtime, Value, sys};
use nx_array_core::Result;
use nx_array_memory::Buffer;
use std::sync::Arc;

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
}

impl Custom for Buffer {
    /// A static, which has one address, so that a buffer can be told from other custom blocks.
    #[inline]
    fn operations() -> &'static Operations {
        static OPERATIONS: Operations = Operations::of::<Buffer>();
        &OPERATIONS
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

/// A block in the major heap. `caml_alloc_custom` would raise if the heap could not grow, and the
/// exception would jump over Rust's destructors.
#[cold]
fn alloc_old<T: Custom>(rt: &mut Runtime, contents: T) -> Result<Value> {
    let block = alloc_major(rt, 1 + size_of::<T>().div_ceil(8), sys::CUSTOM)?;
    // SAFETY: the block has room for both, and is filled before any collection.
    unsafe {
        (block as *mut *const sys::custom_operations).write(&T::operations().0);
        payload::<T>(block).write(contents);
    }
    Ok(block)
}

/// The block has no weight for the collector: the library paces collections itself.
impl<T: Custom> IntoValue for T {
    #[inline]
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        const { assert!(align_of::<T>() <= 8 && size_of::<T>() < 8 * sys::MAX_YOUNG_WORDS) };
        if rt.avoids_minor_heap {
            return alloc_old(rt, self);
        }
        // SAFETY: the lock is held. A block this small goes into the minor heap, which never
        // raises, and it is filled before any collection.
        unsafe {
            let block = sys::caml_alloc_custom(&T::operations().0, size_of::<T>(), 0, 1);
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
