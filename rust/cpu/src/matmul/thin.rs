//! Products with few rows, which read the right matrix once, along memory, and do not pack it.
//!
//! Weights that no loop can read where they are, and the odd ends of those that one decodes, are
//! staged a few lines at a time. Whether a processor has such a loop changes no bit.

use super::staging::{Part, Stager, room};
use super::thin_loops::{self, CHUNK_BYTES, Entries, Form, GROUP, Lines, Loop};
use super::tiles::{Tile, Tiles};
use nx_array_core::{AnyElement, Dtype, Result};
use nx_array_loops::Context;
use nx_array_loops::simd::rows_ahead;
use nx_array_memory::host::HostBlock;
use nx_array_ops::product::{LEFT, Matrices, Matrix, Product, RIGHT, SCALES, ZERO_POINTS};
use std::ops::Range;

pub(super) const MOST_ROWS: usize = 16;
/// With more, each form is slower than a packed product by a large matrix.
const MOST_DOTS_ROWS: usize = 8;
const MOST_SCALED_ROWS: usize = 4;
const SHORTEST_DOT: usize = 12;
/// The most elements of a line that a loop takes. For `Dots` and `Narrow`, the sums of such
/// *blocks* of the depth are added in order, so it fixes the bits.
const BLOCK: usize = 4096;
/// The entries that are read together.
const MOST_ENTRIES: usize = 4096;
/// Staged lines stay in the first cache.
const STAGED_BYTES: usize = 16 << 10;
/// How far to prefetch each of several streams, which share the first cache.
const STREAM_AHEAD: usize = 768;

pub(super) fn form(product: &Product) -> Option<Form> {
    let right = product.matrix(RIGHT);
    let &Product { rows, depth, columns, .. } = product;
    let (line_bytes, is_deep) = (columns * product.typing.computed.width(), depth >= 64);
    let fits_a_chunk = columns > 1 && line_bytes <= CHUNK_BYTES && right.steps[1] == 1;
    if fits_a_chunk && is_deep && rows <= MOST_SCALED_ROWS && needs_no_decoding(product) {
        return Some(Form::Narrow);
    }
    // Lines that fill half a chunk at most are worth transposing.
    let is_short = 2 * line_bytes <= CHUNK_BYTES && is_deep;
    if !(columns == 1 || is_short || (depth > 1 && right.transposed().lies_in_rows())) {
        return (rows <= MOST_SCALED_ROWS).then_some(Form::Scaled);
    }
    // A short sum would spend its time joining lanes, so its lines are worth transposing too.
    if depth < if rows <= 2 { SHORTEST_DOT } else { 8 * rows } {
        return (rows <= 2).then_some(Form::Scaled);
    }
    // More rows fill a register, and are worth packing unless there is little to multiply them by.
    let is_few = rows <= MOST_DOTS_ROWS || (rows <= MOST_ROWS && columns <= 2 * MOST_ROWS);
    is_few.then_some(Form::Dots)
}

/// Room for the scales or the zero points of some lines.
struct Table {
    values: HostBlock,
    of_lines: Vec<u32>,
    of_chunks: Vec<u32>,
}

/// For so many runs of `len` from `first` on, how many blocks after the first one's each is in,
/// times `unit`.
fn places(
    all: &mut Vec<u32>,
    (first, count, len): (usize, usize, usize),
    block: usize,
    unit: usize,
) {
    let (mut place, mut into) = (0, first % block);
    all.clear();
    all.extend((0..count).map(|_| {
        let own = place;
        into += len;
        if into >= block {
            (place, into) = (
                place + if block == 1 { len * unit } else { unit },
                if block == 1 { 0 } else { into - block },
            );
        }
        own as u32
    }));
}

struct Worker<'a> {
    product: &'a Product<'a>,
    form: Form,
    stager: Stager,
    width: usize,
    /// The elements of a chunk.
    lanes: usize,
    plain: Loop,
    /// What reads the weights where they are.
    direct: Option<Loop>,
    tables: Vec<Table>,
    left: (HostBlock, usize),
    sums: (HostBlock, usize),
    staged: HostBlock,
}

