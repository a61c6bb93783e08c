//! Products with many rows.
//!
//! A *panel* of the right matrix is packed, and stays in the second cache while every strip of the
//! left one passes by. Each sum takes its terms in order, a *block* of the depth at a time, and the
//! blocks' sums are added in order.

use super::microkernel::{Microkernel, Strip};
use super::staging::{Part, Rows, Stager, room};
use super::tiles::{Tile, Tiles};
use super::upcoming::Upcoming;
use nx_array_core::Result;
use nx_array_loops::Context;
use nx_array_loops::simd::CACHE_LINE;
use nx_array_memory::host::HostBlock;
use nx_array_ops::product::{LEFT, Matrices, OUT, Product, RIGHT, SCALES};

/// The most of a row that is one block. It fixes the bits, so it is the same on every processor.
const BLOCK_BYTES: usize = 1536;
/// The most rows that share one packing of a panel, if their sums need room of their own.
const MOST_ROWS: usize = 1024;
/// A panel up to this size leaves room in the second cache for what the next is packed from.
const SMALL_PANEL_BYTES: usize = 192 << 10;
/// A band that is staged stays in the first cache.
const BAND_BYTES: usize = 24 << 10;

struct Worker {
    kernel: Microkernel,
    stager: Stager,
    width: usize,
    depth: usize,
    block: usize,
    panel: HostBlock,
    /// The rows of the left matrix that are located together: one strip, or several.
    band: usize,
    /// A band that cannot be read where it is.
    staged: HostBlock,
    looks_ahead: bool,
    /// A tile's sums, if they cannot go straight to the output.
    sums: HostBlock,
    upcoming: Upcoming,
}

/// One block of the depth, for one tile.
#[derive(Clone, Copy)]
struct Pass<'a> {
    tile: &'a Tile<'a>,
    first: usize,
    depth: usize,
}

impl Pass<'_> {
    fn panel(&self) -> Part {
        let Part { corner, size } = self.tile.part;
        Part { corner: [self.first, corner[1]], size: [self.depth, size[1]] }
    }

    /// At most so many rows from `row` on: their part of the left matrix, and of the output.
    fn strip(&self, row: usize, most: usize) -> [Part; 2] {
        let Part { corner, size } = self.tile.part;
        let (row, rows) = (corner[0] + row, most.min(size[0] - row));
        [[self.first, self.depth], [corner[1], size[1]]]
            .map(|[first, len]| Part { corner: [row, first], size: [rows, len] })
    }
}

impl Worker {
    /// # Safety
    /// The part is inside the right matrix, and fits the panel.
    unsafe fn pack(
        &self,
        matrices: &Matrices,
        part @ Part { corner, size: [depth, columns] }: Part,
    ) {
        let sliver = self.kernel.columns;
        // SAFETY: the caller's promise.
        unsafe {
            if let Some((start, pitch)) = self.stager.in_place(matrices, RIGHT, part) {
                return (self.kernel.pack)(self.panel.as_ptr(), (start, pitch), [depth, columns]);
            }
            for first in (0..columns).step_by(sliver) {
                let (start, len) = (
                    self.panel.as_ptr().add(first * depth * self.width),
                    sliver.min(columns - first),
                );
                // Lanes past the end are not stored, but a stray subnormal there would be slow.
                if !len.is_multiple_of(self.kernel.lanes) {
                    start.write_bytes(0, depth * sliver * self.width);
                }
                let own = Part { corner: [corner[0], corner[1] + first], size: [depth, len] };
                self.stager.read(matrices, RIGHT, own, (start, sliver));
            }
        }
    }

    /// # Safety
    /// The part is inside the left matrix, and fits a band.
    unsafe fn left(&self, matrices: &Matrices, part: Part) -> (*const u8, isize) {
        // Rows a page apart would all compete for one set of the first cache.
        let is_spread = |(_, pitch): &(_, isize)| {
            part.size[0] == 1 || (pitch * self.width as isize) % 4096 != 0
        };
        let (start, pitch) =
            self.stager.in_place(matrices, LEFT, part).filter(is_spread).unwrap_or_else(|| {
                let rows: Rows = (self.staged.as_ptr(), staged_pitch(self.block, self.width));
                // SAFETY: the caller's promise.
                unsafe { self.stager.read(matrices, LEFT, part, rows) };
                (rows.0, rows.1 as isize)
            });
        (start, pitch)
    }

