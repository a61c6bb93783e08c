//! Copying many small pieces into one array, with several in each launch.

use crate::built_in::{Arguments, Array, Given};
use crate::gpu::Gpu;
use crate::hardware::GROUP;
use crate::parameters::{AxisParameters, walk};
use nx_array_core::axes::{Dim, ordered_axes, volume};
use nx_array_core::{Result, View};
use nx_array_kernel::body::{Body, add, both, le, lt, min, mul, position, sub};
use nx_array_kernel::ir::{Expr, Position};

const MOST_PIECES: usize = 16;
/// Copying more elements takes longer than a launch does, and the usual kernels are faster at it.
const MOST_ELEMENTS: i64 = 1 << 20;
/// The elements that one group copies. Each thread takes several, to pay for finding its piece.
const SHARE: i64 = 8 * GROUP;
/// A piece's arguments grow with its axes, and all must fit in one launch.
const MOST_AXES: usize = 4;

struct Piece<'a> {
    src: View<'a>,
    dims: Vec<Dim>,
    firsts: [i64; 2],
}

/// Copies into parts of one array, which may wait for [`Joiner::finish`].
pub struct Joiner<'a> {
    gpu: &'static Gpu,
    whole: View<'a>,
    waiting: Vec<Piece<'a>>,
}

impl Gpu {
    pub fn joiner<'a>(&'static self, whole: View<'a>) -> Joiner<'a> {
        Joiner { gpu: self, whole, waiting: Vec::new() }
    }
}

/// Each piece has its numbers: the elements of the shares before its own, its elements, its first
/// positions, and its axes.
fn kernel(given: &Given, body: &mut Body) -> Result<()> {
    let (dst, pieces) = given.arrays.split_first().expect("one");
    let start = body.bind("start", mul(&given.group(), &given.n(SHARE)));
    let local = position(Position::Local, &start.ty);
    for (src, own) in pieces.iter().zip(given.numbers.chunks(given.numbers.len() / pieces.len())) {
        let axis = |it: &[Expr]| AxisParameters { extent: it[0].clone(), steps: it[1..].into() };
        let axes: Vec<AxisParameters> = own[4..].chunks(3).map(axis).collect();
        let first = body.bind("first", sub(&start, &own[0]));
        body.when(&both(&le(&own[0], &start), &lt(&first, &own[1])), |body| {
            let end = body.bind("end", min(&add(&first, &given.n(SHARE)), &own[1]));
            let index = body.mutable("index", add(&first, &local));
            body.repeat_while(&lt(&index, &end), |body| {
                let positions = walk(body, &index, &axes, &own[2..4]);
                body.set(&dst.at(&positions[0])?, &src.at(&positions[1])?);
                body.set(&index, &add(&index, &given.n(GROUP)));
                Ok(())
            })
        })?;
    }
    Ok(())
}

impl<'a> Joiner<'a> {
    /// `part` is some of the whole's elements, which no other piece goes to.
    pub fn copy(&mut self, part: View, src: View<'a>) -> Result<()> {
        assert!(part.base() == self.whole.base() && part.shape() == src.shape());
        let mut firsts = [0; 2];
        let dims = ordered_axes(&[part, src], &mut firsts);
        if src.is_on_host() || !(1..=MOST_ELEMENTS).contains(&src.numel()) || dims.len() > MOST_AXES
        {
            return self.gpu.copy(part, src);
        }
        self.waiting.push(Piece { src, dims, firsts });
        if self.waiting.len() == MOST_PIECES { self.finish() } else { Ok(()) }
    }

    pub fn finish(&mut self) -> Result<()> {
        let pieces = std::mem::take(&mut self.waiting);
        let Some(rank) = pieces.iter().map(|piece| piece.dims.len()).max() else { return Ok(()) };
        let (mut arrays, mut numbers, mut groups) =
            (vec![Array::written(self.whole.as_bits())], Vec::new(), 0);
        // The kernel is compiled for its number of pieces. Padding them with empty ones, to 4 or to
        // `MOST_PIECES`, leaves only two numbers to compile for.
        for k in 0..if pieces.len() <= 4 { 4 } else { MOST_PIECES } {
            let Piece { src, dims, firsts } = &pieces[k.min(pieces.len() - 1)];
            let count = if k < pieces.len() { volume(dims) } else { 0 };
            arrays.push(Array::read(src.as_bits()));
            numbers.extend([groups * SHARE, count, firsts[0], firsts[1]]);
            numbers.extend(std::iter::repeat_n([1, 0, 0], rank - dims.len()).flatten());
            numbers.extend(dims.iter().flat_map(|dim| [dim.extent, dim.steps[0], dim.steps[1]]));
            groups += (count + SHARE - 1) / SHARE;
        }
        let (arrays, numbers) = (&arrays[..], &numbers[..]);
        let arguments = Arguments { name: "concat", arrays, numbers, ..Default::default() };
        // SAFETY: a thread takes indices of one piece's axes, which are its own and its part's.
        unsafe { self.gpu.launch_groups(arguments, groups, &kernel) }
    }
}
