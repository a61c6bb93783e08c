//! Products with many rows.
//!
//! A *panel* of the right matrix is packed, and stays in the second cache while every strip of the
//! left one passes by. Each sum takes its terms in order, a *block* of the depth at a time, and the
//! blocks' sums are added in order.

use super::microkernel::{Microkernel, Strip};
use super::staging::{Part, Rows, Stager, room};
use super::tiles::Tiles;
use nx_array_core::Result;
use nx_array_loops::Context;
use nx_array_loops::simd::CACHE_LINE;
use nx_array_memory::host::HostBlock;
use nx_array_ops::product::{LEFT, Matrices, OUT, Product, RIGHT};

/// The most of a row that is one block. It fixes the bits, so it is the same on every processor.
const BLOCK_BYTES: usize = 1536;
/// The most rows that share one packing of a panel, if their sums need room of their own.
const MOST_ROWS: usize = 1024;

struct Worker {
    kernel: Microkernel,
    stager: Stager,
    width: usize,
    depth: usize,
    block: usize,
    panel: HostBlock,
    /// A strip that cannot be read where it is.
    strip: HostBlock,
    /// A tile's sums, likewise.
    sums: HostBlock,
}

impl Worker {
    /// # Safety
    /// The part is inside the right matrix, and fits the panel.
    unsafe fn pack(
        &self,
        matrices: &Matrices,
        part @ Part { corner, size: [depth, columns] }: Part,
    ) {
        let (sliver, mut done) = (self.kernel.columns, 0);
        // SAFETY: the caller's promise.
        unsafe {
            if let Some((start, pitch)) = self.stager.in_place(matrices, RIGHT, part) {
                (self.kernel.pack)(self.panel.as_ptr(), (start, pitch), [depth, columns / sliver]);
                done = columns / sliver * sliver;
            }
            for first in (done..columns).step_by(sliver) {
                let (start, len) = (
                    self.panel.as_ptr().add(first * depth * self.width),
                    sliver.min(columns - first),
                );
                // Lanes past the end are not stored, but a stray subnormal there would be slow.
                if len < sliver {
                    start.write_bytes(0, depth * sliver * self.width);
                }
                let own = Part { corner: [corner[0], corner[1] + first], size: [depth, len] };
                self.stager.read(matrices, RIGHT, own, (start, sliver));
            }
        }
    }

    /// # Safety
    /// The part is inside the left matrix, and fits a strip.
    unsafe fn left(&self, matrices: &Matrices, part: Part) -> (*const u8, isize) {
        // Rows a page apart would all compete for one set of the first cache.
        let is_spread = |(_, pitch): &(_, isize)| {
            part.size[0] == 1 || (pitch * self.width as isize) % 2048 != 0
        };
        let (start, pitch) =
            self.stager.in_place(matrices, LEFT, part).filter(is_spread).unwrap_or_else(|| {
                let rows: Rows = (self.strip.as_ptr(), strip_pitch(self.block, self.width));
                // SAFETY: the caller's promise.
                unsafe { self.stager.read(matrices, LEFT, part, rows) };
                (rows.0, rows.1 as isize)
            });
        (start, pitch)
    }

    /// # Safety
    /// The tile is one of those that the worker was made for.
    unsafe fn tile(
        &self,
        matrices: &Matrices,
        tile @ Part { corner, size: [rows, columns] }: Part,
    ) {
        let direct = self.stager.in_place(matrices, OUT, tile);
        let (out, pitch) = direct.unwrap_or((self.sums.as_ptr(), columns as isize));
        // SAFETY: the caller's promise, and the first block stores every sum.
        unsafe {
            for first in (0..self.depth).step_by(self.block) {
                let depth = self.block.min(self.depth - first);
                self.pack(matrices, Part { corner: [first, corner[1]], size: [depth, columns] });
                for row in (0..rows).step_by(self.kernel.rows) {
                    let rows = self.kernel.rows.min(rows - row);
                    let left = self.left(
                        matrices,
                        Part { corner: [corner[0] + row, first], size: [rows, depth] },
                    );
                    let out = (out.offset(row as isize * pitch * self.width as isize), pitch);
                    let panel = self.panel.as_ptr();
                    (self.kernel.multiply)(Strip {
                        left,
                        out,
                        panel,
                        rows,
                        depth,
                        columns,
                        adds: first > 0,
                    });
                }
            }
            if direct.is_none() {
                self.stager.write(matrices, tile, (out, columns));
            }
        }
    }
}

fn strip_pitch(block: usize, width: usize) -> usize {
    (block * width).next_multiple_of(2 * CACHE_LINE).div_ceil(width) + CACHE_LINE / width
}

pub(super) fn multiply(context: &Context, product: &Product) -> Result<()> {
    let (computed, depth) = (product.typing.computed, product.depth);
    let (kernel, width) = (Microkernel::new(context.level, computed), computed.width());
    let block = depth.div_ceil(depth.div_ceil(BLOCK_BYTES / width));
    // Processors with AVX-512 have a second cache of 1 MiB or more, and others of half that.
    let panel_bytes = if context.level.is_wide() { 576 << 10 } else { 256 << 10 };
    let widest = (panel_bytes / (block * width)).min((2 << 20) / (MOST_ROWS * width));
    let most = [MOST_ROWS, (widest / kernel.columns).max(1) * kernel.columns];
    let tiles = Tiles::new(context, product, [kernel.rows, kernel.columns], most);
    let [rows, columns] = tiles.largest();
    tiles.run(context, || {
        let stager = Stager::new(context.level, product)?;
        let whole = Part { corner: [0; 2], size: [product.rows, product.columns] };
        let is_direct = stager.in_place(&product.matrices, OUT, whole).is_some();
        let worker = Worker {
            kernel,
            stager,
            width,
            depth,
            block,
            panel: room(block * columns * width)?,
            strip: room(kernel.rows * strip_pitch(block, width) * width)?,
            sums: room(if is_direct { 0 } else { rows * columns * width })?,
        };
        // SAFETY: the buffers suit the largest tile, and no two tiles share an output.
        Ok(move |matrices: &Matrices, tile| unsafe { worker.tile(matrices, tile) })
    })
}
