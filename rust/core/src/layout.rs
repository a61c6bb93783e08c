//! The map from indices to element positions.
//!
//! [`LayoutBuf::new`] is the one gate: every layout has passed it, so code behind it may multiply
//! extents and add strides without checks.

use crate::{MAX_NUMEL, MAX_RANK, Result, invalid, require};
use std::fmt;

/// The elements are adjacent and in C order, from any offset.
pub const CONTIGUOUS: i32 = 1;
/// No two indices share a position. The test is conservative, so a layout may lack this flag
/// although that holds.
pub const DISTINCT: i32 = 2;
pub const EMPTY: i32 = 4;

// A layout is these words, then its extents, then its strides.
const FLAGS: usize = 0;
const OFFSET: usize = 1;
const NUMEL: usize = 2;
const SPAN_START: usize = 3;
const SPAN_END: usize = 4;
const HEADER: usize = 5;

/// A checked, normalised layout, so that equal maps are equal words.
#[derive(PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Layout([i64]);

/// Room for the usual ranks, and small enough to move without a call to `memcpy`.
const INLINE_WORDS: usize = words_at_rank(4);

/// An owned [`Layout`].
#[derive(Clone)]
pub struct LayoutBuf(Words);

#[derive(Clone)]
enum Words {
    Inline { len: usize, words: [i64; INLINE_WORDS] },
    Boxed(Box<[i64]>),
}

/// Prints extents or strides as OCaml writes a list.
pub struct Shape<'a>(pub &'a [i64]);

impl fmt::Display for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown: Vec<String> = self.0.iter().take(MAX_RANK + 1).map(i64::to_string).collect();
        let rest = if shown.len() < self.0.len() { "; ..." } else { "" };
        write!(f, "[{}{rest}]", shown.join("; "))
    }
}

#[inline]
pub fn check_rank(rank: usize) -> Result<()> {
    require!(rank <= MAX_RANK, "rank {rank} is above the limit of {MAX_RANK}");
    Ok(())
}

/// The number of elements of a shape that is within the limits.
#[inline]
pub fn count(shape: &[i64]) -> Result<i64> {
    check_rank(shape.len())?;
    let mut product = 1i64;
    let mut is_empty = false;
    for &extent in shape {
        require!(extent >= 0, "shape {} has a negative extent", Shape(shape));
        product = product.saturating_mul(extent.max(1));
        is_empty |= extent == 0;
    }
    require!(product <= MAX_NUMEL, "shape {} is too large: the limit is 2^53", Shape(shape));
    Ok(if is_empty { 0 } else { product })
}

/// The axis that `axis` names among `rank`, counting from the end when negative.
pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let resolved = if axis < 0 { axis + rank as i64 } else { axis };
    require!((0..rank as i64).contains(&resolved), "there is no axis {axis} at rank {rank}");
    Ok(resolved as usize)
}

/// How far the positions of some axes go below the first, and above it. Each axis is an extent and
/// a step.
#[inline]
pub fn reach(axes: impl IntoIterator<Item = (i64, i64)>) -> (i64, i64) {
    axes.into_iter().fold((0, 0), |(below, above), (extent, step)| {
        let own = (extent - 1).max(0) * step;
        (below - own.min(0), above + own.max(0))
    })
}

pub const fn words_at_rank(rank: usize) -> usize {
    HEADER + 2 * rank
}

/// Gives each word of the contiguous layout, with its place. `numel` is the shape's [`count`].
#[inline(always)]
pub fn write_contiguous(shape: &[i64], numel: i64, mut write: impl FnMut(usize, i64)) {
    let flags = CONTIGUOUS | DISTINCT | if numel == 0 { EMPTY } else { 0 };
    [flags.into(), 0, numel, 0, numel].into_iter().enumerate().for_each(|(k, it)| write(k, it));
    let mut stride = numel.min(1);
    for (axis, &extent) in shape.iter().enumerate().rev() {
        write(HEADER + axis, extent);
        write(HEADER + shape.len() + axis, if extent == 1 { 0 } else { stride });
        stride *= extent;
    }
}

