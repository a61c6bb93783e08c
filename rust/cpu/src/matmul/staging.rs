//! Reading part of a matrix as rows of the computed dtype, and writing such rows back.

use super::dequantise::{CHUNK, Decode, adjust_for, decode_for};
use nx_array_core::{Dtype, Result};
use nx_array_loops::convert::Conversion;
use nx_array_loops::{Axis, Level, Place, move_box};
use nx_array_memory::host::{DEFAULT_ALIGNMENT, HostBlock};
use nx_array_ops::product::{Matrices, Matrix, OUT, Product, SCALES, ZERO_POINTS};

/// The elements that go through the buffers at a time. No part is longer along either axis.
const SLAB: usize = 8192;

/// The start of some rows, and their pitch in elements.
pub(super) type Rows = (*mut u8, usize);

/// The first row and column of a part of a matrix, and how many it has.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub corner: [usize; 2],
    pub size: [usize; 2],
}

impl Part {
    pub(super) fn transposed(self) -> Part {
        Part { corner: [self.corner[1], self.corner[0]], size: [self.size[1], self.size[0]] }
    }

    /// The entries that cover it, in a matrix of scales or zero points.
    pub(super) fn covered_by(self, entries: &Matrix) -> Part {
        let entry = |axis: usize, i: usize| (self.corner[axis] + i) / entries.blocks[axis] as usize;
        let corner = [0, 1].map(|axis| entry(axis, 0));
        Part {
            corner,
            size: [0, 1].map(|axis| entry(axis, self.size[axis] - 1) + 1 - corner[axis]),
        }
    }

    /// Its rows, so many at a time, each with how many came before.
    fn slabs(self) -> impl Iterator<Item = (usize, Part)> {
        let (Part { corner, size }, most) = (self, SLAB / self.size[1]);
        // Transposes go by squares of registers.
        let most = if most > 16 { most / 16 * 16 } else { most };
        (0..size[0]).step_by(most).map(move |done| {
            (
                done,
                Part {
                    corner: [corner[0] + done, corner[1]],
                    size: [most.min(size[0] - done), size[1]],
                },
            )
        })
    }
}

pub(super) fn room(bytes: usize) -> Result<HostBlock> {
    HostBlock::scratch(bytes)
}

/// One task's buffers. Each `unsafe` method needs a part that is inside its matrix, and rows that
/// have the part's size.
pub(super) struct Stager {
    level: Level,
    computed: Dtype,
    /// The side that has scales or zero points, if one does.
    quantised: Option<usize>,
    /// For each matrix, in order. The output's is from the computed dtype.
    conversions: [Vec<Conversion>; 5],
    /// For elements as they are stored, on their way, before a transposition, and for entries.
    buffers: [*mut u8; 4],
    _room: HostBlock,
}

fn place(matrix: &Matrix, corner: [usize; 2]) -> Place {
    Place::of(&matrix.view, matrix.at(corner))
}

fn axes(size: [usize; 2], dst: [i64; 2], src: [i64; 2]) -> impl Iterator<Item = Axis> {
    (0..2).map(move |k| Axis { extent: size[k], dst: dst[k] as isize, src: src[k] as isize })
}

impl Stager {
    pub(super) fn new(level: Level, product: &Product) -> Result<Stager> {
        let (typing, matrices) = (product.typing, &product.matrices);
        let conversions: [Vec<_>; 5] = std::array::from_fn(|side| {
            let mut from = matrices[side].map_or(typing.computed, |it| it.view.dtype());
            match side {
                OUT => Vec::from_iter(
                    (from != typing.computed).then(|| Conversion::new(typing.computed, from)),
                ),
                _ => typing
                    .conversions(from)
                    .map(|to| Conversion::new(std::mem::replace(&mut from, to), to))
                    .collect(),
            }
        });
        let widths = matrices.iter().flatten().map(|it| it.view.dtype().width());
        let largest = product
            .rows
            .max(product.columns)
            .saturating_mul(product.depth)
            .max(product.rows.saturating_mul(product.columns))
            .saturating_mul(product.count());
        let bytes = SLAB.min(largest).next_multiple_of(DEFAULT_ALIGNMENT)
            * widths.fold(typing.computed.width(), usize::max);
        let room = room(4 * bytes)?;
        let buffers = [0, 1, 2, 3].map(|k| room.as_ptr().wrapping_add(k * bytes));
        let quantised = product.is_quantised().then_some(product.weights);
        Ok(Stager {
            level,
            computed: typing.computed,
            quantised,
            conversions,
            buffers,
            _room: room,
        })
    }