    fn pass<'a>(&self, tile: &'a Tile, first: usize) -> Option<Pass<'a>> {
        (first < self.depth).then(|| Pass {
            tile,
            first,
            depth: self.block.min(self.depth - first),
        })
    }

    /// Has part of a tile's matrix prefetched during the next so many strips.
    #[inline(always)]
    fn expect(&mut self, Tile { matrices, .. }: &Tile, side: usize, part: Part, strips: usize) {
        if !self.looks_ahead {
            return;
        }
        self.upcoming.add(matrices[side].as_ref().expect("a matrix"), part, strips);
        if self.stager.is_quantised(side) {
            for entries in matrices[SCALES..].iter().flatten() {
                self.upcoming.add(entries, part.covered_by(entries), strips);
            }
        }
    }

    /// Multiplies every strip by the panel, into sums that have this start and pitch.
    ///
    /// # Safety
    /// The panel has been packed for the pass, and the sums have the size of its tile.
    unsafe fn strips(&mut self, pass: Pass, next: Option<Pass>, (sums, pitch): (*mut u8, isize)) {
        // To prefetch evenly, each call takes only a few rows. Otherwise it takes a whole band.
        let most = if self.looks_ahead { self.kernel.rows } else { self.band };
        let [rows, columns] = pass.tile.part.size;
        let (width, strips_in_band) = (self.width, self.band / most);
        let bytes = |rows: usize, pitch: isize| (rows * width) as isize * pitch;
        let from = |row: usize| if row < rows { Some((pass, row)) } else { next.zip(Some(0)) };
        if let Some(next) = next.filter(|_| self.panel.size() <= SMALL_PANEL_BYTES) {
            self.expect(next.tile, RIGHT, next.panel(), rows.div_ceil(most));
        }
        let (mut band, mut left) = (0..0, (std::ptr::null(), 0));
        for row in (0..rows).step_by(most) {
            if row == band.end {
                band = row..row + self.band;
                // SAFETY: the caller's promise.
                left = unsafe { self.left(&pass.tile.matrices, pass.strip(row, self.band)[0]) };
                if let Some((pass, row)) = from(band.end) {
                    self.expect(pass.tile, LEFT, pass.strip(row, self.band)[0], strips_in_band);
                }
            }
            if let Some((pass, row)) = from(row + most).filter(|_| sums != self.sums.as_ptr()) {
                self.expect(pass.tile, OUT, pass.strip(row, most)[1], 1);
            }
            // SAFETY: the caller's promise, and the strip is in the band.
            unsafe {
                (self.kernel.multiply)(&Strip {
                    left: (left.0.offset(bytes(row - band.start, left.1)), left.1),
                    out: (sums.offset(bytes(row, pitch)), pitch),
                    panel: self.panel.as_ptr(),
                    rows: most.min(rows - row),
                    depth: pass.depth,
                    columns,
                    adds: pass.first > 0,
                    upcoming: self.upcoming.take(),
                });
            }
        }
    }

    /// # Safety
    /// The tile is one of those that the worker was made for.
    unsafe fn tile(&mut self, tile @ Tile { matrices, part }: &Tile, next: Option<&Tile>) {
        let (direct, columns) = (self.stager.in_place(matrices, OUT, *part), part.size[1]);
        let (out, pitch) = direct.unwrap_or((self.sums.as_ptr(), columns as isize));
        let mut first = 0;
        // SAFETY: the caller's promise, and the first block stores every sum.
        unsafe {
            while let Some(pass) = self.pass(tile, first) {
                first += self.block;
                let next = self.pass(tile, first).or_else(|| self.pass(next?, 0));
                self.pack(matrices, pass.panel());
                self.strips(pass, next, (out, pitch));
            }
            if direct.is_none() {
                self.stager.write(matrices, *part, (out, columns));
            }
        }
    }
}

