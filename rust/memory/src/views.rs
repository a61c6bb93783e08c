//! What a view knows through the memory that it is in.

use crate::memory::{Backing, Memory};
use crate::site::Location;
use nx_array_core::View;

pub trait ClaimedView<'a> {
    fn location(&self) -> Location;

    /// What owns the bytes, if it is a `B`.
    fn backing<B: Backing>(&self) -> Option<&'a B>;
}

#[inline]
fn memory<'a>(view: &View<'a>) -> Option<&'a Memory> {
    (view.memory()? as &dyn std::any::Any).downcast_ref()
}

impl<'a> ClaimedView<'a> for View<'a> {
    #[inline]
    fn location(&self) -> Location {
        if self.is_on_host() {
            return Location::Host;
        }
        memory(self).expect("a view off the host is of a memory").site().location
    }

    fn backing<B: Backing>(&self) -> Option<&'a B> {
        // SAFETY: a view's memory is claimed for `'a`.
        unsafe { memory(self)?.backing() }
    }
}
