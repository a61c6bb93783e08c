//! Indexing by data: the shapes of its operands, and which elements meet.

use crate::number::Integer;
use nx_array_core::axes::Dim;
use nx_array_core::layout::check_rank;
use nx_array_core::{Dtype, Error, Few, Kind, Result, Shape, View, invalid, require};

/// The operands of a [`Lookup`], in the order of its steps.
pub const WALKED: usize = 0;
pub const INDICES: usize = 1;
pub const TABLE: usize = 2;

/// How the shape of the indices meets that of the table.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// It replaces the axis, so each index picks a whole slice.
    Slices,
    /// It has the table's rank, so each index picks one element.
    Elements,
}

/// Each element of the *walked* array has an index, which picks one of the *table*'s. A gather
/// writes the walked array, and a scatter the table.
#[derive(Clone)]
pub struct Lookup<'a> {
    pub views: [View<'a>; 3],
    /// The table's steps and first position are those for the index 0.
    pub dims: Vec<Dim>,
    pub firsts: [i64; 3],
    /// Of the table's axis.
    pub extent: i64,
    pub step: i64,
}

impl<'a> Lookup<'a> {
    /// The walked array broadcasts to `shape`, which is not empty, and the others fit it in that
    /// style. The table is not empty.
    pub fn new(style: Style, axis: usize, shape: &[i64], views: [View<'a>; 3]) -> Lookup<'a> {
        let [walked, indices, table] = &views;
        let (rank, table_rank) = (shape.len(), table.shape().len());
        let own = if style == Style::Slices { indices.shape().len() } else { 1 };
        assert!(walked.dtype() == table.dtype() && indices.dtype().is_integer());
        assert!(table.numel() > 0 && rank + 1 == table_rank + own);
        let dim = |(k, &extent): (usize, &i64)| {
            // What the unchecked loops rely on: each operand has this axis, or repeats along it.
            let step = |view: &View, k: usize, rank: usize| {
                let own = (k + view.shape().len()).checked_sub(rank).map_or(1, |k| view.shape()[k]);
                assert!(extent > 0 && (own == extent || own == 1));
                view.broadcast_stride(k, rank)
            };
            let is_own = (axis..axis + own).contains(&k);
            let of_indices = match style {
                Style::Slices if is_own => step(indices, k - axis, own),
                Style::Slices => 0,
                Style::Elements => step(indices, k, rank),
            };
            let in_table = if k < axis { k } else { (k + 1).wrapping_sub(own) };
            let of_table = if is_own { 0 } else { step(table, in_table, table_rank) };
            Dim::new(extent, [step(walked, k, rank), of_indices, of_table])
        };
        assert!(walked.numel() > 0 && indices.numel() > 0);
        let dims = shape.iter().enumerate().map(dim).collect();
        let (extent, step) = (table.shape()[axis], table.strides()[axis]);
        Lookup { views, dims, firsts: views.map(|view| view.offset()), extent, step }
    }

    /// The same, with the elements as mere bits.
    pub fn as_bits(mut self) -> Lookup<'a> {
        for side in [WALKED, TABLE] {
            self.views[side] = self.views[side].as_bits();
        }
        self
    }
}

/// The coordinate that an index stands for. One that is out of range gives 0, so that indices which
/// change after their check reach nothing outside the table.
#[inline(always)]
pub fn coordinate<N: Integer>(index: N, extent: N) -> N {
    let zero = N::of(0);
    let counted = N::select(index.is_below(zero), index.plus(extent), index);
    N::select(zero.is_at_most(counted) & counted.is_below(extent), counted, zero)
}

/// The indices that an axis takes, once they are converted to `i64`.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub least: i64,
    pub extent: i64,
    dtype: Dtype,
    axis: usize,
}

impl Bounds {
    pub fn new(dtype: Dtype, axis: usize, extent: i64) -> Result<Bounds> {
        require!(dtype.is_integer(), "~indices is {dtype}, which is not an integer dtype");
        // The greatest unsigned indices convert to negative numbers.
        let least = if dtype.kind() == Kind::Unsigned { 0 } else { -extent };
        Ok(Bounds { least, extent, dtype, axis })
    }

    #[inline(always)]
    pub fn count(&self) -> u64 {
        (self.extent - self.least) as u64
    }

    /// It is below [`Bounds::count`] if the index is in range.
    #[inline(always)]
    pub fn above_least(&self, index: i64) -> u64 {
        index.wrapping_sub(self.least) as u64
    }

    /// The error for the index that has so many before it, in C order, in an array of that shape.
    #[cold]
    pub fn error(&self, index: i64, mut before: i64, shape: &[i64]) -> Error {
        let mut place = shape.to_vec();
        for slot in place.iter_mut().rev() {
            (*slot, before) = (before % *slot, before / *slot);
        }
        let Bounds { extent, dtype, axis, .. } = *self;
        let index: i128 = if dtype == Dtype::Uint64 { (index as u64).into() } else { index.into() };
        invalid!(
            "index {index}, at {} in ~indices, is out of range for axis {axis} of extent {extent}",
            Shape(&place)
        )
    }
}

fn broadcast(a: i64, b: i64) -> Option<i64> {
    (a == b || a == 1 || b == 1).then_some(if a == 1 { b } else { a })
}

/// The shape of a gather's result.
#[inline]
pub fn gathered(style: Style, axis: usize, indices: &[i64], table: &[i64]) -> Result<Few<i64>> {
    if style == Style::Slices {
        check_rank(table.len() - 1 + indices.len())?;
        return Ok(table[..axis]
            .iter()
            .chain(indices)
            .chain(&table[axis + 1..])
            .copied()
            .collect());
    }
    let extent =
        |k: usize| if k == axis { Some(indices[k]) } else { broadcast(indices[k], table[k]) };
    let shape = (indices.len() == table.len()).then(|| (0..table.len()).map(extent).collect());
    shape.flatten().ok_or_else(|| {
        Error::mismatch(format_args!(
            "~indices has shape {}, which must have the rank of {} and broadcast with it off axis \
             {axis}",
            Shape(indices),
            Shape(table)
        ))
    })
}

/// The shape of a scatter's updates.
pub fn scattered(axis: usize, indices: &[i64], src: &[i64], table: &[i64]) -> Result<Few<i64>> {
    let extent = |k: usize| {
        let given = (k + src.len()).checked_sub(table.len()).map_or(1, |k| src[k]);
        let both = broadcast(indices[k], given)?;
        if k == axis { Some(both) } else { [1, table[k]].contains(&both).then_some(table[k]) }
    };
    let ranks_fit = indices.len() == table.len() && src.len() <= table.len();
    ranks_fit.then(|| (0..table.len()).map(extent).collect()).flatten().ok_or_else(|| {
        Error::mismatch(format_args!(
            "~indices has shape {} and ~src {}, but ~indices must have the rank of the target, {}, \
             and both must broadcast to it off axis {axis}, and to each other on it",
            Shape(indices),
            Shape(src),
            Shape(table)
        ))
    })
}
