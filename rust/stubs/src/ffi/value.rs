//! OCaml's basic types, both ways.

use super::{Root, Runtime, Value, sys};
use nx_array_core::{Error, Result};
use nx_array_memory::headroom;
use ocaml_interop::{OCaml, OCamlBytes};
use std::marker::PhantomData;

pub(crate) trait FromValue<'a>: Sized {
    /// # Safety
    /// `value` is current, and of the OCaml type that `Self` stands for.
    unsafe fn from_value(rt: &'a Runtime, value: Value) -> Self;
}

pub(crate) trait IntoValue: Sized {
    /// The result is not rooted. The only error is `OutOfMemory`.
    fn into_value(self, rt: &mut Runtime) -> Result<Value>;

    #[inline]
    fn into_root(self, rt: &mut Runtime) -> Result<Root> {
        let value = self.into_value(rt)?;
        // SAFETY: just made.
        Ok(unsafe { Root::new(rt, value) })
    }
}

/// Ends the external with the error, if there is one. It unwinds, since converting an argument has
/// no result to carry it.
pub(crate) fn or_unwind<T>(converted: Result<T>) -> T {
    converted.unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)))
}

/// A value whose type depends on another argument.
#[derive(Clone, Copy)]
pub(crate) struct Raw<'a>(Value, PhantomData<&'a Runtime>);

impl Raw<'_> {
    #[inline]
    pub(crate) fn value(self) -> Value {
        self.0
    }
}

/// An OCaml array of `T`, which is not `float`.
pub(crate) struct ArrayOf<'a, T>(&'a Runtime, Value, PhantomData<T>);

impl<'a, T: FromValue<'a>> ArrayOf<'a, T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        // SAFETY: it is a block.
        unsafe { sys::wosize_val(self.1) }
    }

    /// Reads the field once, since another domain may be writing it.
    #[inline]
    pub(crate) fn get(&self, i: usize) -> T {
        assert!(i < self.len());
        // SAFETY: in bounds, and every field is a `T`.
        unsafe { field(self.0, self.1, i) }
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = T> {
        // SAFETY: in bounds, and every field is a `T`.
        (0..self.len()).map(|i| unsafe { field(self.0, self.1, i) })
    }
}

/// # Safety
/// `block` is current, and has a field `i` that is a `T`.
#[inline]
pub(crate) unsafe fn field<'a, T: FromValue<'a>>(rt: &'a Runtime, block: Value, i: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { T::from_value(rt, (block as *const Value).add(i).read_volatile()) }
}

#[inline]
pub(crate) const fn of_int(n: i64) -> Value {
    ((n << 1) | 1) as Value
}

/// Implements [`FromValue`] by an expression that relies on that trait's contract.
macro_rules! from_values {
    ($([$($generics:tt)*] $kind:ty = |$rt:pat_param, $value:ident| $conversion:expr;)*) => {$(
        impl<$($generics)*> $crate::ffi::FromValue<'a> for $kind {
            #[inline]
            #[allow(unused_unsafe)]
            unsafe fn from_value(
                $rt: &'a $crate::ffi::Runtime,
                $value: $crate::ffi::Value,
            ) -> Self {
                // SAFETY: the value is current, and has the representation of its OCaml type.
                unsafe { $conversion }
            }
        }
    )*};
}
pub(crate) use from_values;

