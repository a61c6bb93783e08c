//! The shapes of a matrix product, and where each of its matrices is.

use crate::typing::{Typing, check_total};
use nx_array_core::moves::broadcast_shapes;
use nx_array_core::{Dtype, Error, Few, Kind, Result, Shape, View, require};

/// One matrix of an array.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub view: View<'a>,
    /// The position of its first entry.
    pub first: i64,
    /// Between rows, and between columns. Along an axis of one entry it is 0.
    pub steps: [i64; 2],
    /// How many rows and columns of the weights an entry covers. Only scales and zero points have
    /// more than one.
    pub blocks: [i64; 2],
}

impl<'a> Matrix<'a> {
    pub fn transposed(self) -> Matrix<'a> {
        let swapped = |[rows, columns]: [i64; 2]| [columns, rows];
        Matrix { steps: swapped(self.steps), blocks: swapped(self.blocks), ..self }
    }

    /// The position of an entry.
    #[inline]
    pub fn at(&self, [row, column]: [usize; 2]) -> i64 {
        self.first + row as i64 * self.steps[0] + column as i64 * self.steps[1]
    }

    /// Whether the entries of a row are no further apart than those of a column.
    pub fn lies_in_rows(&self) -> bool {
        let [between, within] = self.steps.map(i64::abs);
        between == 0 || (1..=between).contains(&within)
    }
}

/// Indices into [`Product::matrices`] and [`BatchAxis::steps`].
pub const OUT: usize = 0;
pub const LEFT: usize = 1;
pub const RIGHT: usize = 2;
pub const SCALES: usize = 3;
pub const ZERO_POINTS: usize = 4;

#[derive(Clone, Copy)]
pub struct BatchAxis {
    pub extent: i64,
    pub steps: [i64; 5],
    /// As [`Matrix::blocks`].
    pub blocks: [i64; 5],
}

impl BatchAxis {
    /// Makes one axis of this and the next, if every matrix goes on from one to the other.
    fn absorb(&mut self, inner: &BatchAxis) -> bool {
        let follows = (0..5).all(|side| {
            self.steps[side] == inner.steps[side] * inner.extent
                && (inner.steps[side] == 0 || [self.blocks[side], inner.blocks[side]] == [1, 1])
        });
        if follows {
            *self = BatchAxis { extent: self.extent * inner.extent, ..*inner };
        }
        follows
    }
}

/// The first three are always there.
pub type Matrices<'a> = [Option<Matrix<'a>>; 5];

/// Products of `rows` by `depth` matrices with `depth` by `columns` ones. None of those is 0.
pub struct Product<'a> {
    pub typing: Typing,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Those of the first product.
    pub matrices: Matrices<'a>,
    pub batch: Vec<BatchAxis>,
    /// The side that scales and zero points apply to. It is `RIGHT` until [`Product::transposed`].
    pub weights: usize,
}

/// The batch axes of an operand, and the extents of its matrix. A vector lacks axis `missing`.
fn parts(shape: &[i64], missing: usize) -> (&[i64], [i64; 2]) {
    match *shape {
        [len] => (&[], if missing == 0 { [1, len] } else { [len, 1] }),
        _ => (&shape[..shape.len() - 2], [shape[shape.len() - 2], shape[shape.len() - 1]]),
    }
}

/// The shape of the result, if the operands fit. `blockwise` are the scales and the zero points.
pub fn shape(dtype: Dtype, [a, b]: [View; 2], blockwise: [Option<View>; 2]) -> Result<Few<i64>> {
    check_total("multiply matrices", dtype)?;
    let (left, right) = (a.shape(), b.shape());
    let mismatch = |why: &str| {
        Error::mismatch(format_args!("{} cannot multiply {}: {why}", Shape(left), Shape(right)))
    };
    if left.is_empty() || right.is_empty() {
        return Err(mismatch("each needs an axis. For a scalar, use mul"));
    }
    let ((a_batch, [rows, depth]), (b_batch, [b_depth, columns])) =
        (parts(left, 0), parts(right, 1));
    if depth != b_depth {
        return Err(mismatch(&format!(
            "the first has {depth} columns, and the second {b_depth} rows"
        )));
    }
    let batch = broadcast_shapes([a_batch, b_batch]);
    let mut shape = batch.ok_or_else(|| mismatch("their batch axes do not broadcast"))?;
    for (label, entries) in ["~scales", "~zero_points"].into_iter().zip(blockwise) {
        let Some(entries) = entries else { continue };
        let kind = entries.dtype().kind();
        require!(kind != Kind::Complex, "{label} is {}, which is not real", entries.dtype());
        // They would be truncated, and a scale of 0.5 would make every weight 0.
        require!(
            kind != Kind::Float || !dtype.is_integer(),
            "{label} is {}, so the result cannot be {dtype}: ask for a float",
            entries.dtype()
        );
        let divides = |(&own, &whole): (&i64, &i64)| own == whole || (own > 0 && whole % own == 0);
        if entries.shape().len() != right.len() || !entries.shape().iter().zip(right).all(divides) {
            return Err(Error::mismatch(format_args!(
                "{label} is {}, but must have the rank of {}, and extents that divide those",
                Shape(entries.shape()),
                Shape(right)
            )));
        }
    }
    let own = [(left, rows), (right, columns)];
    own.iter().filter(|it| it.0.len() > 1).for_each(|it| shape.push(it.1));
    Ok(shape)
}

