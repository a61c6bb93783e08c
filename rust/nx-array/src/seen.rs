//! The views that the library's loops take, and the type that a closure sees for each.

use crate::elements::Elements;
use crate::{Apart, Element, In, Out};
use std::cell::Cell;
use std::marker::PhantomData;

/// An input of any dtype that a closure sees as `T`, from [`In::cast`]. Its elements are converted
/// as OCaml's `Ops.cast` does, a block at a time.
///
/// [`Out::zip`], [`zip2`](crate::zip2) and [`along`](crate::along()) take it.
pub struct InAs<'c, T>(Elements<'c>, PhantomData<fn() -> T>);

/// The same for an output, from [`Out::cast`].
pub struct OutAs<'c, T>(Elements<'c>, PhantomData<Cell<fn() -> T>>);

impl<'c, T> In<'c, T> {
    /// The same elements, seen as `U`.
    pub fn cast<U: Element>(&self) -> InAs<'c, U> {
        InAs(self.0.clone(), PhantomData)
    }
}

impl<'c, T> Out<'c, T> {
    /// The same elements, seen as `U`.
    pub fn cast<U: Element>(self) -> OutAs<'c, U> {
        OutAs(self.0, PhantomData)
    }
}

mod sealed {
    pub trait Sealed {
        const CONVERTS: bool;

        fn elements(&self) -> &super::Elements<'_>;
    }
}
pub(crate) use sealed::Sealed as Seen;

/// [`In`], [`Apart`] or [`InAs`], of some [`Element`].
pub trait Input: Seen {
    /// What a closure gets.
    type Element: Element;
}

/// [`Out`] or [`OutAs`], of some [`Element`].
pub trait Output: Seen {
    /// What a closure gives.
    type Element: Element;
}

macro_rules! seen {
    ($($view:ident: $kind:ident, $converts:literal, |$own:ident| $elements:expr;)*) => {$(
        impl<T: Element> Seen for $view<'_, T> {
            const CONVERTS: bool = $converts;

            #[inline(always)]
            fn elements(&self) -> &Elements<'_> {
                let $own = self;
                $elements
            }
        }

        impl<T: Element> $kind for $view<'_, T> {
            type Element = T;
        }
    )*};
}

seen! {
    In: Input, false, |view| &view.0;
    Apart: Input, false, |view| &(**view).0;
    InAs: Input, true, |view| &view.0;
    Out: Output, false, |view| &view.0;
    OutAs: Output, true, |view| &view.0;
}
