//! Cutting a lookup into pieces, and finding where in the table each piece's units are.
//!
//! A *unit* is what one index moves: a row along which the index does not change, or else an
//! element.

use nx_array_core::Dtype;
use nx_array_core::axes::Dim;
use nx_array_loops::convert::Conversion;
use nx_array_loops::cut::{self, Cut, Piece};
use nx_array_loops::simd::{Aligned, prefetch_bytes};
use nx_array_loops::{Axis, Level, Place, move_box};
use nx_array_ops::indexing::{INDICES, Lookup, TABLE, WALKED, coordinate};

/// The most units in a piece.
pub(super) const PIECE: usize = 512;
/// A piece of rows has about this many bytes, so that few rows still make many pieces.
const PIECE_BYTES: i64 = 128 << 10;
/// A shorter row is not worth a call for its own sake, unless that is a plain copy.
const LONG_ROW: i64 = 32;

/// What reading at a place that the processor cannot foresee costs, in bytes moved.
pub(super) const BYTES_PER_UNIT: usize = 32;
/// A larger table is not in the caches.
const CACHED_BYTES: usize = 4 << 20;

/// Room for a piece's elements of any dtype.
pub(super) type Staged = Aligned<{ 16 * PIECE }>;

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
    in_table: Distances,
    pub in_walked: Distances,
}

/// How far each unit is from its piece's first.
pub(super) enum Distances {
    Even(i64),
    Listed(Vec<i64>),
}

impl Distances {
    fn of(pieces: &Cut, side: usize) -> Distances {
        let listed = || Distances::Listed(cut::distances(pieces.axes(&pieces.piece(0), side)));
        pieces.steps[side].map_or_else(listed, Distances::Even)
    }

    #[inline(always)]
    pub(super) fn get(&self, unit: usize) -> i64 {
        match self {
            Distances::Even(step) => unit as i64 * step,
            Distances::Listed(all) => all[unit],
        }
    }
}

/// A task's private copy of a piece's indices, turned into distances in the table.
pub(super) struct Offsets<'a> {
    room: &'a mut Staged,
    /// Where the indices were, and how many. Most often the next piece has the same ones.
    known: (i64, usize),
}

impl Offsets<'_> {
    #[inline(always)]
    pub(super) fn new(room: &mut Staged) -> Offsets<'_> {
        Offsets { room, known: (0, 0) }
    }
}

impl<'a> Units<'a> {
    /// The lookup's axes are in the order of the walk. `only_moves` says that rows are copied.
    #[inline(always)]
    pub(super) fn new(level: Level, mut lookup: Lookup<'a>, only_moves: bool) -> Units<'a> {
        let (dtype, mut dims) = (lookup.views[TABLE].dtype(), std::mem::take(&mut lookup.dims));
        let row = dims.pop_if(|row| {
            let is_plain = only_moves && is_plain(row, dtype);
            row.steps[INDICES] == 0 && row.steps[TABLE] != 0 && (is_plain || row.extent >= LONG_ROW)
        });
        if dims.is_empty() {
            dims.push(Dim::new(1, []));
        }
        let unit_bytes = row.map_or(1, |row| row.extent.min(segment(&row, &lookup)));
        let most = PIECE_BYTES / (unit_bytes * dtype.width() as i64);
        let pieces = Cut::new(dims, 3, most.clamp(1, PIECE as i64), true);
        let (in_table, in_walked) = (Distances::of(&pieces, TABLE), Distances::of(&pieces, WALKED));
        Units { level, lookup, row, pieces, in_table, in_walked }
    }

    /// The piece's first element on a side.
    #[inline(always)]
    pub(super) fn corner(&self, piece: &Piece, side: usize) -> Place {
        let (view, first) = (&self.lookup.views[side], self.lookup.firsts[side]);
        Place::of(view, first + piece.moved[side])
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

    /// How far each of the piece's units is from its corner in the table.
    pub(super) fn locate<'o>(&self, piece: &Piece, offsets: &'o mut Offsets) -> &'o [i64] {
        let (dtype, start) = (self.lookup.views[INDICES].dtype(), offsets.room.as_ptr::<i64>());
        let is_known = offsets.known.0 == piece.moved[INDICES] && offsets.known.1 >= piece.len;
        // SAFETY: each half of the room holds a piece of 64-bit numbers, and the first is filled.
        let all = unsafe {
            if !is_known {
                let (is_wide, run) = (dtype.width() == 8, self.run(piece, INDICES));
                let staged = if is_wide { start } else { start.add(PIECE) }.cast();
                match run {
                    Some(run) if is_wide => run.copy_to_nonoverlapping(staged, 8 * piece.len),
                    Some(_) => {}
                    None => self.transfer(piece, INDICES, staged, false),
                }
                if !is_wide {
                    let widen = Conversion::new(dtype, Dtype::Int64);
                    widen.run(self.level, start.cast(), run.unwrap_or(staged), piece.len);
                }
            }
            std::slice::from_raw_parts_mut(start, piece.len)
        };
        if !is_known {
            offsets.known = (piece.moved[INDICES], piece.len);
            self.turn_into_offsets(all);
        }
        all
    }

    /// It is a function of its own, so that it cannot read the user's indices again.
    #[inline(never)]
    fn turn_into_offsets(&self, indices: &mut [i64]) {
        let Lookup { extent, step, .. } = self.lookup;
        self.level.run_wide(
            #[inline(always)]
            move || {
                let all = indices.iter_mut();
                match &self.in_table {
                    Distances::Even(0) if step == 1 => {
                        all.for_each(|it| *it = coordinate(*it, extent))
                    }
                    Distances::Even(apart) => (all.zip(0..))
                        .for_each(|(it, unit)| *it = coordinate(*it, extent) * step + unit * apart),
                    Distances::Listed(distances) => (all.zip(distances))
                        .for_each(|(it, distance)| *it = coordinate(*it, extent) * step + distance),
                }
            },
        );
    }

    /// The start of a row of the walked array, and of the one at that offset in the table.
    #[inline(always)]
    pub(super) fn starts(&self, piece: &Piece, unit: usize, offset: i64) -> [Place; 2] {
        let in_walked = self.corner(piece, WALKED).advanced(self.in_walked.get(unit));
        [in_walked, self.corner(piece, TABLE).advanced(offset)]
    }

    /// Whether a piece's units may be too far apart for the caches to hold them all.
    pub(super) fn reaches_far(&self) -> bool {
        let Lookup { views, extent, step, .. } = &self.lookup;
        views[TABLE].dtype().bytes(extent * step.abs()) > CACHED_BYTES
    }

    /// Asks for the start of a row of the table, which is at that offset if there is one.
    #[inline(always)]
    pub(super) fn prefetch_row(&self, row: &Dim, piece: &Piece, offset: Option<&i64>) {
        let corner = self.corner(piece, TABLE);
        if let Some(&offset) = offset.filter(|_| row.steps[TABLE] == 1 && !corner.dtype.is_packed())
        {
            prefetch_bytes(
                corner.advanced(offset).address(),
                corner.dtype.bytes(row.extent).min(1024),
            );
        }
    }
}

/// How much of each row a gather copies before it goes on to the next. If the rows are interleaved
/// in the table, the cache lines that one brings serve the others too.
pub(super) fn segment(row: &Dim, lookup: &Lookup) -> i64 {
    let are_interleaved = row.steps[TABLE].abs() > lookup.step.abs();
    if are_interleaved { 256 } else { PIECE_BYTES / lookup.views[TABLE].dtype().width() as i64 }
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