/// Estimates the time that is not spent on useful products, in elements copied, if the matrix on
/// side `packed` is the one that is packed.
fn overhead(product: &Product, kernel: &Microkernel, packed: usize, widest: usize) -> usize {
    let is_transposed = packed == LEFT;
    let [rows, columns] = if is_transposed {
        [product.columns, product.rows]
    } else {
        [product.rows, product.columns]
    };
    // For each element: nothing in place, 1 to copy or to convert it, and 2 more to transpose it.
    let effort = |side: usize| {
        let matrix = product.matrix(side);
        let is_copied = side == packed
            || matrix.view.dtype() != product.typing.computed
            || (product.is_quantised() && side == product.weights);
        usize::from(is_copied) + 2 * usize::from(matrix.lies_in_rows() == is_transposed)
    };
    let idle_lanes = columns.next_multiple_of(kernel.lanes) - columns;
    let terms = [
        [effort(packed) * columns * rows.div_ceil(MOST_ROWS), product.depth],
        [effort(LEFT + RIGHT - packed) * rows * columns.div_ceil(widest), product.depth],
        [effort(OUT) * rows, columns],
        // A copy of an element takes about as long as a register's products.
        [idle_lanes * rows / kernel.lanes, product.depth],
    ];
    terms.iter().fold(0, |sum, [a, b]| a.saturating_mul(*b).saturating_add(sum))
}

fn staged_pitch(block: usize, width: usize) -> usize {
    (block * width).next_multiple_of(2 * CACHE_LINE).div_ceil(width) + CACHE_LINE / width
}

pub(super) fn multiply(context: &Context, product: Product) -> Result<()> {
    let (computed, depth) = (product.typing.computed, product.depth);
    let (kernel, width) = (Microkernel::new(context.level, computed), computed.width());
    // Even blocks, which cut no usual block of quantised weights in two.
    let block = depth.div_ceil(depth.div_ceil(BLOCK_BYTES / width)).next_multiple_of(32).min(depth);
    // Processors with AVX-512 have a second cache of 1 MiB or more, and others of half that.
    let panel_bytes = if context.level.is_wide() { 576 << 10 } else { 256 << 10 };
    let widest = (panel_bytes / (block * width)).min((2 << 20) / (MOST_ROWS * width));
    // Either matrix can be the packed one, with the same bits.
    let [as_given, transposed] =
        [RIGHT, LEFT].map(|side| overhead(&product, &kernel, side, widest));
    let product = &if transposed < as_given { product.transposed() } else { product };
    let most = [MOST_ROWS, (widest / kernel.columns).max(1) * kernel.columns];
    let tiles = Tiles::new(context, product, [kernel.rows, kernel.columns], most);
    let [rows, columns] = tiles.largest();
    // Listing lines is wasted on a short strip, and on operands that may all be in the cache.
    let elements: i64 = product.matrices.iter().flatten().map(|it| it.view.numel()).sum();
    let looks_ahead = block * columns >= 2048 && elements as usize >= (512 << 10) / width;
    let band = match product.matrix(LEFT).lies_in_rows() {
        // A transposition should use all of the few cache lines that it reads from each column.
        false => 4 * CACHE_LINE / width,
        true if looks_ahead => 1,
        true => BAND_BYTES / (staged_pitch(block, width) * width),
    };
    let band = band.min(rows).next_multiple_of(kernel.rows);
    tiles.run(context, || {
        let stager = Stager::new(context.level, product)?;
        let whole = Part { corner: [0; 2], size: [product.rows, product.columns] };
        let is_direct = stager.in_place(&product.matrices, OUT, whole).is_some();
        let mut worker = Worker {
            kernel,
            stager,
            width,
            depth,
            block,
            panel: room(block * columns * width)?,
            band,
            looks_ahead,
            staged: room(band * staged_pitch(block, width) * width)?,
            sums: room(if is_direct { 0 } else { rows * columns * width })?,
            upcoming: Upcoming::default(),
        };
        // SAFETY: the buffers suit the largest tile, and no two tiles share an output.
        Ok(move |tile: &Tile, next: Option<&Tile>| unsafe { worker.tile(tile, next) })
    })
}
