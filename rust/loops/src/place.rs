//! Where the two sides of a copy are.

use nx_array_core::{Dtype, View};

/// One axis of a copy, with each side's step in elements.
#[derive(Clone, Copy, Default)]
pub struct Axis {
    pub extent: usize,
    pub dst: isize,
    pub src: isize,
}

/// An element of an operand or of a staging buffer.
#[derive(Clone, Copy)]
pub struct Place {
    pub base: *mut u8,
    pub position: i64,
    pub dtype: Dtype,
}

impl Place {
    #[inline(always)]
    pub fn of(view: &View, position: i64) -> Place {
        Place { base: view.base(), position, dtype: view.dtype() }
    }

    /// The start of a buffer in which a sub-byte element has a byte to itself.
    #[inline]
    pub fn staging(base: *mut u8, dtype: Dtype) -> Place {
        Place { base, position: 0, dtype: if dtype.is_packed() { Dtype::Uint8 } else { dtype } }
    }

    #[inline]
    pub fn advanced(self, elements: i64) -> Place {
        Place { position: self.position + elements, ..self }
    }

    /// Of an element that is at least a byte wide.
    #[inline]
    pub fn address(self) -> *mut u8 {
        self.base.wrapping_offset(self.position as isize * self.dtype.width() as isize)
    }
}

/// Two dimensions of a copy of whole-byte elements.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    pub dst: *mut u8,
    pub src: *const u8,
    pub rows: Axis,
    pub cols: Axis,
}

impl Plane {
    /// So many rows, and the others.
    #[inline(always)]
    pub(crate) fn parted(self, width: usize, count: usize) -> [Plane; 2] {
        let (Plane { dst, src, rows, cols }, bytes) = (self, (count * width) as isize);
        let later = Plane {
            dst: dst.wrapping_offset(bytes * rows.dst),
            src: src.wrapping_offset(bytes * rows.src),
            rows: Axis { extent: rows.extent - count, ..rows },
            cols,
        };
        [Plane { rows: Axis { extent: count, ..rows }, ..self }, later]
    }

    /// The same copy, with the columns as the rows.
    #[inline(always)]
    pub(crate) fn swapped(self) -> Plane {
        Plane { rows: self.cols, cols: self.rows, ..self }
    }
}
