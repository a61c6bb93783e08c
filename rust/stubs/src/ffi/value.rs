//! OCaml's basic types, both ways.

use super::entry::make_room_for;
use super::{Runtime, sys};
use nx_array_core::{Error, Result, invalid};
use ocaml_interop::{BoxRoot, OCaml};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStringExt;

pub(crate) type Value = sys::Value;

pub(crate) trait FromValue<'a>: Sized {
    /// # Safety
    /// `value` is current, and of the OCaml type that `Self` stands for.
    unsafe fn from_value(rt: &'a Runtime, value: Value) -> Self;
}

pub(crate) trait IntoValue {
    /// The result is not rooted. The only error is `OutOfMemory`.
    fn into_value(self, rt: &mut Runtime) -> Result<Value>;
}

/// Any value, kept alive and up to date during one call. For longer, see [`super::anchor`].
pub(crate) struct Root(BoxRoot<()>);

impl Root {
    /// # Safety
    /// `value` is current.
    #[inline]
    pub(crate) unsafe fn new(rt: &Runtime, value: Value) -> Root {
        // SAFETY: the caller's promise.
        Root(BoxRoot::new(unsafe { OCaml::new(rt.interop(), value) }))
    }

    pub(crate) fn of(rt: &mut Runtime, contents: impl IntoValue) -> Result<Root> {
        let value = contents.into_value(rt)?;
        // SAFETY: just made.
        Ok(unsafe { Root::new(rt, value) })
    }

    #[inline]
    pub(crate) fn get(&self, rt: &Runtime) -> Value {
        // SAFETY: only reads the word.
        unsafe { self.0.get(rt.interop()).raw() }
    }

    /// A word that is never 0, to keep in a C struct.
    #[inline]
    pub(crate) fn into_word(self) -> usize {
        // SAFETY: a root is one non-null pointer.
        unsafe { std::mem::transmute(self) }
    }

    /// # Safety
    /// Once for each [`Root::into_word`].
    #[inline]
    pub(crate) unsafe fn from_word(word: usize) -> Root {
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute(word) }
    }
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
pub(crate) struct Block<'a, T>(&'a Runtime, Value, PhantomData<T>);

impl<'a, T: FromValue<'a>> Block<'a, T> {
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
            unsafe fn from_value($rt: &'a $crate::ffi::Runtime, $value: $crate::ffi::Value) -> Self {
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
    ['a] &'a [u8] = |rt, value| OCaml::<ocaml_interop::OCamlBytes>::new(rt.interop(), value).as_bytes();
    ['a] Text = |rt, value| {
        let bytes = <&[u8]>::from_value(rt, value);
        make_room_for(bytes.len());
        Text(bytes.to_vec())
    };
    ['a] std::path::PathBuf = |rt, value| std::ffi::OsString::from_vec(Text::from_value(rt, value).0).into();
    ['a, T] Block<'a, T> = |rt, value| Block(rt, value, PhantomData);
    ['a, T: FromValue<'a>] Vec<T> = |rt, value| {
        let block = Block::from_value(rt, value);
        make_room_for(block.len() * size_of::<T>());
        block.iter().collect()
    };
    ['a, T: FromValue<'a>] Option<T> = |rt, value| sys::is_block(value).then(|| field(rt, value, 0));
    ['a, A: FromValue<'a>, B: FromValue<'a>] (A, B) = |rt, value| (field(rt, value, 0), field(rt, value, 1));
    ['a, A: FromValue<'a>, B: FromValue<'a>, C: FromValue<'a>] (A, B, C) =
        |rt, value| (field(rt, value, 0), field(rt, value, 1), field(rt, value, 2));
}

/// A copy of an OCaml string, which may hold any bytes.
pub(crate) struct Text(Vec<u8>);

impl Text {
    pub(crate) fn utf8(self) -> Result<String> {
        String::from_utf8(self.0)
            .map_err(|error| invalid!("\"{}\" is not UTF-8", error.as_bytes().escape_ascii()))
    }

    pub(crate) fn lossy(&self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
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

/// A string whose bytes are not yet written. Where `caml_alloc_string` would raise, this fails.
#[inline]
pub(crate) fn alloc_string(_: &mut Runtime, len: usize) -> Result<Value> {
    let words = len / 8 + 1;
    // SAFETY: the lock is held; the last word is given the padding that OCaml's strings have.
    unsafe {
        let string = match words <= sys::MAX_YOUNG_WORDS {
            true => sys::caml_alloc_small(words, sys::STRING),
            false => sys::caml_alloc_shr_noexc(words, sys::STRING.into()),
        };
        if string == 0 {
            return Err(Error::OutOfMemory);
        }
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
pub(crate) fn alloc_block(rt: &mut Runtime, tag: u8, fields: &[Root]) -> Value {
    assert!((1..=sys::MAX_YOUNG_WORDS).contains(&fields.len()));
    // SAFETY: a small block is filled by plain stores before anything else allocates.
    unsafe {
        let block = sys::caml_alloc_small(fields.len(), tag);
        for (i, root) in fields.iter().enumerate() {
            (block as *mut Value).add(i).write(root.get(rt));
        }
        block
    }
}

macro_rules! tuples_into_values {
    ($(($($T:ident $k:tt),*))*) => {$(
        impl<$($T: IntoValue),*> IntoValue for ($($T,)*) {
            #[inline]
            fn into_value(self, rt: &mut Runtime) -> Result<Value> {
                let fields = [$(Root::of(rt, self.$k)?),*];
                Ok(alloc_block(rt, 0, &fields))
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
        const BYTES_PER_ITEM: usize = 256;
        nx_array_core::memory::headroom::expect_in_heap(self.len() * BYTES_PER_ITEM)?;
        let mut list = Root::of(rt, ())?;
        for item in self.into_iter().rev() {
            list = Root::of(rt, (item, list))?;
        }
        list.into_value(rt)
    }
}
