//! Copying many small pieces into one array, with several in each launch.

use crate::built_in::{Arguments, Array, Given};
use crate::gpu::Gpu;
use crate::hardware::GROUP;
use crate::parameters::{AxisParameters, walk};
use nx_array_core::axes::ordered_axes;
use nx_array_core::{Result, View};
use nx_array_kernel::body::{Body, add, both, le, lt, min, mul, position, sub};
use nx_array_kernel::ir::{Expr, Position};

/// A kernel is compiled for its number of pieces, so empty ones pad that to one of these.
const COUNTS: [usize; 3] = [4, 16, 56];
/// A launch may have 4,096 bytes of arguments.
const MOST_WORDS: usize = 4096 / 8;
/// The output, the count of indices, the grid and the address of a fault.
const OTHER_WORDS: usize = 7;
/// Copying more elements takes longer than a launch does, and the usual kernels are faster at it.
const MOST_ELEMENTS: i64 = 1 << 20;
/// The elements that one group copies. Each thread takes several, to pay for finding its piece.
const SHARE: i64 = 8 * GROUP;
/// A piece's arguments grow with its axes, and all must fit in one launch.
const MOST_AXES: usize = 4;

const UNUSED: [[i64; 3]; MOST_AXES] = [[1, 0, 0]; MOST_AXES];

struct Piece<'a> {
    src: View<'a>,
    /// Each one's extent, and its step in the whole and in the piece. The unused ones come first.
    axes: [[i64; 3]; MOST_AXES],
    firsts: [i64; 2],
}

/// Copies into parts of one array, which may wait for [`Joiner::finish`].
pub struct Joiner<'a> {
    gpu: &'static Gpu,
    whole: View<'a>,
    waiting: Vec<Piece<'a>>,
    /// The most axes that one of those has.
    rank: usize,
}

impl Gpu {
    pub fn joiner<'a>(&'static self, whole: View<'a>) -> Joiner<'a> {
        Joiner { gpu: self, whole, waiting: Vec::new(), rank: 0 }
    }
}

/// The most pieces of so many axes that one launch takes.
fn most_pieces(rank: usize) -> usize {
    let fits = |count: &usize| OTHER_WORDS + count * (6 + 3 * rank) <= MOST_WORDS;
    COUNTS.into_iter().rfind(fits).expect("the axes are few")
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
        if !Joiner::is_small(&src) || dims.len() > MOST_AXES {
            return self.gpu.copy(part, src);
        }
        let mut axes = UNUSED;
        for (axis, dim) in axes[MOST_AXES - dims.len()..].iter_mut().zip(&dims) {
            *axis = [dim.extent, dim.steps[0], dim.steps[1]];
        }
        self.add(Piece { src, axes, firsts }, dims.len())
    }

    /// Whether a piece would share a launch.
    pub fn is_small(src: &View) -> bool {
        !src.is_on_host() && (1..=MOST_ELEMENTS).contains(&src.numel())
    }

    /// As [`Joiner::copy`], to the elements that have `before` others before them. The whole and
    /// the piece are contiguous, so there are no axes to plan.
    pub fn copy_run(&mut self, before: i64, src: View<'a>) -> Result<()> {
        assert!(Joiner::is_small(&src) && src.is_contiguous() && self.whole.is_contiguous());
        assert!((0..=self.whole.numel() - src.numel()).contains(&before));
        let mut axes = UNUSED;
        axes[MOST_AXES - 1] = [src.numel(), 1, 1];
        self.add(Piece { src, axes, firsts: [self.whole.offset() + before, src.offset()] }, 1)
    }

    fn add(&mut self, piece: Piece<'a>, rank: usize) -> Result<()> {
        if self.waiting.len() >= most_pieces(self.rank.max(rank)) {
            self.finish()?;
        }
        self.rank = self.rank.max(rank);
        self.waiting.push(piece);
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        let (pieces, rank) = (std::mem::take(&mut self.waiting), std::mem::take(&mut self.rank));
        if pieces.is_empty() {
            return Ok(());
        }
        let (mut arrays, mut numbers, mut groups) =
            (vec![Array::written(self.whole.as_bits())], Vec::new(), 0);
        for k in 0..COUNTS.into_iter().find(|&count| count >= pieces.len()).expect("few enough") {
            let Piece { src, axes, firsts } = &pieces[k.min(pieces.len() - 1)];
            let count = if k < pieces.len() { src.numel() } else { 0 };
            arrays.push(Array::read(src.as_bits()));
            numbers.extend([groups * SHARE, count, firsts[0], firsts[1]]);
            numbers.extend(axes[MOST_AXES - rank..].as_flattened());
            groups += (count + SHARE - 1) / SHARE;
        }
        let (arrays, numbers) = (&arrays[..], &numbers[..]);
        let arguments = Arguments { name: "concat", arrays, numbers, ..Default::default() };
        // SAFETY: a thread takes indices of one piece's axes, which are its own and its part's.
        unsafe { self.gpu.launch_groups(arguments, groups, &kernel) }
    }
}
