//! Putting the axes of a loop in the order of memory.

use crate::coalesce::continues;
pub use crate::layout::reach;
use crate::{MAX_OPERANDS, View};

/// One axis of a loop, with each operand's step.
#[derive(Clone, Copy)]
pub struct Dim {
    pub extent: i64,
    pub steps: [i64; MAX_OPERANDS],
}

impl Dim {
    /// `given` has the steps of the first operands. The others get 0.
    #[inline]
    pub fn new(extent: i64, given: impl IntoIterator<Item = i64>) -> Dim {
        let mut steps = [0; MAX_OPERANDS];
        steps.iter_mut().zip(given).for_each(|(slot, step)| *slot = step);
        Dim { extent, steps }
    }

    /// Walks it from the other end. `firsts` are the operands' first positions.
    pub fn reverse(&mut self, firsts: &mut [i64]) {
        for (step, first) in self.steps.iter_mut().zip(firsts) {
            *first += *step * (self.extent - 1);
            *step = -*step;
        }
    }
}

/// The number of indices that the axes span.
#[inline]
pub fn volume(dims: &[Dim]) -> i64 {
    dims.iter().map(|dim| dim.extent).product()
}

/// Orders axes by how far apart their elements are. A broadcast axis counts as the coarsest.
#[inline]
pub fn coarseness(step: i64) -> u64 {
    step.unsigned_abs().wrapping_sub(1)
}

/// Sorts the axes so that operand 0 moves forward through memory, and merges those that then
/// continue each other. `firsts` are the operands' first positions. At least one axis is left.
pub fn order_axes(dims: &mut Vec<Dim>, firsts: &mut [i64]) {
    dims.retain(|dim| dim.extent != 1);
    for dim in dims.iter_mut().filter(|dim| dim.steps[0] < 0) {
        dim.reverse(firsts);
    }
    // Outermost first. An axis along which operand 0 does not move goes outside all the others.
    dims.sort_by_key(|dim| if dim.steps[0] == 0 { i64::MIN } else { -dim.steps[0] });
    merge_axes(dims, firsts.len());
}

/// Merges the axes that continue each other for so many operands. At least one axis is left.
pub fn merge_axes(dims: &mut Vec<Dim>, operands: usize) {
    dims.dedup_by(|inner, outer| {
        let merges = (0..operands).all(|k| continues(outer.steps[k], inner.steps[k], inner.extent));
        if merges {
            *outer = Dim { extent: outer.extent * inner.extent, ..*inner };
        }
        merges
    });
    if dims.is_empty() {
        dims.push(Dim { extent: 1, steps: [1; MAX_OPERANDS] });
    }
}

/// [`order_axes`] for operands that broadcast to the first. It fills `firsts`.
#[inline]
pub fn ordered_axes(operands: &[View], firsts: &mut [i64]) -> Vec<Dim> {
    let (shape, firsts) = (operands[0].shape(), &mut firsts[..operands.len()]);
    let dim = |(axis, &extent): (usize, &i64)| {
        Dim::new(extent, operands.iter().map(|view| view.broadcast_stride(axis, shape.len())))
    };
    let mut dims = shape.iter().enumerate().map(dim).collect();
    firsts.iter_mut().zip(operands).for_each(|(first, view)| *first = view.offset());
    order_axes(&mut dims, firsts);
    dims
}
