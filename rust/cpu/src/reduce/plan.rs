//! Cutting a reduction into tiles.

use super::leaves::Leaves;
use crate::convert::Conversion;
use nx_array_core::axes::Dim;
use nx_array_core::{Dtype, LayoutBuf, View};
use nx_array_loops::Level;
use nx_array_ops::reduced_axes::{INDEX, INPUT, OUTPUT, ReducedAxes, coarseness};
use nx_array_ops::reduction::Request;

/// Axes whose innermost is cut into pieces of `piece` elements.
pub(super) struct Cut {
    dims: Vec<Dim>,
    pub piece: i64,
}

impl Cut {
    pub(super) fn inner(&self) -> &Dim {
        &self.dims[self.dims.len() - 1]
    }

    fn pieces_in_a_row(&self) -> i64 {
        (self.inner().extent + self.piece - 1) / self.piece
    }

    pub(super) fn pieces(&self) -> i64 {
        self.dims.iter().rev().skip(1).map(|dim| dim.extent).product::<i64>()
            * self.pieces_in_a_row()
    }

    /// A piece's length, and how far it is from the first in the input, the output and the index.
    pub(super) fn locate(&self, piece: i64) -> (usize, [i64; 3]) {
        let (mut row, start) =
            (piece / self.pieces_in_a_row(), piece % self.pieces_in_a_row() * self.piece);
        let mut moved = [INPUT, OUTPUT, INDEX].map(|side| start * self.inner().steps[side]);
        for dim in self.dims.iter().rev().skip(1) {
            moved =
                [INPUT, OUTPUT, INDEX].map(|side| moved[side] + row % dim.extent * dim.steps[side]);
            row /= dim.extent;
        }
        (self.piece.min(self.inner().extent - start) as usize, moved)
    }
}

pub(super) struct Plan<'a> {
    pub level: Level,
    pub src: View<'a>,
    pub dst: View<'a>,
    pub firsts: [i64; 3],
    pub strips: Cut,
    pub blocks: Cut,
    /// Whether a tile's rows run along the reduced axis, and not along the kept one.
    pub is_along: bool,
    pub leaves: Leaves,
    /// The greatest width that an element or a result has on its way.
    pub widest: usize,
    /// From the input's dtype to the computed one, in order.
    pub widenings: Vec<Conversion>,
    /// From what the reducer gives to the output's dtype.
    pub narrowing: Option<Conversion>,
}

/// The innermost kept axis, as it would be if the output were contiguous.
fn finest_kept_if_fresh(request: &Request, dst: &View, src: &View) -> Dim {
    let fresh = LayoutBuf::contiguous(dst.shape()).expect("a view's shape");
    let kept = ReducedAxes::new(request, &fresh, &src.layout()).kept;
    kept[kept.len() - 1]
}

/// The most elements in a tile.
const TILE: i64 = 16384;
/// The usual limit on the elements in one row of a tile.
const ROW: i64 = 2048;
/// A shorter row does not fill the vector registers.
const SHORTEST_ROW: i64 = 32;

impl<'a> Plan<'a> {
    pub(super) fn new(level: Level, request: &Request, dst: View<'a>, src: View<'a>) -> Self {
        let ReducedAxes { kept, reduced, firsts } =
            ReducedAxes::new(request, &dst.layout(), &src.layout());
        let (own_k, r) = (kept[kept.len() - 1], reduced[reduced.len() - 1]);
        // `is_along` and `block` fix the order of the sums. Which kept axes merge depends on the
        // output's strides, so those two are chosen as they would be for a fresh output.
        let k = if dst.is_contiguous() { own_k } else { finest_kept_if_fresh(request, &dst, &src) };
        let reduced_is_finer = coarseness(&r) <= coarseness(&k);
        let is_along = match (r.extent >= SHORTEST_ROW, k.extent >= SHORTEST_ROW) {
            (true, true) => reduced_is_finer,
            _ => r.extent > k.extent,
        };
        let (strip, block) = match is_along {
            // A long row is best read to its end before the next is begun.
            true if reduced_is_finer && r.extent > ROW => ((TILE / r.extent).max(1), TILE),
            true => (TILE / r.extent.min(ROW), ROW),
            false => {
                let block = (TILE / k.extent.min(ROW) / 8).min(16) * 8;
                (ROW.min(TILE / block), block)
            }
        };
        let path: Vec<Dtype> = [vec![src.dtype()], request.conversions(src.dtype())].concat();
        let finished = request.reduction.result_role().dtype(request.typing.computed);
        Plan {
            level,
            src,
            dst,
            firsts,
            strips: Cut { dims: kept, piece: strip.min(own_k.extent) },
            blocks: Cut { dims: reduced, piece: block.min(r.extent) },
            is_along,
            leaves: request.code(),
            widest: path.iter().map(|dtype| dtype.width()).fold(finished.width(), usize::max),
            widenings: path.windows(2).map(|pair| Conversion::new(pair[0], pair[1])).collect(),
            narrowing: (finished != dst.dtype()).then(|| Conversion::new(finished, dst.dtype())),
        }
    }
}
