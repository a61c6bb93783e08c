//! One use of a map that is not plain, as every device's schedule for rows takes it.
//!
//! Its *rows* lie along the reduced axes or, if it has no reduction, along the finest one.

use crate::map::{Map, Role};
use nx_array_core::axes::Dim;
use nx_array_core::layout::resolve_axis;
use nx_array_core::moves::{broadcast_shapes, broadcasts_to};
use nx_array_core::{Answer, Error, Result, Shape, View, require};
use nx_array_kernel::stages::Stage;
use nx_array_ops::Reduction;
use nx_array_ops::reduced_axes::{INDEX, INPUT, OPERANDS, ReducedAxes};
use nx_array_ops::reduction::{Request, marked};
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Array(View<'a>),
    /// Its positions are its values.
    Index,
    /// It has no element. The rows, which are empty, each pretend to have a zero.
    Empty,
}

#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub view: View<'a>,
    /// Whether it has one element for each row.
    pub is_reduced: bool,
}

pub struct Application<'a> {
    pub map: &'a Map,
    /// The scalars.
    pub words: &'a [u64],
    pub operands: Vec<Operand<'a>>,
    /// One for each of the map's results. An empty output is `None`. At least one is not empty.
    pub outputs: Vec<Option<Output<'a>>>,
    pub reductions: Vec<Request>,
    /// From `OPERANDS` on, its sides are the operands and then the outputs.
    pub axes: ReducedAxes,
    /// The array whose layout decides the order of the work.
    pub lead: View<'a>,
}

/// The shape that a map loops over, and which of its axes are reduced.
struct Space<'a> {
    map: &'a Map,
    shape: Vec<i64>,
    is_reduced: Vec<bool>,
}

/// The first position of a side, and its step along each axis.
type Side = (i64, Vec<i64>);

impl<'a> Space<'a> {
    fn new(map: &'a Map, out: View, inputs: &[View], axes: Option<&[i64]>) -> Result<Space<'a>> {
        let (name, shapes) = (&map.name, || inputs.iter().map(View::shape));
        let listed = || shapes().map(|it| Shape(it).to_string()).collect::<Vec<_>>().join(" and ");
        let reduces = !map.stages.reductions.is_empty();
        let shape = match reduces && !inputs.is_empty() {
            true => broadcast_shapes(shapes()).map(|shape| shape.to_vec()),
            false => {
                shapes().all(|it| broadcasts_to(it, out.shape())).then(|| out.shape().to_vec())
            }
        };
        let shape = shape.ok_or_else(|| {
            let goal =
                if reduces { "together".into() } else { format!("to {}", Shape(out.shape())) };
            Error::mismatch(format_args!(
                "the inputs of map {name:?}, {}, do not broadcast {goal}",
                listed()
            ))
        })?;
        nx_array_core::layout::count(&shape)?;
        let is_reduced = marked(axes, shape.len())?.iter().map(|is| is & reduces).collect();
        Ok(Space { map, shape, is_reduced })
    }

    fn along(&self, step: impl FnMut(usize) -> i64) -> Vec<i64> {
        (0..self.shape.len()).map(step).collect()
    }

    fn side(&self, view: View) -> Side {
        let step =
            |axis| view.broadcast_stride(axis, self.shape.len()) * i64::from(self.shape[axis] > 1);
        (view.offset(), self.along(step))
    }

    fn operand<'v>(&self, role: Role, inputs: &mut &[View<'v>]) -> Result<(Operand<'v>, Side)> {
        let Role::Index(axis) = role else {
            let view = *inputs.split_off_first().expect("one for each element");
            return Ok(match view.numel() {
                0 => (Operand::Empty, (0, self.side(view).1)),
                _ => (Operand::Array(view), self.side(view)),
            });
        };
        let axis = resolve_axis(axis, self.shape.len())?;
        require!(self.shape[axis] <= 1 << 31, "axis {axis} is too long for an i32 to index");
        Ok((Operand::Index, (0, self.along(|own| (own == axis).into()))))
    }

    /// Whether an operand has no one value for a row.
    fn varies(&self, operand: Operand, (_, steps): &Side) -> bool {
        let is_empty = matches!(operand, Operand::Empty);
        let along = |k: usize| {
            if self.shape[k] == 0 {
                is_empty || steps[k] != 0
            } else {
                self.shape[k] > 1 && steps[k] != 0
            }
        };
        (0..self.shape.len()).any(|k| self.is_reduced[k] && along(k))
    }

    /// `varying` is an operand that varies along a row, if its result uses one outside reductions.
    fn output<'v>(&self, view: View<'v>, varying: Option<&str>) -> Result<(Output<'v>, Side)> {
        let Space { map, shape, is_reduced } = self;
        if view.shape() == shape {
            return Ok((Output { view, is_reduced: false }, self.side(view)));
        }
        let mismatch = |why: String| {
            let given = Shape(view.shape());
            Error::mismatch(format_args!(
                "an output of map {:?} has shape {given}, but {why}",
                map.name
            ))
        };
        let kept: Vec<i64> =
            shape.iter().zip(is_reduced).filter(|it| !it.1).map(|it| *it.0).collect();
        let keeps_dims =
            view.shape() == self.along(|axis| if is_reduced[axis] { 1 } else { shape[axis] });
        if !keeps_dims && view.shape() != kept {
            let other =
                if kept == *shape { String::new() } else { format!(" or {}", Shape(&kept)) };
            return Err(mismatch(format!("it must have {}{other}", Shape(shape))));
        }
        if let Some(name) = varying {
            return Err(mismatch(format!(
                "its value uses {name:?} outside any reduction, so it must have {}",
                Shape(shape)
            )));
        }
        let mut strides = view.strides().iter().copied();
        let step = |axis: usize| {
            let stride = if keeps_dims || !is_reduced[axis] { strides.next() } else { None };
            stride.filter(|_| !is_reduced[axis] && shape[axis] > 1).unwrap_or(0)
        };
        Ok((Output { view, is_reduced: true }, (view.offset(), self.along(step))))
    }

    /// The steps of the elements' indices in their row, in C order.
    fn indices(&self) -> Vec<i64> {
        let later = |axis: usize| (axis + 1..self.shape.len()).filter(|&k| self.is_reduced[k]);
        self.along(|axis| {
            i64::from(self.is_reduced[axis]) * later(axis).map(|k| self.shape[k]).product::<i64>()
        })
    }
}

