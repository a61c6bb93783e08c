//! Cutting a lookup into pieces, and finding where in the table each piece's units are.
//!
//! A *unit* is what one index moves: a row along which the index does not change, or else an
//! element.

use nx_array_core::Dtype;
use nx_array_core::axes::Dim;
use nx_array_loops::convert::Conversion;
use nx_array_loops::cut::{Cut, Piece};
use nx_array_loops::simd::prefetch_bytes;
use nx_array_loops::{Axis, Level, Place, move_box};
use nx_array_ops::indexing::{INDICES, Lookup, TABLE, WALKED, coordinate};
use std::mem::MaybeUninit;

/// The most units in a piece.
pub(super) const PIECE: usize = 512;
/// A piece of rows has about this many bytes, so that few rows still make many pieces.
pub(super) const PIECE_BYTES: i64 = 128 << 10;
/// A shorter row is not worth a call for its own sake, unless that is a plain copy.
pub(super) const LONG_ROW: i64 = 32;

/// Room for a piece's elements of any dtype.
#[repr(align(64))]
pub(super) struct Staged(MaybeUninit<[[u64; 2]; PIECE]>);

impl Staged {
    pub(super) fn new() -> Staged {
        Staged(MaybeUninit::uninit())
    }

    pub(super) fn as_ptr<T>(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}

/// Expands `$body` with `$T` as the type of a dtype that is [`Dtype::as_bits`].
macro_rules! with_bits {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use nx_array_core::element::{Bit, Complex, U4};
        nx_array_core::with_scalar!(@arms $dtype, $T, $body, Bit Bit, Uint4 U4, Uint8 u8,
            Uint16 u16, Uint32 u32, Uint64 u64, Complex64 Complex<f32>, Complex128 Complex<f64>)
    }};
}
pub(super) use with_bits;

pub(super) struct Units<'a> {
    pub level: Level,
    pub lookup: Lookup<'a>,
    /// Unless units are elements.
    pub row: Option<Dim>,
    pub pieces: Cut,
    /// How far each unit is from its piece's first: in the table, and for rows in the walked array.
    in_table: Vec<i64>,
    in_walked: Vec<i64>,
}

/// Where in the table a piece's units are.
#[derive(Clone, Copy)]
pub(super) struct Located<'a> {
    /// As many as the distances. They may be the user's own.
    indices: *const i64,
    distances: &'a [i64],
    first: i64,
    extent: i64,
    step: i64,
}

impl Located<'_> {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.distances.len()
    }

    #[inline(always)]
    pub(super) fn coordinate(&self, unit: usize) -> i64 {
        #[cold]
        fn from_the_end(index: i64, extent: i64) -> i64 {
            coordinate(index, extent)
        }
        assert!(unit < self.len());
        // SAFETY: checked just above. Volatile, so that what is tested is what is used.
        let index = unsafe { self.indices.add(unit).read_volatile() };
        if (index as u64) < self.extent as u64 { index } else { from_the_end(index, self.extent) }
    }

    #[inline(always)]
    pub(super) fn position(&self, unit: usize) -> i64 {
        self.first + self.distances[unit] + self.coordinate(unit) * self.step
    }
}

/// Of each index of the axes, in C order.
fn distances(axes: impl Iterator<Item = (i64, i64)>) -> Vec<i64> {
    axes.fold(vec![0], |outer, (extent, step)| {
        let mut all = Vec::with_capacity(outer.len() * extent as usize);
        outer.iter().for_each(|start| all.extend((0..extent).map(|i| start + i * step)));
        all
    })
}

