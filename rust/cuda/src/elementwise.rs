//! Planning and launching elementwise kernels: copies, casts, operations and users' maps.

use crate::Gpu;
use crate::generate::elementwise::{Compute, Tile, UNROLLED, Walk, program, tile_pitch};
use crate::generate::{GROUP, axis_words, operations};
use crate::lane::whole_run;
use crate::launch::{Call, Stream};
use crate::timeline::Touch;
use nx_array_core::moves::broadcasts_to;
use nx_array_core::{Dtype, MAX_OPERANDS, Result, View};
use nx_array_cpu::elementwise::Op;
use nx_array_kernel::ir::{Expr, Type};
use nx_array_kernel::launch::Variants;
use nx_array_kernel::map::Map;
use nx_array_loops::{Dim, order_axes};

/// The most that one instruction loads or stores.
const VECTOR_BYTES: usize = 16;
/// The least that memory reads or writes.
const SECTOR_BYTES: i64 = 32;
const SHARED_BYTES: i64 = 32 << 10;
/// With a shorter axis, most of a tile's threads would idle.
const SHORTEST_TILED: i64 = 12;
/// Leaves room for the threads past the end.
const NARROW_LIMIT: i64 = (1 << 31) - (1 << 16);

/// What to compute, and how its code is found again.
struct Recipe<'a> {
    variants: &'a Variants<Vec<i64>>,
    id: i64,
    scalars: &'a [Type],
    words: &'a [u64],
    compute: &'a Compute<'a>,
    checks_accesses: bool,
}

const MOVE: i64 = -1;
const FILL: i64 = -2;

/// A dtype of the same width and alignment whose loads and stores change no bit.
fn as_bits(view: View) -> View {
    view.as_dtype(match view.dtype().bits() {
        _ if view.dtype() == Dtype::Complex64 => Dtype::Complex64,
        1 => Dtype::Bit,
        4 => Dtype::Uint4,
        8 => Dtype::Uint8,
        16 => Dtype::Uint16,
        32 => Dtype::Uint32,
        64 => Dtype::Uint64,
        _ => Dtype::Complex128,
    })
}

fn as_vectors(
    operands: &[View],
    dims: &[Dim],
    firsts: &[i64],
    words: &mut Vec<u64>,
) -> Option<(Walk, i64)> {
    let [run] = dims else { return None };
    let widths = || operands.iter().map(|operand| operand.dtype().width());
    let lanes = (VECTOR_BYTES / widths().min()?).min(2 * VECTOR_BYTES / widths().max()?);
    let address = |k: usize| {
        operands[k].base() as u64 + firsts[k] as u64 * operands[k].dtype().width() as u64
    };
    let mut constant = 0;
    for (k, operand) in operands.iter().enumerate() {
        let is_aligned =
            address(k).is_multiple_of((lanes * operand.dtype().width()).min(VECTOR_BYTES) as u64);
        match run.steps[k] {
            _ if operand.dtype().is_packed() => return None,
            0 => constant |= 1 << k,
            1 if is_aligned => {}
            _ => return None,
        }
    }
    for _as_elements_then_as_vectors in 0..2 {
        words.extend((0..operands.len()).flat_map(|k| [address(k), 0]));
    }
    words.push(run.extent as u64);
    Some((
        Walk::Vectors { lanes: lanes as i64, constant },
        (run.extent - 1) / (GROUP * lanes as i64) + 1,
    ))
}