/// The matrices, with the lines as the rows of the right one.
fn in_lines<'a>(matrices: &Matrices<'a>, form: Form) -> Matrices<'a> {
    let mut all = *matrices;
    if form == Form::Dots {
        all[RIGHT..].iter_mut().flatten().for_each(|it| *it = it.transposed());
    }
    all
}

/// Whether each element of a chunk has its own entry. `None` unless that holds, or they share one.
fn are_many(entries: &Matrix, lanes: usize) -> Option<bool> {
    let (step, block) = (entries.steps[1], entries.blocks[1] as usize);
    (step == 0 || block == 1 || block.is_multiple_of(lanes)).then_some(step != 0 && block == 1)
}

fn needs_no_decoding(product: &Product) -> bool {
    product.matrix(RIGHT).view.dtype() == product.typing.computed && !product.is_quantised()
}

fn direct_loop(context: &Context, product: &Product, form: Form, plain: Loop) -> Option<Loop> {
    let (matrices, computed) = (in_lines(&product.matrices, form), product.typing.computed);
    let right = matrices[RIGHT].filter(|it| it.steps[1] == 1)?;
    let (dtype, lanes) = (right.view.dtype(), CHUNK_BYTES / computed.width());
    if needs_no_decoding(product) {
        return Some(plain);
    }
    let mut starts =
        product.batch.iter().map(|axis| axis.steps[RIGHT]).chain([right.first, right.steps[0]]);
    let is_in_bytes = !dtype.is_packed() || starts.all(|it| it % 2 == 0);
    if matrices[SCALES..].iter().flatten().any(|it| are_many(it, lanes).is_none()) {
        return None;
    }
    let is_simple = matrices[ZERO_POINTS].is_none()
        && matrices[SCALES].is_some_and(|it| {
            let covers = |axis: usize, len: usize| {
                it.steps[axis] == 0 || (it.blocks[axis] as usize).is_multiple_of(len)
            };
            match form {
                Form::Dots => covers(1, 2 * lanes),
                Form::Scaled | Form::Narrow => {
                    covers(0, GROUP) && are_many(&it, lanes) == Some(true)
                }
            }
        });
    (is_in_bytes && computed == Dtype::Float32).then_some(())?;
    thin_loops::decoding(
        context.level,
        dtype,
        (form, product.rows),
        product.is_quantised().then_some(is_simple),
    )
}