impl<'a> Units<'a> {
    /// The lookup's axes are in the order of the walk. `only_moves` says that rows are copied.
    pub(super) fn new(level: Level, mut lookup: Lookup<'a>, only_moves: bool) -> Units<'a> {
        let (dtype, mut dims) = (lookup.views[TABLE].dtype(), std::mem::take(&mut lookup.dims));
        let row = dims.pop_if(|row| {
            let is_plain = only_moves && is_plain(row, dtype) && row.extent > 2;
            row.steps[INDICES] == 0 && row.steps[TABLE] != 0 && (is_plain || row.extent >= LONG_ROW)
        });
        if dims.is_empty() {
            dims.push(Dim::new(1, []));
        }
        let unit_bytes = row.map_or(1, |row| row.extent) * dtype.width() as i64;
        let pieces = Cut::new(dims, 3, (PIECE_BYTES / unit_bytes).clamp(1, PIECE as i64), true);
        let along = |side| distances(pieces.axes(&pieces.piece(0), side));
        let (in_table, in_walked) = (along(TABLE), row.map_or(Vec::new(), |_| along(WALKED)));
        Units { level, lookup, row, pieces, in_table, in_walked }
    }

    /// The piece's first element on a side.
    pub(super) fn corner(&self, piece: &Piece, side: usize) -> Place {
        let (view, first) = (&self.lookup.views[side], self.lookup.firsts[side]);
        Place { base: view.base(), position: first + piece.moved[side], dtype: view.dtype() }
    }

    /// Where the piece is in a side's own memory, if it is one run of whole bytes.
    pub(super) fn run(&self, piece: &Piece, side: usize) -> Option<*mut u8> {
        let corner = self.corner(piece, side);
        (self.pieces.steps[side] == Some(1) && !corner.dtype.is_packed()).then(|| corner.address())
    }

    /// Copies a piece between the indices or the walked array, and a buffer.
    ///
    /// # Safety
    /// The buffer holds the piece. With `is_store`, it has been filled and the side is writable.
    pub(super) unsafe fn transfer(
        &self,
        piece: &Piece,
        side: usize,
        buffer: *mut u8,
        is_store: bool,
    ) {
        let (own, axes) = (self.corner(piece, side), self.pieces.axes(piece, side));
        // SAFETY: the piece is inside the side; the rest is the caller's promise.
        unsafe {
            nx_array_loops::cut::transfer(self.level, (own, buffer), (axes, piece.len), is_store)
        };
    }

    /// The piece's indices, which may be staged in `room`.
    pub(super) fn locate<'s>(&'s self, piece: &Piece, room: &'s mut Staged) -> Located<'s> {
        let (dtype, staged) = (self.lookup.views[INDICES].dtype(), room.as_ptr::<i64>());
        // SAFETY: each half of the room holds a piece of 64-bit numbers.
        let indices = unsafe {
            let given = self.run(piece, INDICES).unwrap_or_else(|| {
                self.transfer(piece, INDICES, staged.cast(), false);
                staged.cast()
            });
            if dtype.width() == 8 {
                given.cast()
            } else {
                let (widen, wide) = (Conversion::new(dtype, Dtype::Int64), staged.add(PIECE));
                widen.run(self.level, wide.cast(), given, piece.len);
                wide
            }
        };
        let (Lookup { extent, step, .. }, first) =
            (&self.lookup, self.corner(piece, TABLE).position);
        Located {
            indices,
            distances: &self.in_table[..piece.len],
            first,
            extent: *extent,
            step: *step,
        }
    }

    /// The start of a row of the walked array, and of the one at that position of the table.
    pub(super) fn starts(&self, piece: &Piece, unit: usize, position: i64) -> [Place; 2] {
        let in_table = Place { position, ..self.corner(piece, TABLE) };
        [self.corner(piece, WALKED).advanced(self.in_walked[unit]), in_table]
    }

    /// Asks for the start of a unit's row in the table, if there is such a unit.
    #[inline(always)]
    pub(super) fn prefetch_row(&self, row: &Dim, located: &Located, unit: usize) {
        let table = &self.lookup.views[TABLE];
        if unit < located.len() && row.steps[TABLE] == 1 && !table.dtype().is_packed() {
            let start = Place {
                base: table.base(),
                position: located.position(unit),
                dtype: table.dtype(),
            };
            prefetch_bytes(start.address(), table.dtype().bytes(row.extent).min(1024));
        }
    }
}

/// How many rows ahead to prefetch.
pub(super) const ROWS_AHEAD: usize = 8;

pub(super) fn is_plain(row: &Dim, dtype: Dtype) -> bool {
    row.steps[WALKED] == 1 && row.steps[TABLE] == 1 && !dtype.is_packed()
}

/// # Safety
/// Both sides of the row are valid, and apart.
#[inline(always)]
pub(super) unsafe fn copy_row(level: Level, dst: Place, src: Place, row: Axis) {
    // SAFETY: the caller's promise.
    unsafe {
        if row.dst == 1 && row.src == 1 && !dst.dtype.is_packed() {
            dst.address().copy_from_nonoverlapping(src.address(), row.extent * dst.dtype.width());
        } else {
            move_box(level, dst, src, [row].into_iter());
        }
    }
}