/// If an input runs along another axis than the output, moves that axis to second last.
fn as_tiles(operands: &[View], dims: &mut [Dim]) -> Option<Tile> {
    let last = dims.len() - 1;
    let is_finer =
        |dim: &Dim, k: usize| (1..dims[last].steps[k].abs()).contains(&dim.steps[k].abs());
    let finest = |k: usize| {
        (0..last)
            .filter(|&axis| is_finer(&dims[axis], k))
            .min_by_key(|&axis| dims[axis].steps[k].abs())
    };
    let rows = (1..operands.len()).find_map(finest)?;
    let shortest = dims[rows].extent.min(dims[last].extent);
    let wanting = || (1..operands.len()).filter(|&k| is_finer(&dims[rows], k));
    let bytes = |tile: Tile, k: usize| {
        (tile.side + tile.margin)
            * tile_pitch(tile.side, operands[k].dtype())
            * operands[k].dtype().width() as i64
    };
    let sector = (SECTOR_BYTES / operands[0].dtype().width() as i64).max(4);
    let is_skewed =
        dims[last].steps[0] == 1 && dims[last].extent > 256 && dims[rows].steps[0] % sector != 0;
    let large = Tile { side: 64, margin: if is_skewed { sector } else { 0 }, staged: 0 };
    let fits = shortest > 32 && wanting().map(|k| bytes(large, k)).sum::<i64>() <= SHARED_BYTES;
    let (tile, mut room) =
        (if fits { large } else { Tile { side: 32, margin: 0, staged: 0 } }, SHARED_BYTES);
    let fitting = wanting().take_while(|&k| {
        room -= bytes(tile, k);
        room >= 0
    });
    let staged = fitting.fold(0, |staged, k| staged | 1 << k);
    (shortest >= SHORTEST_TILED).then(|| {
        dims[rows..last].rotate_left(1);
        Tile { staged, ..tile }
    })
}

/// Chooses the walk, appends its words, and returns it with the number of groups.
fn plan(operands: &[View], words: &mut Vec<u64>) -> (Walk, i64) {
    let (shape, count, numel) = (operands[0].shape(), operands.len(), operands[0].numel());
    let dim = |(axis, &extent): (usize, &i64)| {
        let mut steps = [0; MAX_OPERANDS];
        steps
            .iter_mut()
            .zip(operands)
            .for_each(|(step, operand)| *step = operand.broadcast_stride(axis, shape.len()));
        Dim { extent, steps }
    };
    let mut dims: Vec<Dim> = shape.iter().enumerate().map(dim).collect();
    let mut firsts: Vec<i64> = operands.iter().map(View::offset).collect();
    order_axes(&mut dims, &mut firsts);
    if let Some(planned) = as_vectors(operands, &dims, &firsts, words) {
        return planned;
    }
    let highest = |k: usize| {
        firsts[k] + dims.iter().map(|dim| dim.steps[k].max(0) * (dim.extent - 1)).sum::<i64>()
    };
    let (is_wide, rank) =
        ((0..count).map(highest).fold(numel, i64::max) > NARROW_LIMIT, dims.len());
    let tiled = as_tiles(operands, &mut dims);
    words.extend(operands.iter().flat_map(|operand| [operand.base() as u64, 0]));
    words.extend(firsts.iter().map(|&first| first as u64).chain(axis_words(&dims, count)));
    let Some(tile) = tiled else {
        words.push(numel as u64);
        return (Walk::Strided { rank, is_wide }, (numel - 1) / (GROUP * UNROLLED) + 1);
    };
    let along = |extent: i64| (extent - 1) / tile.side + 1;
    let planes: i64 = dims[..rank - 2].iter().map(|dim| dim.extent).product();
    let groups = planes * along(dims[rank - 2].extent) * along(dims[rank - 1].extent + tile.margin);
    (Walk::Tiles { rank, is_wide, tile }, groups)
}

impl Gpu {
    fn each_element(
        &'static self,
        stream: Stream,
        recipe: Recipe,
        operands: &[View],
    ) -> Result<()> {
        let fits = |operand: &View| broadcasts_to(operand.shape(), operands[0].shape());
        assert!(operands[0].is_writable() && operands.iter().all(fits));
        if operands[0].numel() == 0 {
            return Ok(());
        }
        let mut words = Vec::with_capacity(32);
        words.extend(recipe.words);
        let (walk, groups) = plan(operands, &mut words);
        let dtypes = || operands.iter().map(View::dtype);
        let key = [recipe.id, self.index.into()]
            .into_iter()
            .chain(walk.key())
            .chain(dtypes().map(|dtype| dtype as i64));
        let generate =
            || program(walk, &dtypes().collect::<Vec<_>>(), recipe.scalars, recipe.compute);
        let function = recipe.variants.get(key.collect(), || self.load_generated(&generate()?))?;
        let (call, touches) =
            (Call::generated(function, groups, words), operands.iter().map(Touch::of));
        if recipe.checks_accesses {
            return Gpu::report(self.run_checked(call, touches)?, generate);
        }
        self.enqueue(stream, call, touches)
    }

