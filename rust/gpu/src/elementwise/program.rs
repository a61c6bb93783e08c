//! The three ways to walk an elementwise kernel's operands. Operand 0 is the output.

use crate::parameters::{GROUP, Parameters, walk};
use nx_array_core::{Dtype, Result};
use nx_array_kernel::Program;
use nx_array_kernel::body::{
    Body, Sure, add, both, cast, div, le, lt, max, min, mul, number, position, rem, sub,
};
use nx_array_kernel::ir::{Binary, Expr, I32, I64, Position, Type, Var};

/// Each operand is one aligned vector of `len` neighbours at a time, or one element if its bit is
/// in `constant`.
#[derive(Clone, Copy)]
pub(crate) struct Vectors {
    pub len: i64,
    pub constant: u32,
}

impl Vectors {
    /// Single elements, at any steps.
    pub(crate) const NONE: Vectors = Vectors { len: 1, constant: !0 };

    pub(crate) fn is_constant(self, k: usize) -> bool {
        self.constant >> k & 1 == 1
    }

    /// How many a thread of a strided walk takes. Loading them all first hides the latency.
    pub(crate) fn turns(self) -> i64 {
        if self.len == 1 { 4 } else { 2 }
    }
}

/// What one element of the output is, given the inputs' as they are stored, and the scalars.
pub(crate) type Compute<'a> = dyn Fn(&[Expr], &[Expr]) -> Result<Expr> + 'a;

#[derive(Clone, Copy)]
pub(crate) enum Walk {
    /// There is one axis. Its extent need not be whole vectors.
    Run(Vectors),
    /// Positions and steps count vectors, where an operand has those.
    Strided { rank: usize, is_wide: bool, vectors: Vectors },
    /// Some inputs are read along the second last axis, and transposed in shared memory.
    Tiles { rank: usize, is_wide: bool, tile: Tile },
}

#[derive(Clone, Copy)]
pub(crate) struct Tile {
    pub side: i64,
    /// 0, or the number of output elements in a sector of memory. If not 0, each row of the tile
    /// shifts left to start on a sector, since writing part of one costs a read. The tile then
    /// stages this many extra columns.
    pub margin: i64,
    /// One bit for each input that goes through shared memory.
    pub staged: u32,
}

impl Walk {
    pub(crate) fn key(self) -> [i64; 6] {
        match self {
            Walk::Run(Vectors { len, constant }) => [0, 0, 0, len, constant.into(), 0],
            Walk::Strided { rank, is_wide, vectors: Vectors { len, constant } } => {
                [1, rank as i64, is_wide.into(), len, constant.into(), 0]
            }
            Walk::Tiles { rank, is_wide, tile } => {
                [2, rank as i64, is_wide.into(), tile.side, tile.staged.into(), tile.margin]
            }
        }
    }
}

/// Elements in a row of a tile: one bank more than its side, so that a column has no conflict.
pub(crate) fn tile_pitch(side: i64, dtype: Dtype) -> i64 {
    side + (4 / dtype.width() as i64).max(1)
}

/// The dtype of a vector's members. A bool in a record is four bytes.
fn member(dtype: Dtype) -> Dtype {
    if dtype == Dtype::Bool { Dtype::Uint8 } else { dtype }
}

struct Generator<'a> {
    parameters: Parameters,
    dtypes: &'a [Dtype],
    arrays: Vec<Expr>,
    scalars: Vec<Expr>,
    compute: &'a Compute<'a>,
}

/// The words are the scalars, then each operand's array, then the walk's own.
pub(crate) fn program(
    chosen: Walk,
    dtypes: &[Dtype],
    scalars: &[Type],
    compute: &Compute,
) -> Result<Program> {
    let mut parameters = Parameters::default();
    let scalars =
        scalars.iter().map(|ty| parameters.declare(Var::named("scalar", ty.clone()))).collect();
    let arrays = dtypes
        .iter()
        .enumerate()
        .map(|(k, &dtype)| parameters.array(Type::Scalar(dtype), k == 0))
        .collect();
    let (mut generator, mut body) =
        (Generator { parameters, dtypes, arrays, scalars, compute }, Body::default());
    let index = |is_wide| if is_wide { I64 } else { I32 };
    match chosen {
        Walk::Run(vectors) => generator.run(&mut body, vectors)?,
        Walk::Strided { rank, is_wide, vectors } => {
            generator.strided(&mut body, rank, &index(is_wide), vectors)?
        }
        Walk::Tiles { rank, is_wide, tile } => {
            generator.tiles(&mut body, rank, &index(is_wide), tile)?
        }
    }
    generator.parameters.program("elementwise", body)
}