    pub(super) fn is_quantised(&self, side: usize) -> bool {
        self.quantised == Some(side)
    }

    /// The start and the pitch of the part's rows, if they are of the computed dtype as they
    /// are.
    pub(super) fn in_place(
        &self,
        matrices: &Matrices,
        side: usize,
        part: Part,
    ) -> Option<(*mut u8, isize)> {
        let matrix = matrices[side].as_ref()?;
        let is_plain = self.conversions[side].is_empty() && !self.is_quantised(side);
        (is_plain && (matrix.steps[1] == 1 || part.size[1] == 1))
            .then(|| (place(matrix, part.corner).address(), matrix.steps[0] as isize))
    }

    /// Of at most a slab, unless it needs no conversion.
    unsafe fn convert(
        &self,
        matrix: &Matrix,
        side: usize,
        Part { corner, size }: Part,
        (to, pitch): Rows,
    ) {
        let (own, conversions) = (place(matrix, corner), &self.conversions[side]);
        // SAFETY: the caller's promise, and a buffer holds a slab in any of the dtypes.
        unsafe {
            let copy = |to: *mut u8, pitch: usize| {
                move_box(
                    self.level,
                    Place::staging(to, own.dtype),
                    own,
                    axes(size, [pitch as i64, 1], matrix.steps),
                );
            };
            if conversions.is_empty() {
                return copy(to, pitch);
            }
            let mut from = (own.address(), matrix.steps[0] as isize);
            // A short row is not worth a call of its own.
            let is_apart = size[1] < 64 && size[0] > 1 && from.1 != size[1] as isize;
            if matrix.steps[1] != 1 || own.dtype.is_packed() || is_apart {
                copy(self.buffers[0], size[1]);
                from = (self.buffers[0], size[1] as isize);
            }
            for (k, conversion) in conversions.iter().enumerate() {
                let to = if k + 1 == conversions.len() {
                    (to, pitch as isize)
                } else {
                    (self.buffers[1], size[1] as isize)
                };
                conversion.run_rows(self.level, size, to, from);
                from = to;
            }
        }
    }

    /// What can read a part of the weights and scale it in one pass.
    fn decode_of(&self, matrices: &Matrices, side: usize, part: Part) -> Option<Decode> {
        let (codes, scales) = (matrices[side].as_ref()?, matrices[SCALES].as_ref()?);
        let (dtype, wide) = (codes.view.dtype(), scales.blocks[1] as usize);
        let is_in_bytes = !dtype.is_packed() || (codes.at(part.corner) | codes.steps[0]) % 2 == 0;
        let is_in_chunks = part.size[1].is_multiple_of(CHUNK)
            && (wide == 1 || (wide | part.corner[1]).is_multiple_of(CHUNK));
        let suits = self.is_quantised(side)
            && self.computed == Dtype::Float32
            && matrices[ZERO_POINTS].is_none()
            && codes.steps[1] == 1;
        decode_for(self.level, dtype).filter(|_| suits && is_in_bytes && is_in_chunks)
    }