impl<'a> Application<'a> {
    /// `None` if there is nothing to write. The views have passed the door, and there are as many
    /// as [`Map::words`] has checked. For `axes`, `None` stands for all.
    pub fn new(
        map: &'a Map,
        words: &'a [u64],
        (outputs, inputs): (&[View<'a>], &[View<'a>]),
        axes: Option<&[i64]>,
    ) -> Result<Option<Application<'a>>> {
        let (space, mut rest) = (Space::new(map, outputs[0], inputs, axes)?, inputs);
        let Space { shape, is_reduced, .. } = &space;
        let request = |(reduction, stage): (&Reduction, &Stage)| {
            reduction.request(stage.results()[0], shape, axes)
        };
        let reductions = map.stages.reductions.iter().zip(&map.stages.stages).map(request);
        let reductions = reductions.collect::<Result<Vec<_>>>()?;
        let operands = map.operands.iter().map(|(_, role)| space.operand(*role, &mut rest));
        let (operands, read): (Vec<_>, Vec<_>) = operands.collect::<Result<_>>()?;
        let output = |(view, used): (&View<'a>, &BTreeSet<usize>)| {
            let varies = |&&k: &&usize| space.varies(operands[k], &read[k]);
            space.output(*view, used.iter().find(varies).map(|&k| &map.operands[k].0.name[..]))
        };
        let written = outputs.iter().zip(&map.stages.used_directly).map(output);
        let (outputs, written): (Vec<_>, Vec<_>) = written.collect::<Result<_>>()?;
        check_in_place(map, (&operands, &read), (&outputs, &written))?;
        let Some(first) = outputs.iter().position(|it| it.view.numel() > 0) else {
            return Ok(None);
        };

        // Of the inputs, the first that has the most distinct elements. The order of a sum then
        // depends on no output.
        let size = |side: &Side| {
            (0..shape.len()).filter(|&k| side.1[k] != 0).map(|k| shape[k]).product::<i64>()
        };
        let arrays = operands.iter().zip(&read).filter_map(|(operand, side)| match operand {
            Operand::Array(view) if !reductions.is_empty() => Some((*view, side)),
            _ => None,
        });
        let largest = arrays.rev().max_by_key(|(_, side)| size(side));
        let (lead, leading) = largest.unwrap_or((outputs[first].view, &written[first]));
        let mut sides = vec![(0, vec![0; shape.len()]); OPERANDS];
        sides[INPUT] = leading.clone();
        if reductions.iter().any(|it| it.uses_index) {
            sides[INDEX].1 = space.indices();
        }
        sides.extend(read.into_iter().chain(written));
        let dim = |axis: usize| Dim::new(shape[axis].max(1), sides.iter().map(|side| side.1[axis]));
        let mut firsts: Vec<i64> = sides.iter().map(|side| side.0).collect();
        let is_reduced = (!reductions.is_empty()).then_some(&is_reduced[..]);
        let axes =
            ReducedAxes::of_map((0..shape.len()).map(dim).collect(), is_reduced, &mut firsts);
        let outputs = outputs.into_iter().map(|it| (it.view.numel() > 0).then_some(it)).collect();
        Ok(Some(Application { map, words, operands, outputs, reductions, axes, lead }))
    }

    pub fn side_of_output(&self, k: usize) -> usize {
        OPERANDS + self.operands.len() + k
    }

    /// Whether some output has an element for each row or, if not `is_reduced`, for each element.
    pub fn has_outputs(&self, is_reduced: bool) -> bool {
        self.outputs.iter().flatten().any(|output| output.is_reduced == is_reduced)
    }

    /// Whether each element is used once.
    pub fn is_one_pass(&self) -> bool {
        self.reductions.len() + usize::from(self.has_outputs(false)) == 1
    }
}

/// A schedule reads a row before it writes that row. So an input may be an output if each of its
/// elements belongs to the row that writes it, and no other output is computed from it afterwards.
fn check_in_place(
    map: &Map,
    (operands, read): (&[Operand], &[Side]),
    (outputs, written): (&[Output], &[Side]),
) -> Result<()> {
    for ((operand, from), (var, _)) in operands.iter().zip(read).zip(&map.operands) {
        let is_wrong = |(output, to): (&Output, &Side)| {
            matches!(operand, Operand::Array(view) if view.first_bit() == output.view.first_bit())
                && output.view.numel() > 0
                && (from.1 != to.1 || (output.is_reduced && outputs.len() > 1))
        };
        if outputs.iter().zip(written).any(is_wrong) {
            let message = format!(
                "map {:?} would overwrite its input {:?} while it still needs it. \
                 Write to another array.",
                map.name, var.name
            );
            return Err(Error::refusal(Answer::Overlapping, message));
        }
    }
    Ok(())
}