impl<'a> Product<'a> {
    /// `out` has what [`shape`] gave. No operand is empty.
    pub fn new(out: View<'a>, [a, b]: [View<'a>; 2], blockwise: [Option<View<'a>>; 2]) -> Self {
        let ([rows, depth], [_, columns]) = (parts(a.shape(), 0).1, parts(b.shape(), 1).1);
        let (has_rows, has_columns) = (a.shape().len() > 1, b.shape().len() > 1);
        let rank = out.shape().len() - usize::from(has_rows) - usize::from(has_columns);
        let mut batch: Vec<BatchAxis> = (out.shape()[..rank].iter())
            .map(|&extent| BatchAxis { extent, steps: [0; 5], blocks: [1; 5] })
            .collect();
        let views = [Some(out), Some(a), Some(b), blockwise[0], blockwise[1]];
        let matrices = std::array::from_fn(|side| {
            let view = views[side]?.rebased();
            let whole = if side < RIGHT { view.shape() } else { b.shape() };
            let axis = |k: usize| match view.shape()[k] {
                1 => (0, whole[k]),
                extent => (view.strides()[k], whole[k] / extent),
            };
            let mut axes = (0..whole.len()).map(axis);
            let has = [has_rows || side >= RIGHT, has_columns || side == LEFT];
            let [column, row] =
                [1, 0].map(|k| has[k].then(|| axes.next_back()).flatten().unwrap_or((0, 1)));
            for (own, (step, block)) in batch.iter_mut().rev().zip(axes.rev()) {
                (own.steps[side], own.blocks[side]) = (step, block);
            }
            Some(Matrix {
                view,
                first: view.offset(),
                steps: [row.0, column.0],
                blocks: [row.1, column.1],
            })
        });
        batch.retain(|axis| axis.extent > 1);
        batch.dedup_by(|inner, outer| outer.absorb(inner));
        let typing = Typing::of(out.dtype());
        let [rows, depth, columns] = [rows, depth, columns].map(|n| n as usize);
        Product { typing, rows, depth, columns, matrices, batch, weights: RIGHT }
            .with_batches_as_rows()
    }

    pub fn matrix(&self, side: usize) -> Matrix<'a> {
        self.matrices[side].expect("a matrix that the product has")
    }

    /// Products that share their right matrix are one taller product, if their rows follow on.
    fn with_batches_as_rows(mut self) -> Self {
        while let Some(&BatchAxis { extent, steps, .. }) = self.batch.last() {
            let follows = |side: usize| {
                self.rows == 1 || steps[side] == self.matrix(side).steps[0] * self.rows as i64
            };
            if steps[RIGHT..] != [0; 3] || !follows(OUT) || !follows(LEFT) {
                break;
            }
            for (matrix, step) in self.matrices[..RIGHT].iter_mut().flatten().zip(steps) {
                matrix.steps[0] = step / self.rows as i64;
            }
            self.rows *= extent as usize;
            self.batch.pop();
        }
        self
    }

    pub fn is_quantised(&self) -> bool {
        self.matrices[SCALES..].iter().any(Option::is_some)
    }

    /// The same sums, as the product of the transposes in the other order.
    pub fn transposed(self) -> Self {
        let Product { rows, columns, mut matrices, mut batch, .. } = self;
        matrices.swap(LEFT, RIGHT);
        batch.iter_mut().for_each(|axis| axis.steps.swap(LEFT, RIGHT));
        let matrices = matrices.map(|matrix| matrix.map(Matrix::transposed));
        let weights = LEFT + RIGHT - self.weights;
        Product { rows: columns, columns: rows, matrices, batch, weights, ..self }
    }

    /// The same sums, with the narrower side as the rows. Scales keep their matrix on the right.
    pub fn with_fewer_rows(self) -> Self {
        if self.columns >= self.rows || self.is_quantised() { self } else { self.transposed() }
    }

    /// How many products there are.
    pub fn count(&self) -> usize {
        self.batch.iter().map(|axis| axis.extent as usize).product()
    }

    /// The matrices of the product that has so many before it.
    pub fn item(&self, before: usize) -> Matrices<'a> {
        let mut matrices = self.matrices;
        self.seek(&mut matrices, before);
        matrices
    }

    /// Turns the matrices of any product into that [`Product::item`].
    #[inline]
    pub fn seek(&self, matrices: &mut Matrices, before: usize) {
        for (own, first) in matrices.iter_mut().flatten().zip(self.matrices.iter().flatten()) {
            own.first = first.first;
        }
        let mut rest = before as i64;
        for BatchAxis { extent, steps, blocks } in self.batch.iter().rev() {
            let index = rest % extent;
            for (side, matrix) in matrices.iter_mut().enumerate() {
                if let Some(matrix) = matrix {
                    matrix.first +=
                        if side < SCALES { index } else { index / blocks[side] } * steps[side];
                }
            }
            rest /= extent;
        }
    }
}