/// Each `unsafe` method needs a part that is inside its matrix, and within the worker's sizes.
impl Worker<'_> {
    /// `at` is the place of the first line and of the first element among the tile's.
    fn lines(
        &self,
        weights: (*const u8, isize),
        [count, len]: [usize; 2],
        at: [usize; 2],
    ) -> Lines {
        let [depth, column] = if self.form == Form::Dots { [at[1], at[0]] } else { at };
        Lines {
            weights,
            count,
            chunks: len / self.lanes,
            rest: len % self.lanes,
            ahead: 0,
            scales: None,
            zero_points: None,
            left: (self.left.0.as_ptr().wrapping_add(depth * self.width), self.left.1),
            sums: (self.sums.0.as_ptr().wrapping_add(column * self.width), self.sums.1),
            rows: self.product.rows,
        }
    }

    unsafe fn entries(&mut self, matrices: &Matrices, side: usize, part: Part) -> Option<Entries> {
        let (entries, table) = (matrices[side].as_ref()?, &mut self.tables[side - SCALES]);
        let (mut cover, [tall, wide]) =
            (part.covered_by(entries), entries.blocks.map(|n| n as usize));
        let are_many = are_many(entries, self.lanes) == Some(true);
        // A matrix that is broadcast along the lines has one entry for each, whatever its shape.
        let wide = if entries.steps[1] == 0 { usize::MAX / 2 } else { wide };
        cover.size[1] = if entries.steps[1] == 0 { 1 } else { cover.size[1] };
        places(&mut table.of_lines, (part.corner[0], part.size[0], 1), tall, cover.size[1]);
        places(
            &mut table.of_chunks,
            (part.corner[1], part.size[1] / self.lanes, self.lanes),
            wide,
            1,
        );
        assert!(cover.size[0] * cover.size[1] * self.width <= table.values.size());
        // SAFETY: the caller's promise, and there is room for them.
        unsafe { self.stager.read(matrices, side, cover, (table.values.as_ptr(), cover.size[1])) };
        let (of_lines, of_chunks) = (table.of_lines.as_ptr(), table.of_chunks.as_ptr());
        Some(Entries { start: table.values.as_ptr(), of_lines, of_chunks, are_many })
    }

    /// So many have about `MOST_ENTRIES` of each kind, or else are one group.
    fn lines_at_a_time(matrices: &Matrices, len: usize) -> usize {
        let most = |it: &Matrix| {
            MOST_ENTRIES / len.div_ceil(it.blocks[1] as usize) * (it.blocks[0] as usize).min(BLOCK)
        };
        let all = matrices[SCALES..].iter().flatten().map(most).fold(BLOCK, usize::min);
        (all / GROUP).max(1) * GROUP
    }

    /// Unless the loop is the plain one, the part has whole chunks and, for `Scaled`, whole groups.
    unsafe fn directly(
        &mut self,
        multiply: Loop,
        matrices: &Matrices,
        Part { corner, size: [count, len] }: Part,
    ) {
        let (right, most) =
            (matrices[RIGHT].expect("a matrix"), Self::lines_at_a_time(matrices, len));
        let bytes = |elements: i64| (elements * right.view.dtype().bits() as i64 / 8) as isize;
        let (pitch, line_bytes) = (bytes(right.steps[0]), bytes(len as i64) as usize);
        let ahead = match self.form {
            Form::Scaled | Form::Narrow => rows_ahead(GROUP * line_bytes, GROUP as isize * pitch),
            Form::Dots if self.product.rows == 1 && line_bytes > STREAM_AHEAD => {
                STREAM_AHEAD as isize
            }
            Form::Dots => STREAM_AHEAD.div_ceil(line_bytes) as isize * pitch,
        };
        for done in (0..count).step_by(most) {
            let part =
                Part { corner: [corner[0] + done, corner[1]], size: [most.min(count - done), len] };
            let start = right.view.base().wrapping_offset(bytes(right.at(part.corner)));
            // SAFETY: the caller's promise.
            unsafe {
                let [scales, zero_points] =
                    [SCALES, ZERO_POINTS].map(|side| self.entries(matrices, side, part));
                let lines = self.lines((start, pitch), part.size, [done, 0]);
                multiply(&Lines { ahead, scales, zero_points, ..lines });
            }
        }
    }

    /// Some lines of the part, and some of their elements. Zeros make up whole groups and chunks.
    unsafe fn by_staging(
        &self,
        matrices: &Matrices,
        corner: [usize; 2],
        [lines, elements]: [Range<usize>; 2],
    ) {
        if lines.is_empty() || elements.is_empty() {
            return;
        }
        let pitch = elements.len().next_multiple_of(self.lanes);
        let (most, start) =
            ((STAGED_BYTES / (GROUP * pitch * self.width)).max(1) * GROUP, self.staged.as_ptr());
        for first in lines.clone().step_by(most) {
            let size = [most.min(lines.end - first), elements.len()];
            let count = size[0].next_multiple_of(GROUP);
            // SAFETY: the caller's promise.
            unsafe {
                if size != [count, pitch] {
                    start.write_bytes(0, count * pitch * self.width);
                }
                let own = Part { corner: [corner[0] + first, corner[1] + elements.start], size };
                self.stager.read(matrices, RIGHT, own, (start, pitch));
                let weights = (start.cast_const(), (pitch * self.width) as isize);
                (self.plain)(&self.lines(weights, [count, pitch], [first, elements.start]));
            }
        }
    }

    unsafe fn block(
        &mut self,
        matrices: &Matrices,
        part @ Part { corner, size: [count, len] }: Part,
    ) {
        let whole = match self.form {
            _ if needs_no_decoding(self.product) => part.size,
            Form::Dots => [count, len / self.lanes * self.lanes],
            Form::Scaled | Form::Narrow => [count / GROUP * GROUP, len / self.lanes * self.lanes],
        };
        // SAFETY: the caller's promise.
        unsafe {
            match self.direct {
                Some(multiply) if !whole.contains(&0) => {
                    self.directly(multiply, matrices, Part { size: whole, ..part })
                }
                _ => self.by_staging(matrices, corner, [0..whole[0], 0..whole[1]]),
            }
            self.by_staging(matrices, corner, [whole[0]..count, 0..whole[1]]);
            self.by_staging(matrices, corner, [0..count, whole[1]..len]);
        }
    }

    unsafe fn tile(
        &mut self,
        given: &Matrices,
        tile @ Part { corner: [_, column], size: [rows, columns] }: Part,
    ) {
        let (one, mut matrices) =
            (AnyElement::of_float(self.product.typing.computed, 1.0), in_lines(given, self.form));
        if matrices[ZERO_POINTS].is_some() && matrices[SCALES].is_none() {
            matrices[SCALES] =
                Some(Matrix { view: one.view(), first: 0, steps: [0; 2], blocks: [i64::MAX; 2] });
        }
        // SAFETY: the caller's promise.
        unsafe {
            self.sums.0.as_ptr().write_bytes(0, rows * self.sums.1 * self.width);
            for first in (0..self.product.depth).step_by(BLOCK) {
                let (depth, left) =
                    (BLOCK.min(self.product.depth - first), (self.left.0.as_ptr(), self.left.1));
                self.stager.read(
                    given,
                    LEFT,
                    Part { corner: [0, first], size: [rows, depth] },
                    left,
                );
                let padding = (depth.next_multiple_of(self.lanes) - depth) * self.width;
                (0..rows).for_each(|row| {
                    left.0.add((row * left.1 + depth) * self.width).write_bytes(0, padding)
                });
                let part = Part { corner: [first, column], size: [depth, columns] };
                self.block(
                    &matrices,
                    if self.form == Form::Dots { part.transposed() } else { part },
                );
            }
            self.stager.write(given, tile, (self.sums.0.as_ptr(), self.sums.1));
        }
    }
}

