//! Movements: changes of layout that leave the elements where they are.

use crate::layout::{check_rank, count, resolve_axis};
use crate::{Layout, LayoutBuf, Result, Shape, invalid, require};

#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub start: i64,
    pub count: i64,
    pub step: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub axis: i64,
    pub size: i64,
    pub stride: i64,
    pub dilation: i64,
}

#[derive(Clone, Debug)]
pub enum Move {
    Reshape(Vec<i64>),
    Broadcast(Vec<i64>),
    Permute(Vec<i64>),
    Slice(Vec<Range>),
    Window(Vec<Window>),
}

/// The shape that `shapes` broadcast to by NumPy's rule, if there is one.
#[inline(always)]
pub fn broadcast_shapes<'a>(
    shapes: impl IntoIterator<Item = &'a [i64]>,
) -> Option<crate::Few<i64>> {
    let mut reversed = crate::Few::default();
    for shape in shapes {
        (reversed.len()..shape.len()).for_each(|_| reversed.push(1));
        for (common, &extent) in reversed.iter_mut().zip(shape.iter().rev()) {
            if *common == 1 {
                *common = extent;
            } else if extent != 1 && extent != *common {
                return None;
            }
        }
    }
    reversed.reverse();
    Some(reversed)
}

#[inline]
pub fn broadcasts_to(from: &[i64], to: &[i64]) -> bool {
    from.len() <= to.len()
        && from.iter().rev().zip(to.iter().rev()).all(|(&from, &to)| from == to || from == 1)
}

// These methods multiply strides with saturation. That is safe: `LayoutBuf::new` ignores the stride
// of an axis of extent 0 or 1, and refuses so large a stride on any other.
impl Layout {
    /// `None` for a reshape that needs a copy.
    pub fn moved(&self, movement: &Move) -> Result<Option<LayoutBuf>> {
        match movement {
            Move::Reshape(shape) => self.reshape(shape),
            Move::Broadcast(shape) => self.broadcast(shape).map(Some),
            Move::Permute(axes) => self.permute(axes).map(Some),
            Move::Slice(ranges) => self.slice(ranges).map(Some),
            Move::Window(windows) => self.windows(windows).map(Some),
        }
    }

    pub fn reshape(&self, shape: &[i64]) -> Result<Option<LayoutBuf>> {
        require!(
            count(shape)? == self.numel(),
            "shape {} does not hold the {} elements of shape {}",
            Shape(shape),
            self.numel(),
            Shape(self.shape())
        );
        if self.numel() == 0 {
            return LayoutBuf::contiguous(shape).map(Some);
        }
        // From the last axis back, each new axis takes its extent out of a run of old axes that
        // merge. `left` is the part of that run's extent that has not been taken yet.
        let mut old = self.axes().rev().filter(|(extent, _)| *extent > 1);
        let mut strides = vec![0; shape.len()];
        let (mut left, mut stride) = (1, 0);
        for (slot, &extent) in strides.iter_mut().zip(shape).rev() {
            while left % extent != 0 {
                let (next_extent, next_stride) = old.next().expect("the counts are equal");
                if left == 1 {
                    stride = next_stride;
                } else if next_stride != stride * left {
                    return Ok(None);
                }
                left *= next_extent;
            }
            *slot = stride;
            stride *= extent;
            left /= extent;
        }
        LayoutBuf::new(self.offset(), shape, &strides).map(Some)
    }

    /// A reshape in which one extent may be -1. It fails if no view has that shape.
    pub fn reshape_inferring(&self, shape: &[i64]) -> Result<LayoutBuf> {
        check_rank(shape.len())?;
        let mut resolved = shape.to_vec();
        if let Some(unknown) = shape.iter().position(|&extent| extent == -1) {
            resolved[unknown] = 1;
            let known = count(&resolved).unwrap_or(0);
            require!(
                known > 0 && self.numel() % known == 0,
                "cannot infer the -1 of shape {} from {} elements",
                Shape(shape),
                self.numel()
            );
            resolved[unknown] = self.numel() / known;
        }
        self.reshape(&resolved)?.ok_or_else(|| {
            invalid!("no view of {self} has shape {}: copy the array first", Shape(&resolved))
        })
    }

    pub fn broadcast(&self, shape: &[i64]) -> Result<LayoutBuf> {
        count(shape)?;
        require!(
            broadcasts_to(self.shape(), shape),
            "shape {} does not broadcast to {}",
            Shape(self.shape()),
            Shape(shape)
        );
        let mut strides = vec![0; shape.len() - self.rank()];
        strides.extend(self.strides());
        LayoutBuf::new(self.offset(), shape, &strides)
    }

    pub fn permute(&self, axes: &[i64]) -> Result<LayoutBuf> {
        let resolved: Vec<usize> =
            (axes.iter().take(self.rank()).map_while(|&axis| resolve_axis(axis, self.rank()).ok()))
                .collect();
        require!(
            axes.len() == self.rank() && (0..self.rank()).all(|axis| resolved.contains(&axis)),
            "{} is not a permutation of the axes of shape {}",
            Shape(axes),
            Shape(self.shape())
        );
        let axes = resolved.iter().map(|&axis| (self.shape()[axis], self.strides()[axis]));
        LayoutBuf::of_axes(self.offset(), axes)
    }

