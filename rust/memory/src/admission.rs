//! The rules of admission: what each operand must be, and which may share bytes.

use crate::descriptor::Descriptor;
use nx_array_core::layout::DISTINCT;
use nx_array_core::overlap::Budget;
use nx_array_core::{Answer, MAX_OPERANDS, Result};

/// Where a kernel's operands may be.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Host,
    AnyDevice,
}

/// Steps that one call may spend on overlaps, besides a few for each operand. That is enough for
/// about 1400 interleaved columns.
const CALL_BUDGET: usize = 1 << 20;
const BUDGET_PER_OPERAND: usize = 4 * MAX_OPERANDS;

/// Claims and checks the operands. At most `written_left` of them are written. After a refusal,
/// some may be left claimed.
#[inline(always)]
pub(crate) fn admit(
    operands: &mut [Descriptor],
    mut written_left: usize,
    reach: Reach,
) -> Result<(), Answer> {
    claim(operands, reach)?;
    let mut budget = budget(operands);
    for written in 0..operands.len() {
        if written_left == 0 {
            break;
        }
        if !operands[written].is_written() {
            continue;
        }
        written_left -= 1;
        let (space, start, end) = operands[written].byte_range();
        for other in 0..operands.len() {
            let (other_space, other_start, other_end) = operands[other].byte_range();
            let spans_meet = start.max(other_start) < end.min(other_end) && space == other_space;
            if spans_meet && (other > written || !operands[other].is_written()) {
                compare(operands, written, other, &mut budget)?;
            }
        }
    }
    Ok(())
}

/// [`admit`], when comparing every pair would be slow. The outer error is `OutOfMemory`.
#[cold]
pub(crate) fn admit_many_written(
    operands: &mut [Descriptor],
    reach: Reach,
) -> Result<Result<(), Answer>> {
    let mut tables = Tables::default();
    tables.by_start.try_reserve_exact(operands.len())?;
    for open in &mut tables.open {
        open.try_reserve_exact(operands.len())?;
    }
    Ok(claim(operands, reach).and_then(|()| sweep(operands, tables)))
}

#[inline]
fn budget(operands: &[Descriptor]) -> usize {
    CALL_BUDGET + BUDGET_PER_OPERAND * operands.len()
}

#[inline(always)]
fn claim(operands: &mut [Descriptor], reach: Reach) -> Result<(), Answer> {
    // `nx_array.h` promises that a claim's refusal, on any operand, is reported before one from
    // `is_fit`.
    let mut fitness = Ok(());
    for operand in operands {
        operand.claim()?;
        fitness = fitness.and_then(|()| is_fit(operand, reach));
    }
    fitness
}

#[inline]
fn is_fit(operand: &Descriptor, reach: Reach) -> Result<(), Answer> {
    if operand.is_written() && operand.flags & DISTINCT == 0 {
        return Err(Answer::RepeatedElements);
    }
    let is_off_host = !operand.is_on_host() && !operand.is_empty();
    if reach == Reach::Host && is_off_host { Err(Answer::OffHost) } else { Ok(()) }
}

/// Judges a written operand against another whose span meets its own.
fn compare(
    operands: &mut [Descriptor],
    written: usize,
    other: usize,
    budget: &mut usize,
) -> Result<(), Answer> {
    *budget = budget.checked_sub(1).ok_or(Answer::Overlapping)?;
    let (a, b) = (operands[written].footprint(), operands[other].footprint());
    if !operands[other].is_written() && a.is_identical(&b) {
        Descriptor::alias(operands, other, written);
        return Ok(());
    }
    let granted = Budget::for_a_pair().0.min(*budget);
    let mut left = Budget(granted);
    let may_overlap = a.may_overlap(&b, &mut left);
    *budget -= granted - left.0;
    if may_overlap { Err(Answer::Overlapping) } else { Ok(()) }
}

/// Scratch space for `sweep`.
#[derive(Default)]
struct Tables {
    /// The space, the first byte and the number of each operand.
    by_start: Vec<(u64, u64, usize)>,
    /// The operands whose spans the sweep has not passed yet: the read ones, then the written ones.
    open: [Vec<usize>; 2],
}

/// Visits operands by address, and compares each only with those whose spans are still open.
fn sweep(operands: &mut [Descriptor], mut tables: Tables) -> Result<(), Answer> {
    let (Tables { by_start, open }, budget) = (&mut tables, &mut budget(operands));
    let with_elements = operands.iter().enumerate().filter(|(_, operand)| !operand.is_empty());
    by_start.extend(
        with_elements.map(|(k, operand)| (operand.byte_range().0, operand.byte_range().1, k)),
    );
    by_start.sort_unstable();
    for &(space, start, k) in &*by_start {
        let is_written = operands[k].is_written();
        // `open[0]` holds the read operands, which only a written one has to meet.
        for (kind, earlier) in open.iter_mut().enumerate().skip(usize::from(!is_written)) {
            earlier.retain(|&j| {
                operands[j].byte_range().0 == space && operands[j].byte_range().2 > start
            });
            for &j in &*earlier {
                let (written, other) = if kind == 0 { (k, j) } else { (j, k) };
                compare(operands, written, other, budget)?;
            }
        }
        open[usize::from(is_written)].push(k);
    }
    Ok(())
}
