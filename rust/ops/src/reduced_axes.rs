//! The axes of a reduction, in the order in which every device walks them.

use crate::reduction::Request;
use nx_array_core::axes::{Dim, order_axes, volume};
use nx_array_core::moves::broadcasts_to;
use nx_array_core::{MAX_OPERANDS, View};

/// Indices into `Dim::steps` and `firsts`. Each axis steps through the input, the output, and the
/// elements' indices; and for a row kernel, through its scale and its bias.
pub const INPUT: usize = 0;
pub const OUTPUT: usize = 1;
pub const INDEX: usize = 2;
pub const SCALE: usize = 3;
pub const BIAS: usize = 4;
/// A user's map has a side for each of its operands, from this one on. `INPUT` then repeats the
/// steps of the one that decides the order.
pub const OPERANDS: usize = 3;

/// In the input's memory order. Each list has at least one axis.
pub struct ReducedAxes {
    pub kept: Vec<Dim>,
    pub reduced: Vec<Dim>,
    pub firsts: [i64; MAX_OPERANDS],
    /// How many sides have steps.
    pub sides: usize,
}

impl ReducedAxes {
    /// `src` is not empty. `dst` has the result's shape, with or without the reduced axes.
    pub fn new(request: &Request, dst: View, src: View) -> ReducedAxes {
        let keep_dims = request.keeps_dims(dst.shape(), src.shape());
        let mut dst_strides = dst.strides().iter().rev().copied();
        let mut index_step = i64::from(request.uses_index);
        let mut dims = Vec::with_capacity(src.shape().len());
        let axes = src.shape().iter().zip(src.strides()).zip(&*request.is_reduced);
        for ((&extent, &stride), &is_reduced) in axes.rev() {
            let own = if keep_dims || !is_reduced { dst_strides.next() } else { None };
            if is_reduced {
                dims.push(Dim::new(extent, [stride, 0, index_step]));
                index_step *= extent;
            } else {
                dims.push(Dim::new(extent, [stride, own.expect("a kept axis"), 0]));
            }
        }
        dims.reverse();
        let mut firsts = [src.offset(), dst.offset(), 0];
        order_axes(&mut dims, &mut firsts);
        let (reduced, kept) = dims.into_iter().partition(|dim| dim.steps[OUTPUT] == 0);
        ReducedAxes::of_ordered(kept, reduced, &firsts)
    }

    /// For a user's map, from axes in C order. With `None`, the finest axis counts as reduced.
    pub fn of_map(mut dims: Vec<Dim>, is_reduced: Option<&[bool]>, firsts: &mut [i64]) -> Self {
        let Some(is_reduced) = is_reduced else {
            order_axes(&mut dims, firsts);
            let finest = dims.split_off(dims.len() - 1);
            return ReducedAxes::of_ordered(dims, finest, firsts);
        };
        let [kept, reduced] = [false, true].map(|wanted| {
            let own = dims.iter().zip(is_reduced).filter(|(_, is)| **is == wanted);
            let mut own = own.map(|(dim, _)| *dim).collect();
            order_axes(&mut own, firsts);
            own
        });
        ReducedAxes::of_ordered(kept, reduced, firsts)
    }

    fn of_ordered(mut kept: Vec<Dim>, mut reduced: Vec<Dim>, given: &[i64]) -> ReducedAxes {
        for dims in [&mut kept, &mut reduced].into_iter().filter(|dims| volume(dims) == 1) {
            *dims = vec![Dim::new(1, [])];
        }
        let mut firsts = Dim::new(0, given.iter().copied()).steps;
        // Ties go to the first index, so a fold must meet the elements in that order.
        if let Some(finest) = reduced.last_mut().filter(|dim| dim.steps[INDEX] < 0) {
            finest.reverse(&mut firsts);
        }
        ReducedAxes { kept, reduced, firsts, sides: given.len() }
    }

    /// For a scan or a row kernel, whose one reduced axis keeps its direction. `src` is not empty,
    /// and `dst` has its shape, to which the scale and the bias broadcast.
    pub fn along(axis: usize, dst: View, src: View, [scale, bias]: [Option<View>; 2]) -> Self {
        let (shape, sides) = (src.shape(), [Some(src), Some(dst), None, scale, bias]);
        assert!(
            dst.shape() == shape
                && sides.iter().flatten().all(|it| broadcasts_to(it.shape(), shape))
        );
        let steps = |k| sides.map(|side| side.map_or(0, |it| it.broadcast_stride(k, shape.len())));
        let mut kept: Vec<Dim> = (0..shape.len()).map(|k| Dim::new(shape[k], steps(k))).collect();
        let reduced = vec![kept.remove(axis)];
        let mut firsts = sides.map(|side| side.map_or(0, |it| it.offset()));
        order_axes(&mut kept, &mut firsts);
        if kept[0].extent == 1 {
            kept[0] = Dim::new(1, []);
        }
        ReducedAxes { kept, reduced, firsts: Dim::new(0, firsts).steps, sides: sides.len() }
    }
}

/// Of an axis, in the input.
pub fn coarseness(dim: &Dim) -> u64 {
    nx_array_core::axes::coarseness(dim.steps[INPUT])
}