    pub fn swap_axes(&self, first: i64, second: i64) -> Result<LayoutBuf> {
        let mut axes: Vec<i64> = (0..self.rank() as i64).collect();
        axes.swap(resolve_axis(first, self.rank())?, resolve_axis(second, self.rank())?);
        self.permute(&axes)
    }

    /// With one more axis, of extent 1, which is `axis` of the result.
    pub fn unsqueeze(&self, axis: i64) -> Result<LayoutBuf> {
        let at = resolve_axis(axis, self.rank() + 1)?;
        LayoutBuf::of_axes(
            self.offset(),
            self.axes().take(at).chain([(1, 0)]).chain(self.axes().skip(at)),
        )
    }

    pub fn transpose(&self) -> LayoutBuf {
        LayoutBuf::of_axes(self.offset(), self.axes().rev()).expect("the same positions")
    }

    pub fn slice(&self, ranges: &[Range]) -> Result<LayoutBuf> {
        require!(
            ranges.len() == self.rank(),
            "{} ranges do not fit shape {}",
            ranges.len(),
            Shape(self.shape())
        );
        let mut offset = self.offset();
        let mut axes = Vec::with_capacity(ranges.len());
        for (axis, (range, (extent, stride))) in ranges.iter().zip(self.axes()).enumerate() {
            let &Range { start, count, step } = range;
            require!(step != 0, "the step on axis {axis} is 0");
            let last = i128::from(start) + (i128::from(count) - 1) * i128::from(step);
            let inside = |i: i128| (0..extent.into()).contains(&i);
            require!(
                count == 0 || (count > 0 && inside(start.into()) && inside(last)),
                "start {start}, count {count} and step {step} leave axis {axis} of shape {}",
                Shape(self.shape())
            );
            offset += if count > 0 { start * stride } else { 0 };
            axes.push((count, stride.saturating_mul(step)));
        }
        LayoutBuf::of_axes(offset, axes)
    }

    /// A slice of one axis.
    pub fn narrow(&self, axis: usize, range: Range) -> Result<LayoutBuf> {
        let mut ranges: Vec<Range> =
            self.shape().iter().map(|&count| Range { start: 0, count, step: 1 }).collect();
        ranges[axis] = range;
        self.slice(&ranges)
    }

    /// Python's `start:stop:step` on one axis.
    pub fn slice_axis(
        &self,
        axis: i64,
        start: Option<i64>,
        stop: Option<i64>,
        step: i64,
    ) -> Result<LayoutBuf> {
        let axis = resolve_axis(axis, self.rank())?;
        require!(step != 0, "the step is 0");
        let extent = self.shape()[axis];
        let (first, end) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
        let clip =
            |i: i64| (if i < 0 { i + extent } else { i }).clamp(first.min(end), first.max(end));
        let (start, stop) = (start.map_or(first, clip), stop.map_or(end, clip));
        let distance = ((stop - start) * step.signum()).max(0) as u64;
        let count = distance.div_ceil(step.unsigned_abs()) as i64;
        self.narrow(axis, Range { start, count, step })
    }

    /// Fixes one coordinate, counting from the end when negative, and drops its axis.
    pub fn index(&self, axis: i64, i: i64) -> Result<LayoutBuf> {
        let axis = resolve_axis(axis, self.rank())?;
        let extent = self.shape()[axis];
        if !(-extent..extent).contains(&i) {
            return Err(self.out_of_bounds(i, axis));
        }
        let offset = self.offset() + i.rem_euclid(extent) * self.strides()[axis];
        let others = self.axes().enumerate().filter(|(other, _)| *other != axis);
        LayoutBuf::of_axes(offset, others.map(|(_, axis)| axis))
    }

    pub fn windows(&self, windows: &[Window]) -> Result<LayoutBuf> {
        let mut axes: Vec<(i64, i64)> = self.axes().collect();
        let mut previous = None;
        for &Window { axis, size, stride, dilation } in windows {
            let axis = resolve_axis(axis, self.rank())?;
            require!(previous < Some(axis), "the windows' axes must increase, but {axis} does not");
            previous = Some(axis);
            require!(
                size > 0 && stride > 0 && dilation > 0,
                "a window's size {size}, stride {stride} and dilation {dilation} must be positive"
            );
            let (extent, step) = axes[axis];
            let reach = (size - 1).saturating_mul(dilation);
            let fitting = if reach < extent { (extent - 1 - reach) / stride + 1 } else { 0 };
            axes[axis] = (fitting, step.saturating_mul(stride));
            axes.push((size, step.saturating_mul(dilation)));
        }
        LayoutBuf::of_axes(self.offset(), axes)
    }
}