impl Generator<'_> {
    fn load(&self, body: &mut Body, k: usize, position: &Expr) -> Expr {
        body.bind("x", self.arrays[k].at(position).sure())
    }

    fn store(&self, body: &mut Body, position: &Expr, inputs: &[Expr]) -> Result<()> {
        body.run(self.arrays[0].at(position)?.assign(&(self.compute)(inputs, &self.scalars)?)?);
        Ok(())
    }

    /// Each operand as the walk reads it. With vectors, the words have each array again.
    fn arrays_of(&mut self, vectors: Vectors) -> Result<Vec<Expr>> {
        let mut arrays = self.arrays.clone();
        for (k, &dtype) in self.dtypes.iter().enumerate().filter(|_| vectors.len > 1) {
            let ty = Type::vector(member(dtype), vectors.len as usize)?;
            let declared = self.parameters.array(ty, k == 0);
            if !vectors.is_constant(k) {
                arrays[k] = declared;
            }
        }
        Ok(arrays)
    }

    /// Stores the results of what was loaded from [`Generator::arrays_of`] in a place of the first.
    fn store_all(
        &self,
        body: &mut Body,
        how: Vectors,
        place: &Expr,
        loaded: &[Expr],
    ) -> Result<()> {
        if how.len == 1 {
            body.set(place, &(self.compute)(loaded, &self.scalars)?);
            return Ok(());
        }
        let nth = |nth: usize| {
            let value = |(x, k): (&Expr, usize)| match how.is_constant(k) {
                true => x.clone(),
                false => cast(&x.field(nth).sure(), self.dtypes[k]),
            };
            let values: Vec<Expr> = loaded.iter().zip(1..).map(value).collect();
            let result = cast(&(self.compute)(&values, &self.scalars)?, self.dtypes[0]);
            Ok(body.bind("y", cast(&result, member(self.dtypes[0]))))
        };
        let results = (0..how.len as usize).map(nth).collect::<Result<_>>()?;
        body.set(place, &Expr::make(&place.ty, 0, results)?);
        Ok(())
    }

    /// Its words: each array again, and the number of elements.
    fn run(&mut self, body: &mut Body, vectors @ Vectors { len, .. }: Vectors) -> Result<()> {
        let arrays = self.arrays_of(vectors)?;
        let count = self.parameters.value("count", &I64);
        let (inputs, is_constant) = (1..self.dtypes.len(), |k: usize| vectors.is_constant(k));
        let thread = add(
            &mul(&position(Position::Group, &I64), &number(&count, GROUP)),
            &position(Position::Local, &I64),
        );
        let thread = body.bind("thread", thread);
        let first = body.bind("first", mul(&thread, &number(&count, len)));
        let zero = number(&count, 0);
        let whole = Body::nested(|body| {
            let at = |k: usize| arrays[k].at(if is_constant(k) { &zero } else { &thread }).sure();
            let loaded: Vec<Expr> = inputs.clone().map(|k| body.bind("x", at(k))).collect();
            self.store_all(body, vectors, &arrays[0].at(&thread)?, &loaded)
        })?;
        let rest = Body::nested(|body| {
            body.each(&first, &count, |body, i| {
                let values: Vec<Expr> = inputs
                    .clone()
                    .map(|k| self.load(body, k, if is_constant(k) { &zero } else { i }))
                    .collect();
                self.store(body, i, &values)
            })
        })?;
        body.run(le(&add(&first, &number(&count, len)), &count).select(&whole, &rest)?);
        Ok(())
    }

    /// Its words: each operand's first position, the axes, and the number of elements.
    fn strided(&mut self, body: &mut Body, rank: usize, ty: &Type, vectors: Vectors) -> Result<()> {
        let arrays = self.arrays_of(vectors)?;
        let firsts = self.parameters.values("first", ty, self.dtypes.len());
        let (axes, count) =
            (self.parameters.axes(ty, rank, self.dtypes.len()), self.parameters.value("count", ty));
        let start = add(
            &mul(&position(Position::Group, ty), &number(&count, GROUP * vectors.turns())),
            &position(Position::Local, ty),
        );
        let mut loaded = Vec::new();
        for turn in 0..vectors.turns() {
            let index = body.bind("index", add(&start, &number(&count, turn * GROUP)));
            // A thread past the end loads the last element, so that no branch comes between loads.
            let inside = body.bind("inside", min(&index, &sub(&count, &number(&count, 1))));
            let positions = walk(body, &inside, &axes, &firsts);
            let load = |k: usize| body.bind("x", arrays[k].at(&positions[k]).sure());
            let values: Vec<Expr> = (1..positions.len()).map(load).collect();
            loaded.push((index, positions, values));
        }
        loaded.iter().try_for_each(|(index, positions, values)| {
            let place = arrays[0].at(&positions[0])?;
            body.when(&lt(index, &count), |body| self.store_all(body, vectors, &place, values))
        })
    }

    /// Its words: each operand's first position, and the axes.
    fn tiles(
        &mut self,
        body: &mut Body,
        rank: usize,
        ty: &Type,
        Tile { side, margin, staged }: Tile,
    ) -> Result<()> {
        let firsts = self.parameters.values("first", ty, self.dtypes.len());
        let axes = self.parameters.axes(ty, rank, self.dtypes.len());
        let (batch, rows, cols) = (&axes[..rank - 2], &axes[rank - 2], &axes[rank - 1]);
        let n = |value: i64| number(&cols.extent, value);
        let tiles_along = |extent: &Expr| div(&add(extent, &n(side - 1)), &n(side));
        let group = position(Position::Group, ty);
        let across = body.bind("across", tiles_along(&add(&cols.extent, &n(margin))));
        let band = body.bind("band", div(&group, &across));
        let first_col = body.bind("first_col", mul(&rem(&group, &across), &n(side)));
        let first_row =
            body.bind("first_row", mul(&rem(&band, &tiles_along(&rows.extent)), &n(side)));
        let plane = body.bind("plane", div(&band, &tiles_along(&rows.extent)));
        let corners = walk(body, &plane, batch, &firsts);
        let at = |k: usize, row: &Expr, col: &Expr| {
            add(&corners[k], &add(&mul(row, &rows.steps[k]), &mul(col, &cols.steps[k])))
        };
        let fast = body.bind("fast", rem(&position(Position::Local, ty), &n(side)));
        let slow = body.bind("slow", div(&position(Position::Local, ty), &n(side)));
        let (turns, slow_at) =
            (n(side * side / GROUP), |turn: &Expr| add(&slow, &mul(turn, &n(GROUP / side))));
        let clamped = |first: &Expr, within: &Expr, extent: &Expr| {
            min(&add(first, within), &sub(extent, &n(1)))
        };

        let pitch = |k: usize| tile_pitch(side, self.dtypes[k]);
        let tile = |k: usize| {
            (staged >> k & 1 == 1).then(|| {
                body.shared("tile", Type::Scalar(self.dtypes[k]), (side + margin) * pitch(k))
            })
        };
        let tiles: Vec<Option<Expr>> = (0..self.dtypes.len()).map(tile).collect();
        let first_staged = body.bind("first_staged", sub(&first_col, &n(margin)));
        let row = body.bind("row", clamped(&first_row, &fast, &rows.extent));
        for (k, tile) in tiles.iter().enumerate() {
            let Some(tile) = tile else { continue };
            let cols_in_tile: Vec<Expr> =
                (0..(side + margin) * side / GROUP).map(|turn| slow_at(&n(turn))).collect();
            let load = |col: &Expr| {
                self.load(
                    body,
                    k,
                    &at(k, &row, &max(&clamped(&first_staged, col, &cols.extent), &n(0))),
                )
            };
            let values: Vec<Expr> = cols_in_tile.iter().map(load).collect();
            for (col, value) in cols_in_tile.iter().zip(&values) {
                body.set(&tile.at(&add(&mul(col, &n(pitch(k))), &fast))?, value);
            }
        }
        body.run(Expr::barrier());
        body.each(&n(0), &turns, |body, turn| {
            let within = body.bind("within", slow_at(turn));
            let row = body.bind("row", add(&first_row, &within));
            let shift = at(0, &row, &n(0)).binary(Binary::And, &n((margin - 1).max(0)))?;
            let in_tile = body.bind("in_tile", sub(&add(&fast, &n(margin)), &shift));
            let col = body.bind("col", add(&first_staged, &in_tile));
            let is_a_col = both(&le(&n(0), &col), &lt(&col, &cols.extent));
            body.when(&both(&lt(&row, &rows.extent), &is_a_col), |body| {
                let value = |k: usize| match &tiles[k] {
                    Some(tile) => {
                        body.bind("x", tile.at(&add(&mul(&in_tile, &n(pitch(k))), &within)).sure())
                    }
                    None => self.load(body, k, &at(k, &row, &col)),
                };
                let values: Vec<Expr> = (1..tiles.len()).map(value).collect();
                self.store(body, &at(0, &row, &col), &values)
            })
        })
    }
}