from_values! {
    ['a] () = |_, _unit| ();
    ['a] i64 = |_, value| (value >> 1) as i64;
    ['a] bool = |_, value| value != of_int(0);
    ['a] f64 = |_, value| (value as *const f64).read();
    ['a] Raw<'a> = |_, value| Raw(value, PhantomData);
    ['a] Root = |rt, value| Root::new(rt, value);
    ['a] &'a [u8] = |rt, value| OCaml::<OCamlBytes>::new(rt, value).as_bytes();
    ['a, T] ArrayOf<'a, T> = |rt, value| ArrayOf(rt, value, PhantomData);
    ['a, T: FromValue<'a>] Vec<T> =
        |rt, value| or_unwind(headroom::gather(ArrayOf::from_value(rt, value).iter().map(Ok)));
    ['a, T: FromValue<'a>] Option<T> =
        |rt, value| sys::is_block(value).then(|| field(rt, value, 0));
    ['a, A: FromValue<'a>, B: FromValue<'a>] (A, B) =
        |rt, value| (field(rt, value, 0), field(rt, value, 1));
    ['a, A: FromValue<'a>, B: FromValue<'a>, C: FromValue<'a>] (A, B, C) =
        |rt, value| (field(rt, value, 0), field(rt, value, 1), field(rt, value, 2));
}

impl IntoValue for () {
    #[inline]
    fn into_value(self, _: &mut Runtime) -> Result<Value> {
        Ok(sys::UNIT)
    }
}

impl IntoValue for i64 {
    #[inline]
    fn into_value(self, _: &mut Runtime) -> Result<Value> {
        Ok(of_int(self))
    }
}

impl IntoValue for bool {
    #[inline]
    fn into_value(self, _: &mut Runtime) -> Result<Value> {
        Ok(of_int(self.into()))
    }
}

impl IntoValue for Root {
    #[inline]
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        Ok(self.get(rt))
    }
}

/// A block in the major heap, whose fields are not yet written. It returns `OutOfMemory` where the
/// runtime's other allocators would raise.
pub(crate) fn alloc_major(_: &mut Runtime, words: usize, tag: u8) -> Result<Value> {
    // SAFETY: the lock is held.
    match unsafe { sys::caml_alloc_shr_noexc(words, tag.into()) } {
        0 => Err(Error::OutOfMemory),
        block => Ok(block),
    }
}

/// A string whose bytes are not yet written.
#[inline]
pub(crate) fn alloc_string(rt: &mut Runtime, len: usize) -> Result<Value> {
    let words = len / 8 + 1;
    // SAFETY: the lock is held; the last word is given the padding that OCaml's strings have.
    unsafe {
        let string = match words <= sys::MAX_YOUNG_WORDS && !rt.avoids_minor_heap {
            true => sys::caml_alloc_small(words, sys::STRING),
            false => alloc_major(rt, words, sys::STRING)?,
        };
        (string as *mut u64).add(words - 1).write(((words * 8 - 1 - len) as u64) << 56);
        Ok(string)
    }
}

impl IntoValue for &[u8] {
    #[inline]
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        let string = alloc_string(rt, self.len())?;
        // SAFETY: the string has that many bytes.
        unsafe { (string as *mut u8).copy_from_nonoverlapping(self.as_ptr(), self.len()) };
        Ok(string)
    }
}

impl IntoValue for String {
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        self.as_bytes().into_value(rt)
    }
}

/// A small block of these fields.
#[inline]
pub(crate) fn alloc_block(rt: &mut Runtime, tag: u8, fields: &[Root]) -> Result<Value> {
    assert!((1..=sys::MAX_YOUNG_WORDS).contains(&fields.len()));
    // SAFETY: the block is filled before anything else allocates, in the way that its heap needs.
    unsafe {
        if rt.avoids_minor_heap {
            let block = alloc_major(rt, fields.len(), tag)?;
            for (i, root) in fields.iter().enumerate() {
                sys::caml_initialize((block as *mut Value).add(i), root.get(rt));
            }
            return Ok(block);
        }
        let block = sys::caml_alloc_small(fields.len(), tag);
        for (i, root) in fields.iter().enumerate() {
            (block as *mut Value).add(i).write(root.get(rt));
        }
        Ok(block)
    }
}

macro_rules! tuples_into_values {
    ($(($($T:ident $k:tt),*))*) => {$(
        impl<$($T: IntoValue),*> IntoValue for ($($T,)*) {
            #[inline]
            fn into_value(self, rt: &mut Runtime) -> Result<Value> {
                let fields = [$(self.$k.into_root(rt)?),*];
                alloc_block(rt, 0, &fields)
            }
        }
    )*};
}
tuples_into_values!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

impl<T: IntoValue> IntoValue for Option<T> {
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        self.map_or(Ok(sys::NONE), |contents| (contents,).into_value(rt))
    }
}

/// A vector becomes a list.
impl<T: IntoValue> IntoValue for Vec<T> {
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        // OCaml ends the process if a minor collection finds no room for what survives. The
        // headroom covers a short list, and a long one goes where each allocation can fail.
        const SHORT: usize = 1024;
        let outer = rt.avoids_minor_heap;
        rt.avoids_minor_heap |= self.len() > SHORT;
        let empty = ().into_root(rt)?;
        let list = self.into_iter().try_rfold(empty, |rest, item| {
            rt.let_collect();
            (item, rest).into_root(rt)
        });
        rt.avoids_minor_heap = outer;
        list?.into_value(rt)
    }
}