pub(super) fn multiply(context: &Context, product: &Product, form: Form) -> Result<()> {
    let (&Product { rows, depth, .. }, computed) = (product, product.typing.computed);
    let (width, plain) =
        (computed.width(), thin_loops::plain(context.level, computed, (form, rows)));
    let (lanes, direct) = (CHUNK_BYTES / width, direct_loop(context, product, form, plain));
    let tiles = Tiles::new(context, product, [rows, lanes], [rows, BLOCK]);
    let (columns, depth) = (tiles.largest()[1], depth.min(BLOCK).next_multiple_of(lanes));
    let longest = if form == Form::Dots { depth } else { columns };
    tiles.run(context, || {
        // A chunk more keeps rows from being a whole number of pages apart.
        let rows_of =
            |len: usize| room(rows * (len + lanes) * width).map(|block| (block, len + lanes));
        let table = |_| {
            let values = room((2 * MOST_ENTRIES + (GROUP + 2) * longest) * width)?;
            Ok(Table { values, of_lines: Vec::new(), of_chunks: Vec::new() })
        };
        let mut worker = Worker {
            product,
            form,
            stager: Stager::new(context.level, product)?,
            width,
            lanes,
            plain,
            direct,
            tables: (0..if product.is_quantised() { 2 } else { 0 })
                .map(table)
                .collect::<Result<_>>()?,
            left: rows_of(depth)?,
            sums: rows_of(columns)?,
            staged: room(STAGED_BYTES.max(GROUP * longest * width))?,
        };
        // SAFETY: the buffers suit the largest tile, and no two tiles share an output.
        Ok(move |tile: &Tile, _: Option<&Tile>| unsafe { worker.tile(&tile.matrices, tile.part) })
    })
}