    fn built_in<'a>(&'a self, id: i64, compute: &'a Compute) -> Recipe<'a> {
        Recipe {
            variants: &self.built_ins,
            id,
            scalars: &[],
            words: &[],
            compute,
            checks_accesses: false,
        }
    }

    fn convert(&'static self, stream: Stream, dst: View, src: View) -> Result<()> {
        self.each_element(stream, self.built_in(MOVE, &|x, _| Ok(x[0].clone())), &[dst, src])
    }

    pub(crate) fn copy_on(&'static self, stream: Stream, dst: View, src: View) -> Result<()> {
        self.convert(stream, as_bits(dst), as_bits(src))
    }

    /// Here and below, the views are on this GPU, and are as for the host's kernel of that name.
    pub fn copy(&'static self, dst: View, src: View) -> Result<()> {
        let len = dst.dtype().bytes(dst.numel());
        match (whole_run(&dst), whole_run(&src)) {
            (Some(to), Some(from)) if to != from && len > 0 && src.shape() == dst.shape() => {
                assert!(dst.is_writable() && src.dtype() == dst.dtype());
                let copy = || {
                    // SAFETY: both views are those `len` bytes.
                    self.call(|driver| unsafe { (driver.cuMemcpyDtoDAsync_v2)(to, from, len, 0) })
                };
                self.in_order([&dst, &src].map(Touch::of), copy)
            }
            _ => self.copy_on(Stream::Ordered, dst, src),
        }
    }

    pub fn cast(&'static self, dst: View, src: View) -> Result<()> {
        match dst.dtype() == src.dtype() && dst.dtype() != Dtype::Bool {
            true => self.copy(dst, src),
            false => self.convert(Stream::Ordered, dst, src),
        }
    }

    pub fn fill(&'static self, dst: View, element: u128) -> Result<()> {
        let dst = as_bits(dst);
        let ty = Type::Scalar(dst.dtype());
        let scalars = ty.members(0).unwrap_or(vec![Type::Scalar(Dtype::Uint64)]);
        let words = [element as u64, (element >> (dst.dtype().bits() / 2)) as u64];
        let compute = |_: &[Expr], parts: &[Expr]| match parts {
            [whole] => Ok(whole.clone()),
            _ => Expr::make(&ty, 0, parts.to_vec()),
        };
        let recipe = Recipe {
            scalars: &scalars,
            words: &words[..scalars.len()],
            ..self.built_in(FILL, &compute)
        };
        self.each_element(Stream::Ordered, recipe, &[dst])
    }

    pub fn elementwise(&'static self, op: Op, operands: &[View]) -> Result<()> {
        let compute = |x: &[Expr], _: &[Expr]| operations::of_stored(op, x);
        let recipe = self.built_in(op as i64, &compute);
        match *operands {
            [dst, mask, a, b] => self.each_element(
                Stream::Ordered,
                recipe,
                &[as_bits(dst), mask, as_bits(a), as_bits(b)],
            ),
            _ => self.each_element(Stream::Ordered, recipe, operands),
        }
    }

    pub fn map(&'static self, map: &Map, operands: &[View], words: &[u64]) -> Result<()> {
        let compute = |x: &[Expr], scalars: &[Expr]| {
            let elements =
                x.iter().zip(&map.function.parameters).map(|(x, parameter)| x.cast(&parameter.ty));
            Expr::call(
                &map.function,
                elements.chain(scalars.iter().cloned().map(Ok)).collect::<Result<_>>()?,
            )
        };
        let scalars: Vec<Type> = map.scalars().iter().map(|scalar| scalar.ty.clone()).collect();
        let checks_accesses = map.program.features.has_private_array;
        let recipe = Recipe {
            variants: &map.gpu_variants,
            id: 0,
            scalars: &scalars,
            words,
            compute: &compute,
            checks_accesses,
        };
        self.each_element(Stream::Ordered, recipe, operands)
    }
}