    /// [`Stager::convert`], and weights are dequantised.
    unsafe fn values(&self, matrices: &Matrices, side: usize, part: Part, rows: Rows) {
        let (matrix, width) = (matrices[side].as_ref().expect("a matrix"), self.computed.width());
        let (adjust, decode) = (adjust_for(self.computed), self.decode_of(matrices, side, part));
        // SAFETY: the caller's promise, and there are no more entries than elements.
        unsafe {
            if decode.is_none() {
                self.convert(matrix, side, part, rows);
            }
            for kind in [ZERO_POINTS, SCALES].into_iter().filter(|_| self.is_quantised(side)) {
                let Some(entries) = &matrices[kind] else { continue };
                let (cover, [tall, wide]) =
                    (part.covered_by(entries), entries.blocks.map(|n| n as usize));
                self.convert(entries, kind, cover, (self.buffers[3], cover.size[1]));
                let (blocks, mut own) = ([wide - part.corner[1] % wide, wide], self.buffers[3]);
                let mut next_block = tall - part.corner[0] % tall;
                for row in 0..part.size[0] {
                    if row == next_block {
                        (own, next_block) = (own.add(cover.size[1] * width), next_block + tall);
                    }
                    let (start, len) = (rows.0.add(row * rows.1 * width), part.size[1]);
                    match decode {
                        None => adjust(self.level, kind == SCALES, (start, len), own, blocks),
                        Some(decode) => {
                            let first = matrix.at([part.corner[0] + row, part.corner[1]]);
                            let codes = matrix.view.base().add(matrix.view.dtype().bytes(first));
                            decode((start.cast(), len), codes, own.cast(), blocks);
                        }
                    }
                }
            }
        }
    }

    /// It converts along memory, and transposes afterwards if need be.
    pub(super) unsafe fn read(
        &self,
        matrices: &Matrices,
        side: usize,
        part: Part,
        (to, pitch): Rows,
    ) {
        let (matrix, width) = (matrices[side].as_ref().expect("a matrix"), self.computed.width());
        // SAFETY: the caller's promise, and a buffer holds a slab.
        unsafe {
            if self.conversions[side].is_empty() && !self.is_quantised(side) {
                return self.convert(matrix, side, part, (to, pitch));
            }
            if matrix.lies_in_rows() {
                return part.slabs().for_each(|(done, slab)| {
                    self.values(matrices, side, slab, (to.add(done * pitch * width), pitch));
                });
            }
            let crosswise = matrices.map(|it| it.map(Matrix::transposed));
            for (done, slab @ Part { size, .. }) in part.transposed().slabs() {
                self.values(&crosswise, side, slab, (self.buffers[2], size[1]));
                let [dst, src] = [to.add(done * width), self.buffers[2]]
                    .map(|it| Place::staging(it, self.computed));
                move_box(
                    self.level,
                    dst,
                    src,
                    axes([size[1], size[0]], [pitch as i64, 1], [1, size[1] as i64]),
                );
            }
        }
    }

    pub(super) unsafe fn write(&self, matrices: &Matrices, part: Part, (from, pitch): Rows) {
        let out = matrices[OUT].as_ref().expect("a matrix");
        for (done, Part { corner, size }) in part.slabs() {
            // SAFETY: the caller's promise, and a buffer holds a slab.
            unsafe {
                let (own, mut from) = (
                    place(out, corner),
                    (from.add(done * pitch * self.computed.width()), pitch as isize),
                );
                if let Some(conversion) = self.conversions[OUT].first() {
                    let is_direct = out.steps[1] == 1 && !own.dtype.is_packed();
                    let to = if is_direct {
                        (own.address(), out.steps[0] as isize)
                    } else {
                        (self.buffers[0], size[1] as isize)
                    };
                    conversion.run_rows(self.level, size, to, from);
                    if is_direct {
                        continue;
                    }
                    from = to;
                }
                move_box(
                    self.level,
                    own,
                    Place::staging(from.0, own.dtype),
                    axes(size, out.steps, [from.1 as i64, 1]),
                );
            }
        }
    }
}