#[inline]
pub fn is_c_order(shape: &[i64], strides: &[i64]) -> bool {
    let mut expected = 1;
    shape.iter().zip(strides).rev().all(|(&extent, &stride)| {
        let fits = extent == 1 || stride == expected;
        expected *= extent;
        fits
    })
}

/// Whether each stride is longer than the reach of all the finer axes together. If so, no two
/// indices share a position.
fn is_nested(shape: &[i64], strides: &[i64]) -> bool {
    let mut axes = [(0, 0); MAX_RANK];
    let axes = &mut axes[..shape.len()];
    for (axis, (&extent, &stride)) in axes.iter_mut().zip(shape.iter().zip(strides)) {
        *axis = (stride.abs(), extent);
    }
    axes.sort_unstable();
    let mut reach = 0;
    axes.iter().filter(|(_, extent)| *extent > 1).all(|&(stride, extent)| {
        let clears = stride > reach;
        reach += stride * (extent - 1);
        clears
    })
}

impl LayoutBuf {
    /// That of rank 0.
    pub const SCALAR: LayoutBuf = {
        let mut words = [0; INLINE_WORDS];
        (words[FLAGS], words[NUMEL], words[SPAN_END]) = ((CONTIGUOUS | DISTINCT) as i64, 1, 1);
        LayoutBuf(Words::Inline { len: HEADER, words })
    };

    #[inline]
    fn empty_of(shape: &[i64]) -> LayoutBuf {
        let mut layout = LayoutBuf(match words_at_rank(shape.len()) {
            len @ ..=INLINE_WORDS => Words::Inline { len, words: [0; INLINE_WORDS] },
            len => Words::Boxed(vec![0; len].into()),
        });
        layout.words_mut()[FLAGS] = (CONTIGUOUS | DISTINCT | EMPTY).into();
        layout.words_mut()[HEADER..][..shape.len()].copy_from_slice(shape);
        layout
    }

    #[inline]
    fn words_mut(&mut self) -> &mut [i64] {
        match &mut self.0 {
            Words::Inline { len, words } => &mut words[..*len],
            Words::Boxed(words) => words,
        }
    }

    #[inline]
    pub fn contiguous(shape: &[i64]) -> Result<LayoutBuf> {
        let numel = count(shape)?;
        let mut layout = LayoutBuf::empty_of(shape);
        write_contiguous(shape, numel, |k, word| layout.words_mut()[k] = word);
        Ok(layout)
    }

    /// It writes in place, since moving words that have just been written stalls a processor.
    #[inline(always)]
    pub fn set_contiguous(&mut self, shape: &[i64]) -> Result<()> {
        let numel = count(shape)?;
        match (&mut self.0, words_at_rank(shape.len())) {
            (Words::Inline { len, words }, wanted @ ..=INLINE_WORDS) => {
                *len = wanted;
                write_contiguous(shape, numel, |k, word| words[k] = word);
            }
            _ => *self = LayoutBuf::contiguous(shape)?,
        }
        Ok(())
    }

    pub fn new(offset: i64, shape: &[i64], strides: &[i64]) -> Result<LayoutBuf> {
        let numel = count(shape)?;
        let rank = shape.len();
        require!(
            strides.len() == rank,
            "strides {} do not have the rank of shape {}",
            Shape(strides),
            Shape(shape)
        );
        let mut layout = LayoutBuf::empty_of(shape);
        if numel == 0 {
            return Ok(layout);
        }
        let (mut first, mut last) = (i128::from(offset), i128::from(offset));
        for (axis, (&extent, &stride)) in shape.iter().zip(strides).enumerate() {
            let reach = i128::from(stride) * i128::from(extent - 1);
            *(if reach < 0 { &mut first } else { &mut last }) += reach;
            layout.words_mut()[HEADER + rank + axis] = if extent == 1 { 0 } else { stride };
        }
        require!(
            first >= 0 && last < MAX_NUMEL.into(),
            "shape {} with strides {} and offset {offset} reaches position {}, outside 0 to 2^53",
            Shape(shape),
            Shape(strides),
            if first < 0 { first } else { last }
        );
        let flags = match layout.strides() {
            strides if is_c_order(shape, strides) => CONTIGUOUS | DISTINCT,
            strides if is_nested(shape, strides) => DISTINCT,
            _ => 0,
        };
        let header = [flags.into(), offset, numel, first as i64, last as i64 + 1];
        layout.words_mut()[..HEADER].copy_from_slice(&header);
        Ok(layout)
    }

