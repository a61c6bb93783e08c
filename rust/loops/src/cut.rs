//! Cutting axes into pieces, and staging one.

use crate::{Axis, Level, Place, move_box};
use nx_array_core::MAX_OPERANDS;
use nx_array_core::axes::{Dim, volume};

/// A piece is a range of one axis, and the whole of each axis inside that one.
#[derive(Clone)]
pub struct Cut {
    dims: Vec<Dim>,
    axis: usize,
    /// The length of a full range.
    range: i64,
    /// The ranges along the axis.
    ranges: i64,
    /// The elements of the axes inside it.
    inside: i64,
    /// How many operands have steps.
    sides: usize,
    /// For each side, the step between a piece's elements, if that is constant.
    pub steps: [Option<i64>; MAX_OPERANDS],
}

#[derive(Clone, Copy)]
pub struct Piece {
    pub number: i64,
    range: i64,
    pub len: usize,
    /// How far it is from the first piece, on each side.
    pub moved: [i64; MAX_OPERANDS],
}

impl Cut {
    /// Into pieces of at most so many elements, which lie along one axis unless they `may_span`.
    pub fn new(dims: Vec<Dim>, sides: usize, most: i64, may_span: bool) -> Cut {
        let (mut axis, mut inside) = (dims.len() - 1, 1);
        while may_span && axis > 0 && dims[axis].extent <= most / inside / 2 {
            (axis, inside) = (axis - 1, inside * dims[axis].extent);
        }
        let range = (most / inside).clamp(1, dims[axis].extent);
        let mut steps = [None; MAX_OPERANDS];
        for (side, step) in steps[..sides].iter_mut().enumerate() {
            let continues = |it: &[Dim]| it[0].steps[side] == it[1].steps[side] * it[1].extent;
            let is_constant = dims[axis..].windows(2).all(continues);
            *step = is_constant.then_some(dims[dims.len() - 1].steps[side]);
        }
        Cut { ranges: (dims[axis].extent - 1) / range + 1, dims, axis, range, inside, sides, steps }
    }

    #[inline]
    pub fn pieces(&self) -> i64 {
        volume(&self.dims[..self.axis]) * self.ranges
    }

    /// The elements of the longest piece.
    #[inline]
    pub fn longest(&self) -> usize {
        (self.range * self.inside) as usize
    }

    #[inline]
    pub fn piece(&self, number: i64) -> Piece {
        // Dividing takes as long as the rest of a small tile's bookkeeping.
        let split = |n: i64, by: i64| if n < by { (0, n) } else { (n / by, n % by) };
        let ((mut rest, k), own) = (split(number, self.ranges), &self.dims[self.axis]);
        let mut moved = [0; MAX_OPERANDS];
        let mut advance = |dim: &Dim, by: i64| {
            let steps = &dim.steps[..self.sides];
            moved.iter_mut().zip(steps).for_each(|(moved, step)| *moved += by * step);
        };
        advance(own, k * self.range);
        for dim in self.dims[..self.axis].iter().rev() {
            let index;
            (rest, index) = split(rest, dim.extent);
            advance(dim, index);
        }
        let range = self.range.min(own.extent - k * self.range);
        Piece { number, range, len: (range * self.inside) as usize, moved }
    }

    /// The start of a piece, with at least so many of its elements if it has them.
    #[inline]
    pub fn shortened(&self, piece: &Piece, len: usize) -> Piece {
        let range = piece.range.min((len as i64 - 1) / self.inside + 1);
        Piece { range, len: (range * self.inside) as usize, ..*piece }
    }

    /// The extents of a piece, outermost first, each with the side's step.
    #[inline]
    pub fn axes(&self, piece: &Piece, side: usize) -> impl Iterator<Item = (i64, i64)> {
        let inside =
            self.dims[self.axis + 1..].iter().map(move |dim| (dim.extent, dim.steps[side]));
        [(piece.range, self.dims[self.axis].steps[side])].into_iter().chain(inside)
    }
}

/// How far each element of these axes is from the first, in C order.
pub fn distances(axes: impl Iterator<Item = (i64, i64)>) -> Vec<i64> {
    axes.fold(vec![0], |outer, (extent, step)| {
        let mut all = Vec::with_capacity(outer.len() * extent as usize);
        outer.iter().for_each(|first| all.extend((0..extent).map(|i| first + i * step)));
        all
    })
}

/// Copies between an operand and a buffer in which the axes are dense.
///
/// # Safety
/// The axes span `len` elements of the operand from `place`, and the buffer holds as many.
pub unsafe fn transfer(
    level: Level,
    (place, buffer): (Place, *mut u8),
    (axes, mut len): (impl Iterator<Item = (i64, i64)>, usize),
    is_store: bool,
) {
    let buffer = Place::staging(buffer, place.dtype);
    let (dst, src) = if is_store { (place, buffer) } else { (buffer, place) };
    let axes = axes.map(|(extent, step)| {
        len /= extent as usize;
        let (dense, own) = (len as isize, step as isize);
        let (dst, src) = if is_store { (own, dense) } else { (dense, own) };
        Axis { extent: extent as usize, dst, src }
    });
    // SAFETY: the caller's promise.
    unsafe { move_box(level, dst, src, axes) };
}
