//! An input that is small enough to be one tile. A plan would take longer than its work.

use super::patch::{Operand, Patch, Route, Rows};
use super::scratch::Scratch;
use nx_array_core::{Few, Result, View};
use nx_array_loops::{Level, Place};

const MOST_BYTES: usize = 32 << 10;
/// Down a column the elements are joined in order, so rounding errors grow with its length.
const LONGEST_COLUMN: usize = 128;

pub(super) struct Whole<'a> {
    level: Level,
    shape: &'a [i64],
    /// The axes with more than one element: those of the rows, and then those of a row.
    axes: Few<u8>,
    row_axes: usize,
    /// As in a plan.
    pub is_along: bool,
    /// The rows, and the elements of each.
    pub size: [usize; 2],
    /// The greatest width that an element has on its way.
    widest: usize,
}

/// What decides the tile's shape, besides the input.
pub(super) struct Needs {
    /// As in [`Whole`].
    pub widest: usize,
    /// The loops are slow on a shorter row.
    pub shortest: usize,
    /// Whether the reduced elements must be met in C order.
    pub keeps_order: bool,
}

impl<'a> Whole<'a> {
    /// Only the input's layout bears on it, and so on the order of the joins.
    #[inline(always)]
    pub(super) fn of(
        level: Level,
        src: &View<'a>,
        is_reduced: impl Fn(usize) -> bool,
        Needs { widest, shortest, keeps_order }: Needs,
    ) -> Option<Whole<'a>> {
        let (shape, strides) = (src.shape(), src.strides());
        (src.numel() as usize <= MOST_BYTES / widest).then_some(())?;
        let coarseness = |axis: usize| nx_array_core::axes::coarseness(strides[axis]);
        let all = || (0..shape.len()).filter(|&axis| shape[axis] > 1);
        let volume = |wanted: bool| {
            all().filter(|&axis| is_reduced(axis) == wanted).map(|it| shape[it] as usize).product()
        };
        let (outputs, len): (usize, usize) = (volume(false), volume(true));
        let is_along = len >= shortest
            && (outputs < shortest
                || len > LONGEST_COLUMN
                || all().min_by_key(|&axis| coarseness(axis)).is_some_and(&is_reduced));
        let mut axes: Few<u8> = Few::default();
        all().filter(|&axis| is_reduced(axis) != is_along).for_each(|axis| axes.push(axis as u8));
        let row_axes = axes.len();
        all().filter(|&axis| is_reduced(axis) == is_along).for_each(|axis| axes.push(axis as u8));
        let (outer, inner) = axes.split_at_mut(row_axes);
        if let (reduced @ [_, _, ..], false) = (if is_along { inner } else { outer }, keeps_order) {
            reduced.sort_by_key(|&axis| std::cmp::Reverse(coarseness(axis.into())));
        }
        let size = if is_along { [outputs, len] } else { [len, outputs] };
        Some(Whole { level, shape, axes, row_axes, is_along, size, widest })
    }

    #[inline(always)]
    pub(super) fn outputs(&self) -> usize {
        self.size[usize::from(!self.is_along)]
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> usize {
        self.size[0] * self.size[1] * self.widest
    }

    #[inline(always)]
    fn groups(&self) -> [&[u8]; 2] {
        self.axes.split_at(self.row_axes).into()
    }

    /// `step` gives the view's along each of the input's axes.
    #[inline(always)]
    fn patch(
        &self,
        view: &View,
        (groups, size): ([&[u8]; 2], [usize; 2]),
        step: impl Fn(usize) -> i64 + Copy,
    ) -> Patch<impl Iterator<Item = (i64, i64)>> {
        let axis = move |&axis: &u8| (self.shape[usize::from(axis)], step(axis.into()));
        let constant_step = |group: &[u8], of_one: i64| {
            let mut axes = group.iter().rev().map(axis);
            let (mut spanned, finest) = axes.next().unwrap_or((1, of_one));
            let continues = |(extent, step): (i64, i64)| {
                let wanted = finest * spanned;
                spanned *= extent;
                step == wanted
            };
            axes.all(continues).then_some(finest)
        };
        Patch {
            corner: Place::of(view, view.offset()),
            size,
            steps: [constant_step(groups[0], size[1] as i64), constant_step(groups[1], 1)],
            axes: [groups[0].iter().map(axis), groups[1].iter().map(axis)],
        }
    }

    /// Of an operand that broadcasts to the input.
    #[inline(always)]
    fn of_elements<'s>(&'s self, view: &'s View) -> Patch<impl Iterator<Item = (i64, i64)>> {
        let step = |axis| view.broadcast_stride(axis, self.shape.len());
        self.patch(view, (self.groups(), self.size), step)
    }

    /// With buffers for a patch that needs them, which must outlive its rows.
    #[inline(always)]
    fn route<'o>(&self, operand: &'o Operand, is_direct: bool) -> Result<(Route<'o>, Scratch)> {
        let (level, conversions) = (self.level, &operand.conversions[..]);
        let bytes = if is_direct && conversions.is_empty() { 0 } else { self.bytes() };
        let room = Scratch::new(2, bytes)?;
        Ok((Route { level, conversions, buffers: [room.piece(0), room.piece(1)] }, room))
    }

    /// The rows of an operand that broadcasts to the input, which last as long as the scratch
    /// memory. With `must_copy`, they are never in place.
    pub(super) fn load(&self, operand: &Operand, must_copy: bool) -> Result<(Rows, Scratch)> {
        let patch = self.of_elements(&operand.view);
        let (route, room) = self.route(operand, patch.in_place().is_some() && !must_copy)?;
        // SAFETY: the patch is all of the operand, and the buffers hold it if it needs them.
        Ok((unsafe { patch.load(route, must_copy) }, room))
    }

    /// Has `compute` write the rows of an output that has the input's shape, and stores them.
    #[inline(always)]
    pub(super) fn store(&self, output: &Operand, compute: impl FnOnce(Rows)) -> Result<()> {
        assert!(output.view.shape().iter().eq(self.shape));
        let patch = self.of_elements(&output.view);
        let (route, _room) = self.route(output, patch.in_place().is_some())?;
        // SAFETY: as above.
        unsafe { patch.store(route, compute) };
        Ok(())
    }

    /// [`Whole::store`] for an output that has only the kept axes, as one row.
    ///
    /// # Safety
    /// `own_axis` gives the output's axis for each kept one of the input, which is as long.
    #[inline(always)]
    pub(super) unsafe fn store_totals(
        &self,
        output: &Operand,
        own_axis: impl Fn(usize) -> usize + Copy,
        compute: impl FnOnce(Rows),
    ) -> Result<()> {
        let kept = ([&[][..], self.groups()[usize::from(!self.is_along)]], [1, self.outputs()]);
        let patch = self.patch(&output.view, kept, |axis| output.view.strides()[own_axis(axis)]);
        let (route, _room) = self.route(output, patch.in_place().is_some())?;
        // SAFETY: the caller's promise, and as above.
        unsafe { patch.store(route, compute) };
        Ok(())
    }
}