    /// [`LayoutBuf::new`] from the (extent, stride) of each axis.
    pub fn of_axes(offset: i64, axes: impl IntoIterator<Item = (i64, i64)>) -> Result<LayoutBuf> {
        let (shape, strides): (Vec<i64>, Vec<i64>) = axes.into_iter().unzip();
        LayoutBuf::new(offset, &shape, &strides)
    }
}

impl std::ops::Deref for LayoutBuf {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        let words = match &self.0 {
            Words::Inline { len, words } => &words[..*len],
            Words::Boxed(words) => words,
        };
        // SAFETY: the constructors above are the gate.
        unsafe { Layout::from_words(words) }
    }
}

impl Layout {
    /// # Safety
    /// `words` is a copy of some layout's [`Layout::words`].
    #[inline]
    pub unsafe fn from_words(words: &[i64]) -> &Layout {
        // SAFETY: `Layout` is a transparent `[i64]`.
        unsafe { &*(std::ptr::from_ref(words) as *const Layout) }
    }

    #[inline]
    pub fn words(&self) -> &[i64] {
        &self.0
    }

    pub fn to_buf(&self) -> LayoutBuf {
        let mut layout = LayoutBuf::empty_of(self.shape());
        layout.words_mut()[..self.0.len()].copy_from_slice(&self.0);
        layout
    }

    #[inline]
    pub fn rank(&self) -> usize {
        (self.0.len() - HEADER) / 2
    }

    /// The extents, then the strides.
    #[inline]
    pub fn dims(&self) -> &[i64] {
        &self.0[HEADER..]
    }

    #[inline]
    pub fn shape(&self) -> &[i64] {
        &self.dims()[..self.rank()]
    }

    #[inline]
    pub fn strides(&self) -> &[i64] {
        &self.dims()[self.rank()..]
    }

    /// The (extent, stride) of each axis.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (i64, i64)> + Clone + '_ {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    #[inline]
    pub fn offset(&self) -> i64 {
        self.0[OFFSET]
    }

    #[inline]
    pub fn numel(&self) -> i64 {
        self.0[NUMEL]
    }

    /// The lowest position, and the highest plus one.
    #[inline]
    pub fn span(&self) -> (i64, i64) {
        (self.0[SPAN_START], self.0[SPAN_END])
    }

    #[inline]
    pub fn flags(&self) -> i32 {
        self.0[FLAGS] as i32
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.flags() & CONTIGUOUS != 0
    }

    #[inline]
    pub fn is_distinct(&self) -> bool {
        self.flags() & DISTINCT != 0
    }

    /// The position of an index. Each coordinate is read only once, since the index may be an OCaml
    /// array that another domain is writing.
    #[inline]
    pub fn position(&self, index: impl ExactSizeIterator<Item = i64>) -> Result<i64> {
        if index.len() != self.rank() {
            return Err(self.wrong_rank(index.len()));
        }
        let mut position = self.offset();
        for (axis, (i, (extent, stride))) in index.zip(self.axes()).enumerate() {
            if i as u64 >= extent as u64 {
                return Err(self.out_of_bounds(i, axis));
            }
            position += i * stride;
        }
        Ok(position)
    }

    #[cold]
    fn wrong_rank(&self, rank: usize) -> crate::Error {
        invalid!("an index of rank {rank} does not fit shape {}", Shape(self.shape()))
    }

    #[cold]
    pub(crate) fn out_of_bounds(&self, i: i64, axis: usize) -> crate::Error {
        invalid!("index {i} is out of bounds on axis {axis} of shape {}", Shape(self.shape()))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, strides) = (Shape(self.shape()), Shape(self.strides()));
        write!(f, "shape {shape}, strides {strides}, offset {}", self.offset())
    }
}
