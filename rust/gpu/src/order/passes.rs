//! Planning a sort's passes.

use super::in_group::most_slots;
use crate::built_in::{Array, Given};
use crate::gpu::Gpu;
use crate::hardware::GROUP;
use crate::rounding::parts;
use crate::scratch::Scratch;
use nx_array_core::axes::{Dim, merge_axes};
use nx_array_core::{Dtype, Result, View};
use nx_array_kernel::body::{Body, add, mul};
use nx_array_kernel::ir::Expr;
use nx_array_ops::order::Order;

/// The narrowest that holds the coordinates along such an axis.
pub(crate) fn dtype_for_positions(extent: i64) -> Dtype {
    if i32::try_from(extent).is_ok() { Dtype::Int32 } else { Dtype::Int64 }
}

/// What a pass reads or writes. Both have one shape.
#[derive(Clone, Copy)]
pub(crate) struct Sorted<'a> {
    pub codes: Option<View<'a>>,
    pub positions: Option<View<'a>>,
}

/// The arrays of a pass.
pub(super) const CODES: usize = 0;
pub(super) const POSITIONS: usize = 1;
const NEW_CODES: usize = 2;
const NEW_POSITIONS: usize = 3;

/// How the runs lie in a row.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    /// Of a row of the input.
    pub len: i64,
    /// How many of a row's first are wanted.
    pub kept: i64,
    /// The elements that a run was made from. The last may have had fewer.
    pub width: i64,
}

impl Runs {
    pub(super) fn count(&self) -> i64 {
        parts(self.len, self.width)
    }

    /// From one run to the next.
    pub(super) fn pitch(&self) -> i64 {
        self.width.min(self.kept)
    }

    pub(super) fn last_len(&self) -> i64 {
        self.kept.min(self.len - (self.count() - 1) * self.width)
    }

    /// Of all the runs of a row.
    pub(super) fn total(&self) -> i64 {
        (self.count() - 1) * self.pitch() + self.last_len()
    }
}

pub(super) struct Pass<'a> {
    pub order: Order,
    /// An array that is absent has the codes in its place.
    pub arrays: [Array<'a>; 4],
    pub has: [bool; 4],
    /// The axes that are not sorted along.
    pub rows: Vec<Dim>,
    pub firsts: [i64; 4],
    /// Along the axis. They are the first of a kernel's numbers.
    pub steps: [i64; 4],
    /// Those that it writes.
    pub runs: Runs,
}

impl<'a> Pass<'a> {
    fn new(order: Order, axis: usize, [from, to]: [Sorted<'a>; 2], runs: Runs) -> Pass<'a> {
        let given = [from.codes, from.positions, to.codes, to.positions];
        let views = given.map(|view| view.or(from.codes).expect("there are codes to sort"));
        let has = given.map(|view| view.is_some());
        let array = |k: usize| match has[k] && k >= NEW_CODES {
            true => Array::written(views[k]),
            false => Array::read(views[k]),
        };
        let shape = views[CODES].shape();
        let dim = |k: usize| Dim::new(shape[k], views.map(|view| view.strides()[k]));
        let mut rows = (0..shape.len()).filter(|&k| k != axis && shape[k] > 1).map(dim).collect();
        merge_axes(&mut rows, 4);
        let (firsts, steps) = (views.map(|it| it.offset()), views.map(|it| it.strides()[axis]));
        Pass { order, arrays: std::array::from_fn(array), has, rows, firsts, steps, runs }
    }

    /// All that its code depends on, besides the arguments' types.
    pub(super) fn variant(&self) -> [i64; 2] {
        [
            super::in_group::key(self.order),
            self.has.iter().fold(0, |all, &has| 2 * all + i64::from(has)),
        ]
    }

    /// The assignments of what it writes to that column of the row. The loads are done first.
    pub(super) fn stores(
        &self,
        body: &mut Body,
        (row, column): (&Row, &Expr),
        [code, position]: [&Expr; 2],
    ) -> Result<Expr> {
        let outputs = [(NEW_CODES, code), (NEW_POSITIONS, position)];
        outputs.into_iter().filter(|(k, _)| self.has[*k]).try_fold(
            Expr::unit(),
            |rest, (k, value)| {
                row.at(k, column)?.assign(&body.bind("x", value.clone()))?.then(&rest)
            },
        )
    }
}

/// One row of each array, in a kernel.
#[derive(Clone)]
pub(super) struct Row<'a> {
    given: &'a Given,
    starts: Vec<Expr>,
}

impl<'a> Row<'a> {
    pub(super) fn new(given: &'a Given, body: &mut Body, number: &Expr) -> Row<'a> {
        Row { given, starts: given.positions(body, number) }
    }

    pub(super) fn at(&self, array: usize, column: &Expr) -> Result<Expr> {
        self.given.arrays[array]
            .at(&add(&self.starts[array], &mul(column, &self.given.numbers[array])))
    }
}

impl Gpu {
    pub fn sort(&'static self, order: Order, axis: usize, dst: View, src: View) -> Result<()> {
        self.sort_into(order, axis, Sorted { codes: Some(dst), positions: None }, src)
    }

    pub fn argsort(&'static self, order: Order, axis: usize, dst: View, src: View) -> Result<()> {
        self.sort_into(order, axis, Sorted { codes: None, positions: Some(dst) }, src)
    }

    /// Only the last pass writes `dst`, whose codes may be `src`.
    pub(crate) fn sort_into(
        &'static self,
        order: Order,
        axis: usize,
        dst: Sorted,
        src: View,
    ) -> Result<()> {
        let (src, dst) = (src.as_bits(), Sorted { codes: dst.codes.map(View::as_bits), ..dst });
        let (mut shape, result) = (src.shape().to_vec(), dst.codes.or(dst.positions).expect("one"));
        let (len, kept) = (shape[axis], result.shape()[axis]);
        shape[axis] = kept;
        assert!(result.shape() == shape && (1..=len).contains(&kept) && src.numel() > 0);
        let (mut runs, mut earlier) = (Runs { len, kept, width: GROUP * most_slots(order) }, None);
        loop {
            shape[axis] = runs.total();
            let scratch = |dtype| Scratch::along(self, dtype, &shape, axis);
            let positions = || dst.positions.map(|_| scratch(dtype_for_positions(len))).transpose();
            let next =
                if runs.count() > 1 { Some((scratch(src.dtype())?, positions()?)) } else { None };
            let from = earlier.as_ref().map_or(Sorted { codes: Some(src), positions: None }, views);
            let pass = Pass::new(order, axis, [from, next.as_ref().map_or(dst, views)], runs);
            if earlier.is_some() { self.merge_runs(&pass) } else { self.sort_tiles(&pass) }?;
            if next.is_none() {
                return Ok(());
            }
            (earlier, runs.width) = (next, 2 * runs.width);
        }
    }
}

fn views((codes, positions): &(Scratch, Option<Scratch>)) -> Sorted<'_> {
    Sorted { codes: Some(codes.view()), positions: positions.as_ref().map(Scratch::view) }
}
