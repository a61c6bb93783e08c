//! The rows along one axis, some at a time.

use super::keys::BYTES_PER_KEY;
use crate::cast;
use crate::sharing::share;
use nx_array_core::axes::{Dim, order_axes};
use nx_array_core::element::Scalar;
use nx_array_core::{LayoutBuf, Result, View};
use nx_array_loops::Context;
use nx_array_loops::cut::{Cut, Piece};
use std::ops::Range;

/// The elements of a tile of short rows.
pub(super) const TILE: usize = 4096;
/// Rows that are interleaved in memory are read so many together.
const TOGETHER: usize = 16;

pub(super) const INPUT: usize = 0;
pub(super) const OUTPUT: usize = 1;

pub(super) struct Tiles<'a> {
    /// They differ in shape only along the axis.
    views: [View<'a>; 2],
    firsts: [i64; 2],
    axis: usize,
    cut: Cut,
    /// Of an input's row.
    pub len: usize,
}

/// A layout by columns, each of which has an equal share of so many elements.
fn crosswise(shape: &[i64], elements: usize) -> Result<LayoutBuf> {
    let (&columns, rows) = shape.split_last().expect("an axis");
    let column = LayoutBuf::contiguous(rows)?;
    LayoutBuf::of_axes(0, column.axes().chain([(columns, elements as i64 / columns)]))
}

impl<'a> Tiles<'a> {
    /// Neither is empty. They are apart, or the same. A tile has a multiple of `grain` rows, where
    /// it can.
    pub(super) fn new(axis: usize, dst: View<'a>, src: View<'a>, grain: usize) -> Tiles<'a> {
        let (views, shape) = ([src.as_bits(), dst], src.shape());
        let others = (0..shape.len()).filter(|&k| k != axis);
        assert!(
            dst.shape().len() == shape.len() && others.clone().all(|k| dst.shape()[k] == shape[k])
        );
        assert!(dst.numel() > 0 && src.numel() > 0);
        let mut dims =
            others.map(|k| Dim::new(shape[k], views.map(|it| it.strides()[k]))).collect();
        let mut firsts = views.map(|view| view.offset());
        order_axes(&mut dims, &mut firsts);
        let finest = dims[dims.len() - 1].steps;
        let are_interleaved = (0..2).any(|k| finest[k].abs() < views[k].strides()[axis].abs());
        let len = shape[axis] as usize;
        let rows = (TILE / len).max(if are_interleaved { TOGETHER } else { 1 });
        let rows = rows.next_multiple_of(grain);
        Tiles { views, firsts, axis, cut: Cut::new(dims, 2, rows as i64, true), len }
    }

    /// Of an output's row.
    pub(super) fn kept(&self) -> usize {
        self.views[OUTPUT].shape()[self.axis] as usize
    }

    /// Does `work` on each tile, with the threads that it may use.
    pub(super) fn each(
        &self,
        context: &Context,
        work: &(dyn Fn(&Context, &Piece) -> Result<()> + Sync),
    ) -> Result<()> {
        let (count, tiles) = (self.cut.pieces(), (0..self.cut.pieces()).map(|k| self.cut.piece(k)));
        let worth = |keys: usize| context.tasks_for(keys.saturating_mul(BYTES_PER_KEY));
        let within = worth(self.cut.longest() * self.len).min(context.workers.threads());
        // The threads cannot share all the work of one tile.
        if within > 2 * count as usize || count == 1 {
            return tiles.into_iter().try_for_each(|tile| work(context, &tile));
        }
        let alone = context.alone();
        let tasks = worth(self.views[INPUT].numel() as usize).min(count as usize);
        share(context, tasks, tiles, |tile| work(&alone, &tile))
    }

    /// Calls `f` on some columns of a side's tile.
    pub(super) fn with_view<R>(
        &self,
        (side, tile): (usize, &Piece),
        columns: Range<usize>,
        f: impl FnOnce(View) -> Result<R>,
    ) -> Result<R> {
        let (view, len) = (&self.views[side], columns.len() as i64);
        assert!(len > 0 && columns.end as i64 <= view.shape()[self.axis]);
        let step = view.strides()[self.axis];
        let rows = self.cut.axes(tile, side).filter(|&(extent, _)| extent > 1);
        let first = self.firsts[side] + tile.moved[side] + columns.start as i64 * step;
        let layout = LayoutBuf::of_axes(first, rows.chain([(len, step)]))?;
        // SAFETY: the tile and the columns are inside the view.
        f(unsafe { view.with_dims(layout.offset(), layout.shape(), layout.strides()) })
    }

    /// Copies the codes in some columns of a tile, row after row.
    pub(super) fn load<K: Scalar>(
        &self,
        context: &Context,
        tile: &Piece,
        columns: Range<usize>,
        codes: &mut [K],
    ) -> Result<()> {
        self.with_view((INPUT, tile), columns, |src| {
            let (layout, bytes) =
                (LayoutBuf::contiguous(src.shape())?, bytemuck::cast_slice_mut(codes));
            cast(context, View::of_bytes_mut(bytes, K::DTYPE, &layout), src)
        })
    }

    /// [`Tiles::load`] of all the columns, one after another. They share `codes` equally.
    pub(super) fn load_crosswise<K: Scalar>(
        &self,
        context: &Context,
        tile: &Piece,
        codes: &mut [K],
    ) -> Result<()> {
        self.with_view((INPUT, tile), 0..self.len, |src| {
            let layout = crosswise(src.shape(), codes.len())?;
            cast(
                context,
                View::of_bytes_mut(bytemuck::cast_slice_mut(codes), K::DTYPE, &layout),
                src,
            )
        })
    }

    /// Stores what is laid out as for [`Tiles::load_crosswise`].
    pub(super) fn store_crosswise<K: Scalar>(
        &self,
        context: &Context,
        tile: &Piece,
        columns: &[K],
    ) -> Result<()> {
        self.with_view((OUTPUT, tile), 0..self.kept(), |dst| {
            let layout = crosswise(dst.shape(), columns.len())?;
            cast(context, dst, View::of_bytes(bytemuck::cast_slice(columns), K::DTYPE, &layout))
        })
    }

    /// Stores the start of each of the tile's rows, which are equally long.
    pub(super) fn store<K: Scalar>(
        &self,
        context: &Context,
        tile: &Piece,
        rows: &[K],
    ) -> Result<()> {
        self.with_view((OUTPUT, tile), 0..self.kept(), |dst| {
            let (mut shape, last) = (dst.shape().to_vec(), dst.shape().len() - 1);
            shape[last] = (rows.len() / tile.len) as i64;
            let layout = LayoutBuf::contiguous(&shape)?;
            let src = View::of_bytes(bytemuck::cast_slice(rows), K::DTYPE, &layout);
            src.with_part(last, 0..self.kept() as i64, |src| cast(context, dst, src))
        })
    }
}
