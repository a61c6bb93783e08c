//! Some elements of an operand, as contiguous rows of the computed dtype.

use nx_array_core::{Dtype, View};
use nx_array_loops::convert::Conversion;
use nx_array_loops::cut::transfer;
use nx_array_loops::{Level, Place};
use nx_array_ops::Typing;

/// An array, which is one side of the axes.
pub(super) struct Operand<'a> {
    pub view: View<'a>,
    pub side: usize,
    /// In order: from an input's dtype to the computed one, or from the results' to an output's.
    pub conversions: Vec<Conversion>,
}

impl<'a> Operand<'a> {
    #[inline(always)]
    pub(super) fn input(view: View<'a>, side: usize, typing: &Typing) -> Operand<'a> {
        assert!(view.is_on_host() && view.numel() > 0);
        let (mut from, mut conversions) = (view.dtype(), Vec::new());
        for to in typing.conversions(view.dtype()) {
            conversions.push(Conversion::new(std::mem::replace(&mut from, to), to));
        }
        Operand { view, side, conversions }
    }

    #[inline(always)]
    pub(super) fn output(view: View<'a>, side: usize, results: Dtype) -> Operand<'a> {
        assert!(view.is_on_host() && view.is_writable());
        let conversion = (results != view.dtype()).then(|| Conversion::new(results, view.dtype()));
        Operand { view, side, conversions: conversion.map_or(Vec::new(), |it| vec![it]) }
    }
}

/// `count` and `len` are at least 1.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub start: *mut u8,
    pub count: usize,
    pub len: usize,
    /// In elements.
    pub pitch: isize,
}

impl Rows {
    /// As many rows, end to end from `start`.
    pub(super) fn dense_at(self, start: *mut u8) -> Rows {
        Rows { start, pitch: self.len as isize, ..self }
    }

    #[inline(always)]
    pub(super) fn row<T>(self, k: usize) -> *mut T {
        self.start.cast::<T>().wrapping_offset(k as isize * self.pitch)
    }

    /// How many elements further on the next tile is likely to be.
    pub(super) fn stride(self) -> isize {
        if self.count == 1 { self.len as isize } else { self.count as isize * self.pitch }
    }
}

/// Which elements they are. Each pair is for the rows, and then for the elements of a row.
pub(super) struct Patch<A> {
    pub corner: Place,
    pub size: [usize; 2],
    /// Between neighbours, if that is constant.
    pub steps: [Option<i64>; 2],
    /// Extents and steps, outermost first.
    pub axes: [A; 2],
}

/// What they go through.
#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    pub level: Level,
    /// The operand's.
    pub conversions: &'a [Conversion],
    pub buffers: [*mut u8; 2],
}

/// Each `unsafe` method needs a patch that is inside its operand, and that fits each buffer in
/// every dtype of the route.
impl<A: Iterator<Item = (i64, i64)>> Patch<A> {
    /// In the operand's own memory, if it is rows there.
    #[inline(always)]
    pub(super) fn in_place(&self) -> Option<Rows> {
        let is_run = self.steps[1] == Some(1) && !self.corner.dtype.is_packed();
        let ([count, len], pitch) = (self.size, self.steps[0]? as isize);
        is_run.then_some(Rows { start: self.corner.address(), count, len, pitch })
    }

    /// Where it starts in the operand's own memory, if it is one run there.
    #[inline(always)]
    pub(super) fn run(&self) -> Option<*mut u8> {
        let own = self.in_place()?;
        (own.count == 1 || own.pitch == own.len as isize).then_some(own.start)
    }

    /// An input's rows. With `must_copy`, they are never in place.
    #[inline(always)]
    pub(super) unsafe fn load(self, route: Route, must_copy: bool) -> Rows {
        let (Route { level, conversions, buffers }, [all, len]) = (route, self.size);
        let may_stay = !must_copy || !conversions.is_empty();
        // Rows that are all one are staged and converted once.
        let is_repeated = self.steps[0] == Some(0) && !must_copy;
        let count = if is_repeated { 1 } else { all };
        let mut rows = self.in_place().filter(|_| may_stay).unwrap_or_else(|| {
            let [outer, inner] = self.axes;
            let axes = (outer.filter(|_| !is_repeated).chain(inner), count * len);
            // SAFETY: the caller's promise.
            unsafe { transfer(level, (self.corner, buffers[1]), axes, false) };
            Rows { start: buffers[1], count, len, pitch: len as isize }
        });
        for (conversion, buffer) in conversions.iter().zip(buffers) {
            let (to, from) = ((buffer, len as isize), (rows.start, rows.pitch));
            // SAFETY: the caller's promise.
            unsafe { conversion.run_rows(level, [count, len], to, from) };
            rows = rows.dense_at(buffer);
        }
        Rows { count: all, pitch: if is_repeated { 0 } else { rows.pitch }, ..rows }
    }

    /// Where to compute an output's rows, before [`Patch::flush`].
    #[inline(always)]
    pub(super) fn target(&self, route: Route) -> Rows {
        let (own, [count, len]) = (self.in_place(), self.size);
        let staged = Rows { start: route.buffers[0], count, len, pitch: len as isize };
        own.filter(|_| route.conversions.is_empty()).unwrap_or(staged)
    }

    /// Stores the target, which has been written.
    #[inline(always)]
    pub(super) unsafe fn flush(self, route: Route) {
        let Route { level, conversions, buffers: [mut results, spare] } = route;
        let (run, len) = (self.run(), self.size[0] * self.size[1]);
        if conversions.is_empty() && self.in_place().is_some() {
            return;
        }
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(conversion) = conversions.first() {
                conversion.run(level, run.unwrap_or(spare), results, len);
                if run.is_some() {
                    return;
                }
                results = spare;
            }
            let [outer, inner] = self.axes;
            transfer(level, (self.corner, results), (outer.chain(inner), len), true);
        }
    }

    /// Has `compute` write an output's rows, and stores them.
    #[inline(always)]
    pub(super) unsafe fn store(self, route: Route, compute: impl FnOnce(Rows)) {
        compute(self.target(route));
        // SAFETY: the caller's promise, and it has just been written.
        unsafe { self.flush(route) };
    }
}
