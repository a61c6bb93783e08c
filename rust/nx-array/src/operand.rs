//! Saying which arrays a kernel reads and writes.

use crate::view::Access;
use crate::{Dtype, ElementOrAny, In, Out};
use nx_array_core::abi::OpaqueDescriptor;
use ocaml_interop::{BoxRoot, OCaml, OCamlRef, OCamlRuntime, OCamlUniformArray};
use std::marker::PhantomData;

/// OCaml's `Nx_array.t` or `Nx_array.any`, in `ocaml-interop`'s types.
pub enum OCamlArray {}

/// One array, to be claimed as the view `V`. See [`read`] and [`write()`].
pub struct Operand<V>(Source, PhantomData<V>);

/// An OCaml array of arrays, each to be claimed as the view `V`. See [`read_each`].
pub struct OperandArray<V>(Source, PhantomData<V>);

/// What the door is told of an [`Operand`] or an [`OperandArray`].
#[doc(hidden)]
pub struct Source {
    pub(crate) root: BoxRoot<()>,
    /// The length, if the root holds an array of arrays.
    pub(crate) elements: Option<usize>,
    pub(crate) dtype: Option<Dtype>,
    pub(crate) written: bool,
    pub(crate) is_apart: bool,
}

/// Whether `value` is a block with this tag.
///
/// # Safety
/// It is *current*: the collector has not run since it was read.
pub(crate) unsafe fn has_tag(value: ocaml_interop::RawOCaml, tag: u8) -> bool {
    // SAFETY: a block has a header.
    ocaml_sys::is_block(value) && unsafe { ocaml_sys::tag_val(value) } == tag
}

impl Source {
    /// # Safety
    /// `value` is current. If it has the wrong type, the door will say so.
    unsafe fn new<V: Access>(
        cr: &OCamlRuntime,
        value: ocaml_interop::RawOCaml,
        is_many: bool,
    ) -> Source {
        // SAFETY: the caller's promise.
        let (root, elements) = unsafe {
            let has_fields = is_many && has_tag(value, 0);
            (OCaml::new(cr, value).root(), has_fields.then(|| ocaml_sys::wosize_val(value)))
        };
        Source { root, elements, dtype: V::DTYPE, written: V::WRITTEN, is_apart: V::APART }
    }
}

impl<V: Access> Operand<V> {
    /// # Safety
    /// `value` is a current array.
    pub(crate) unsafe fn from_raw(cr: &OCamlRuntime, value: ocaml_interop::RawOCaml) -> Self {
        // SAFETY: the caller's promise.
        Operand(unsafe { Source::new::<V>(cr, value, false) }, PhantomData)
    }
}

impl<V: Access> OperandArray<V> {
    /// # Safety
    /// `value` is a current OCaml array of arrays.
    pub(crate) unsafe fn from_raw(cr: &OCamlRuntime, value: ocaml_interop::RawOCaml) -> Self {
        // SAFETY: the caller's promise.
        OperandArray(unsafe { Source::new::<V>(cr, value, true) }, PhantomData)
    }
}

macro_rules! constructors {
    ($($(#[$doc:meta])* $name:ident($from:ty) -> $operand:ident<$view:ident>;)*) => {$(
        $(#[$doc])*
        pub fn $name<T: ElementOrAny>(
            cr: &OCamlRuntime,
            value: OCamlRef<$from>,
        ) -> $operand<$view<'static, T>> {
            // SAFETY: the reference is current, and of that type.
            unsafe { $operand::from_raw(cr, cr.get(value).raw()) }
        }
    )*};
}

constructors! {
    /// An array of `T` that the kernel reads.
    read(OCamlArray) -> Operand<In>;
    /// An array of `T` that the kernel writes.
    write(OCamlArray) -> Operand<Out>;
    /// Any number of arrays of `T` that the kernel reads.
    read_each(OCamlUniformArray<OCamlArray>) -> OperandArray<In>;
    /// Any number of arrays of `T` that the kernel writes.
    write_each(OCamlUniformArray<OCamlArray>) -> OperandArray<Out>;
}

/// The descriptors that are not yet views.
#[doc(hidden)]
pub struct Unviewed<'c>(pub(crate) std::slice::Iter<'c, OpaqueDescriptor>);

/// What [`claim`](crate::claim()) takes: an [`Operand`], an [`OperandArray`], or a tuple of up to
/// eight of them, which may nest.
///
/// # Safety
/// Only this crate implements it.
pub unsafe trait Operands {
    /// The same structure of [`In`] and [`Out`], with a `Vec` for each [`OperandArray`].
    type Views<'c>;

    #[doc(hidden)]
    fn list<'a>(&'a self, sources: &mut Vec<&'a Source>);

    /// # Safety
    /// The next descriptors are those of what `list` listed. The lock need not be held.
    #[doc(hidden)]
    unsafe fn views<'c>(&self, admitted: &mut Unviewed<'c>) -> Self::Views<'c>;
}

// SAFETY: one source, one view of its kind.
unsafe impl<V: Access> Operands for Operand<V> {
    type Views<'c> = V::For<'c>;

    fn list<'a>(&'a self, sources: &mut Vec<&'a Source>) {
        sources.push(&self.0);
    }

    unsafe fn views<'c>(&self, admitted: &mut Unviewed<'c>) -> V::For<'c> {
        // SAFETY: the caller's promise.
        unsafe { V::of(admitted.0.next().expect("one descriptor for each operand")) }
    }
}

// SAFETY: one view of its kind for each element of the source.
unsafe impl<V: Access> Operands for OperandArray<V> {
    type Views<'c> = Vec<V::For<'c>>;

    fn list<'a>(&'a self, sources: &mut Vec<&'a Source>) {
        sources.push(&self.0);
    }

    unsafe fn views<'c>(&self, admitted: &mut Unviewed<'c>) -> Vec<V::For<'c>> {
        let own = admitted.0.by_ref().take(self.0.elements.unwrap_or(0));
        // SAFETY: the caller's promise.
        own.map(|descriptor| unsafe { V::of(descriptor) }).collect()
    }
}

macro_rules! tuples {
    ($(($($T:ident $k:tt),*))*) => {$(
        // SAFETY: both methods go through the fields in order.
        unsafe impl<$($T: Operands),*> Operands for ($($T,)*) {
            type Views<'c> = ($($T::Views<'c>,)*);

            fn list<'a>(&'a self, sources: &mut Vec<&'a Source>) {
                $(self.$k.list(sources);)*
            }

            unsafe fn views<'c>(&self, admitted: &mut Unviewed<'c>) -> Self::Views<'c> {
                // SAFETY: the caller's promise.
                unsafe { ($(self.$k.views(admitted),)*) }
            }
        }
    )*};
}

nx_array_loops::for_each_arity!(tuples);
