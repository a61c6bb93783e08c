//! A short list that needs no allocation, which would cost a small call as much as its work.

use crate::MAX_RANK;
use std::mem::MaybeUninit;

/// At most as many items as an array has axes.
#[derive(Clone, Copy)]
pub struct Few<T: Copy> {
    len: usize,
    items: [MaybeUninit<T>; MAX_RANK],
}

impl<T: Copy> Default for Few<T> {
    #[inline(always)]
    fn default() -> Self {
        Few { len: 0, items: [const { MaybeUninit::uninit() }; MAX_RANK] }
    }
}

impl<T: Copy> Few<T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.items[self.len].write(item);
        self.len += 1;
    }
}

impl<T: Copy> FromIterator<T> for Few<T> {
    #[inline(always)]
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut few = Few::default();
        for item in items {
            few.push(item);
        }
        few
    }
}

impl<T: Copy> std::ops::Deref for Few<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `push` has written that many.
        unsafe { std::slice::from_raw_parts(self.items.as_ptr().cast(), self.len) }
    }
}

impl<T: Copy> std::ops::DerefMut for Few<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.items.as_mut_ptr().cast(), self.len) }
    }
}
