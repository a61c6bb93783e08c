//! Whether two strided operands reach a common byte.
//!
//! With its strides made positive, an operand's bytes are `start + Σ stride·x + r`, for `x` within
//! each axis and `r` below its width. Count the second operand down from its last byte instead, and
//! the two meet exactly when
//!
//! ```text
//! Σ stride·x  (over the axes of both)  lies in  [gap - slack, gap]
//! ```
//!
//! where `gap` runs from the first's first byte to the second's last, and `slack` is the two widths
//! less 2. That is a bounded knapsack. The search fixes the largest stride first, keeps only the
//! `x` that leave a reachable remainder, and prunes when no multiple of the remaining strides'
//! greatest common divisor is in the interval. It is exact until its budget ends; then the answer
//! is "may overlap".
//!
//! A sub-byte operand is first cut into pieces whose strides are whole bytes.

use crate::MAX_RANK;

/// Where an operand's elements are.
#[derive(Clone, Copy)]
pub struct Footprint<'a> {
    /// The address of position 0.
    pub origin: u64,
    pub bits: usize,
    pub offset: i64,
    pub shape: &'a [i64],
    pub strides: &'a [i64],
}

/// Steps of search that are left.
pub struct Budget(pub usize);

impl Budget {
    /// For one pair of operands whose spans meet.
    pub fn for_a_pair() -> Budget {
        Budget(4096)
    }

    fn spend(&mut self) -> bool {
        self.0 = self.0.saturating_sub(1);
        self.0 > 0
    }
}

#[derive(Clone, Copy, Default)]
struct Term {
    stride: i64,
    /// The greatest `x`.
    last: i64,
}

/// An operand, or a piece of one. Of its `rank` terms, the first `axes` have strides in bytes, and
/// the rest still in bits.
#[derive(Clone)]
struct Piece {
    first_bit: i128,
    terms: [Term; MAX_RANK],
    axes: usize,
    rank: usize,
    bits: i64,
}

impl Footprint<'_> {
    /// Whether each index is the same element in both.
    pub fn is_identical(&self, other: &Footprint) -> bool {
        self.bits == other.bits
            && self.bit_of(self.offset) == other.bit_of(other.offset)
            && self.shape.iter().eq(other.shape)
            && self.strides.iter().eq(other.strides)
    }

    fn bit_of(&self, position: i64) -> i128 {
        i128::from(self.origin) * 8 + i128::from(position) * self.bits as i128
    }

    fn piece(&self) -> Piece {
        let bits = self.bits as i64;
        let mut terms = [Term::default(); MAX_RANK];
        let (mut rank, mut lowest) = (0, self.offset);
        for (&extent, &stride) in self.shape.iter().zip(self.strides).filter(|(_, s)| **s != 0) {
            lowest += stride.min(0) * (extent - 1);
            terms[rank] = Term { stride: stride.abs() * bits, last: extent - 1 };
            rank += 1;
        }
        terms[..rank].sort_unstable_by_key(|term| -term.stride);
        Piece { first_bit: self.bit_of(lowest), terms, axes: 0, rank, bits }
    }

    /// `false` only if no byte is shared. Both operands have an element.
    pub fn may_overlap(&self, other: &Footprint, budget: &mut Budget) -> bool {
        self.piece().any_whole(budget, &mut |a, budget| {
            other.piece().any_whole(budget, &mut |b, budget| meet(a, b, budget))
        })
    }
}

type Test<'a> = dyn FnMut(&Piece, &mut Budget) -> bool + 'a;

impl Piece {
    /// Whether `test` holds for some piece of this one whose strides are all in bytes.
    fn any_whole(mut self, budget: &mut Budget, test: &mut Test) -> bool {
        while self.axes < self.rank {
            let axis = self.axes;
            let Term { stride, last } = self.terms[axis];
            self.axes += 1;
            if stride % 8 == 0 {
                self.terms[axis].stride /= 8;
            } else if stride < 8 && self.axes == self.rank {
                // Steps below a byte skip no byte.
                let last = ((self.first_bit % 8) as i64 + stride * last) / 8;
                self.terms[axis] = Term { stride: 1, last };
            } else {
                // Every `period` steps make whole bytes, so cut the axis into one piece for each
                // phase.
                let period = 8 >> stride.trailing_zeros();
                return (0..period.min(last + 1)).any(|phase| {
                    let mut piece = self.clone();
                    piece.first_bit += i128::from(phase * stride);
                    piece.terms[axis] =
                        Term { stride: stride * period / 8, last: (last - phase) / period };
                    !budget.spend() || piece.any_whole(budget, test)
                });
            }
        }
        test(&self, budget)
    }

    fn terms(&self) -> &[Term] {
        &self.terms[..self.rank]
    }

    fn last_byte_of_element(&self) -> i64 {
        (self.bits - 1) / 8
    }
}

/// A term, with what it and all the smaller ones can add up to.
#[derive(Clone, Copy, Default)]
struct Level {
    term: Term,
    reach: i64,
    divisor: i64,
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn meet(a: &Piece, b: &Piece, budget: &mut Budget) -> bool {
    let b_reach: i64 = b.terms().iter().map(|term| term.stride * term.last).sum();
    let gap = b.first_bit / 8 + i128::from(b_reach + b.last_byte_of_element()) - a.first_bit / 8;
    let Ok(gap) = i64::try_from(gap) else { return false };
    let mut slack = a.last_byte_of_element() + b.last_byte_of_element();

    let mut terms = [Term::default(); 2 * MAX_RANK];
    let terms = &mut terms[..a.rank + b.rank];
    terms[..a.rank].copy_from_slice(a.terms());
    terms[a.rank..].copy_from_slice(b.terms());
    terms.sort_unstable_by_key(|term| term.stride);

    let mut levels = [Level::default(); 2 * MAX_RANK + 1];
    let mut top = 0;
    for &term in terms.iter().filter(|term| term.last > 0) {
        let below = levels[top];
        let reach = below.reach + term.stride * term.last;
        if top == 0 && term.stride <= slack + 1 {
            // These steps are no longer than the interval, so they only widen it.
            slack += reach;
        } else if top > 0
            && term.stride % below.term.stride == 0
            && term.stride / below.term.stride <= below.term.last + 1
        {
            // The smaller term fills the gaps of this one: together they are one longer term.
            levels[top].term.last += term.last * (term.stride / below.term.stride);
            levels[top].reach = reach;
        } else {
            top += 1;
            levels[top] = Level { term, reach, divisor: gcd(term.stride, below.divisor) };
        }
    }
    reaches(&levels[..=top], gap - slack, gap, budget)
}

/// Whether the terms can add up to a value in `low..=high`. `levels[0]` stands for no term.
fn reaches(levels: &[Level], low: i64, high: i64, budget: &mut Budget) -> bool {
    let (level, smaller) = levels.split_last().expect("there is always level 0");
    if high < 0 || low > level.reach {
        return false;
    }
    let Some(next) = smaller.last() else { return true };
    if high - high % level.divisor < low {
        return false;
    }
    let Term { stride, last } = level.term;
    let least = ((low - next.reach).max(0) + stride - 1) / stride;
    (least..=last.min(high / stride))
        .any(|x| !budget.spend() || reaches(smaller, low - x * stride, high - x * stride, budget))
}
