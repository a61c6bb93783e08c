//! Cutting the outputs into tiles, and sharing those between threads.

use super::staging::Part;
use crate::sharing::even_part;
use nx_array_core::Result;
use nx_array_loops::Context;
use nx_array_ops::product::{Matrices, Product, RIGHT};

/// About so many multiplications take as long as moving a byte.
const PRODUCTS_PER_BYTE: usize = 4;

/// Part of the output of one product of the batch.
pub(super) struct Tile<'a> {
    pub matrices: Matrices<'a>,
    pub part: Part,
}

pub(super) struct Tiles<'a> {
    product: &'a Product<'a>,
    /// A tile's rows and columns are multiples of these, but for the last.
    grains: [usize; 2],
    /// The tiles along each axis.
    counts: [usize; 2],
    tasks: usize,
}

impl<'a> Tiles<'a> {
    /// `most` rows and columns of a tile are multiples of the grains.
    pub(super) fn new(
        context: &Context,
        product: &'a Product,
        grains: [usize; 2],
        most: [usize; 2],
    ) -> Self {
        let (&Product { rows, depth, columns, .. }, items) = (product, product.count());
        let weights = depth.saturating_mul(columns).saturating_mul(items);
        let bytes = product.matrix(RIGHT).view.dtype().width() + rows / PRODUCTS_PER_BYTE;
        let (tasks, threads) =
            (context.tasks_for(weights.saturating_mul(bytes)), context.workers.threads());
        let mut counts = [rows.div_ceil(most[0]), columns.div_ceil(most[1])];
        // Tiles that share rows or columns must each read them, so the longer side is cut first.
        for axis in if rows > columns { [0, 1] } else { [1, 0] } {
            let (others, sharers) = (items * counts[1 - axis], tasks.min(threads));
            if sharers > 1 && others * counts[axis] < 8 * sharers {
                let even = (counts[axis]..).find(|count| (others * count).is_multiple_of(sharers));
                counts[axis] =
                    even.expect("a multiple").min([rows, columns][axis].div_ceil(grains[axis]));
            }
        }
        Tiles { product, grains, counts, tasks: tasks.min(items * counts[0] * counts[1]) }
    }

    /// The rows and the columns of the largest, in whole grains.
    pub(super) fn largest(&self) -> [usize; 2] {
        let extents = [self.product.rows, self.product.columns];
        [0, 1]
            .map(|k| extents[k].div_ceil(self.grains[k]).div_ceil(self.counts[k]) * self.grains[k])
    }

    fn part(&self, numbers: [usize; 2]) -> Part {
        let extents = [self.product.rows, self.product.columns];
        if self.counts == [1; 2] {
            return Part { corner: [0; 2], size: extents };
        }
        let edge = |k: usize, number: usize| {
            let grains = extents[k].div_ceil(self.grains[k]) as u128 * number as u128
                / self.counts[k] as u128;
            extents[k].min(grains as usize * self.grains[k])
        };
        let corner = [0, 1].map(|k| edge(k, numbers[k]));
        Part { corner, size: [0, 1].map(|k| edge(k, numbers[k] + 1) - corner[k]) }
    }

    /// Each task makes a worker with `start`, and gives it tiles, each with the next one.
    pub(super) fn run<W: FnMut(&Tile, Option<&Tile>)>(
        &self,
        context: &Context,
        start: impl Fn() -> Result<W> + Sync,
    ) -> Result<()> {
        let each = self.counts[0] * self.counts[1];
        let all = self.product.count() * each;
        context.run_tasks(self.tasks, &|task| {
            let (mut work, own) = (start()?, even_part(all as i64, task, self.tasks));
            let (first, end) = (own.start as usize, own.end as usize);
            // A tile is too large to copy for each small product, so two take turns.
            let seek = |tile: &mut Tile, number: usize| {
                let (item, within) = (number / each, number % each);
                tile.part = self.part([within / self.counts[1], within % self.counts[1]]);
                self.product.seek(&mut tile.matrices, item);
            };
            let any = || Tile { matrices: self.product.matrices, part: self.part([0; 2]) };
            let (mut tile, mut next) = (&mut any(), &mut any());
            seek(tile, first);
            for following in first + 1..=end {
                let has_next = following < end;
                has_next.then(|| seek(next, following));
                work(tile, has_next.then_some(next));
                (tile, next) = (next, tile);
            }
            Ok(())
        })
    }
}
