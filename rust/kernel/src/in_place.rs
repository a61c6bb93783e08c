//! Proving that a kernel gives the same results when an input is its output.
//!
//! That holds if no two threads touch one element, and a thread never reads an element through the
//! input after it has written it.

use crate::access::Access;
use crate::interval::Interval;
use crate::ir::{Expr, Position, Var};
use crate::world::{Linear, World};

/// Past this many pairs of a read and a write, it is not tried.
const MOST_PAIRS: usize = 1 << 16;

/// An access whose coordinates have numbers for their coefficients.
struct LinearAccess<'a> {
    access: &'a Access,
    coordinates: Vec<Linear<'a>>,
}

impl World<'_> {
    /// `None` unless each coordinate is exactly its form.
    fn linear_access<'t>(
        &self,
        access: &'t Access,
        globals: &'t [Expr; 3],
    ) -> Option<LinearAccess<'t>> {
        let mut coordinates = Vec::new();
        for coordinate in &access.coordinates {
            let mut own = self.linear(coordinate.form.as_ref().ok()?)?;
            for (axis, global) in globals.iter().enumerate() {
                let [group, local] =
                    [Position::Group, Position::Local].map(|it| Expr::position(it, axis));
                let size = i128::from(self.geometry.group[axis]);
                if let Some(&c) = own.terms.get(&local)
                    && own.terms.get(&group) == Some(&(c * size))
                {
                    own.terms.retain(|atom, _| ![&group, &local].contains(atom));
                    *own.terms.entry(global).or_default() += c;
                }
            }
            own.range(&|atom| self.bounds(atom)).is_within(Interval::ANY).then_some(())?;
            coordinates.push(own);
        }
        (!access.context.is_in_helper).then_some(LinearAccess { access, coordinates })
    }

    /// Along `axis`, if the accesses have the same multiples of these atoms: the range of what
    /// else each one has.
    fn rests(
        &self,
        accesses: &[&LinearAccess],
        axis: usize,
        atoms: &[Expr],
    ) -> Option<Vec<Interval>> {
        let model = &accesses[0].coordinates[axis];
        let rest = |access: &&LinearAccess| {
            let own = &access.coordinates[axis];
            let agrees = atoms.iter().all(|atom| own.terms.get(atom) == model.terms.get(atom));
            let zero = Interval::point(0);
            agrees.then(|| own.range(&|it| if atoms.contains(it) { zero } else { self.bounds(it) }))
        };
        accesses.iter().map(rest).collect()
    }

    /// Whether the accesses reach other elements for each value of the last atom, when the atoms
    /// before it stay as they are.
    fn are_parted_by(&self, accesses: &[&LinearAccess], atoms: &[Expr]) -> bool {
        let (last, model) = (&atoms[atoms.len() - 1], &accesses[0].coordinates);
        let is_parted_along = |axis: usize| {
            let (step, rests) = (model[axis].terms.get(last)?, self.rests(accesses, axis, atoms)?);
            let low = rests.iter().map(|it| i128::from(it.low)).min()?;
            Some(rests.iter().all(|it| i128::from(it.high) - low < step.abs()))
        };
        let Interval { low, high } = self.bounds(last);
        low >= high || (0..model.len()).any(|axis| is_parted_along(axis) == Some(true))
    }

    /// Whether one thread never makes this read of an element after this write of it.
    fn reads_first(&self, pair @ [read, write]: [&LinearAccess; 2], globals: &[Expr; 3]) -> bool {
        let (of_read, of_write) = (&read.access.context, &write.access.context);
        let mut atoms = globals.to_vec();
        for (&shared, _) in of_read.loops.iter().zip(&of_write.loops).take_while(|(a, b)| a == b) {
            atoms.push((&self.analysis.loops[shared].var).into());
            if !self.are_parted_by(&pair, &atoms) {
                return false;
            }
        }
        let is_other_branch =
            |&(address, way): &(usize, bool)| of_write.branches.contains(&(address, !way));
        let are_apart = |axis: usize| {
            let rests = self.rests(&pair, axis, &atoms);
            rests.is_some_and(|it| it[0].high < it[1].low || it[1].high < it[0].low)
        };
        !(of_read.is_in_while && of_write.is_in_while)
            && (read.access.turn < write.access.turn
                || of_read.branches.iter().any(is_other_branch)
                || (0..read.coordinates.len()).any(are_apart))
    }

    /// Both are shaped arrays of one rank.
    pub fn is_right_in_place(&self, input: &Var, output: &Var) -> bool {
        let globals = [0, 1, 2].map(|axis| Expr::position(Position::Global, axis));
        let is_wanted = |it: &&Access| it.array() == input || (it.array() == output && it.is_write);
        let wanted = self.analysis.accesses.iter().filter(is_wanted);
        let Some(accesses) =
            wanted.map(|it| self.linear_access(it, &globals)).collect::<Option<Vec<_>>>()
        else {
            return false;
        };
        let all: Vec<&LinearAccess> = accesses.iter().collect();
        let (writes, reads): (Vec<&LinearAccess>, Vec<&LinearAccess>) =
            all.iter().partition(|it| it.access.is_write);
        let slowest_first = [2, 1, 0].map(|axis| globals[axis].clone());
        let comes_first =
            |read| writes.iter().all(|write| self.reads_first([read, write], &globals));
        reads.len() * writes.len() == 0
            || (reads.len() * writes.len() <= MOST_PAIRS
                && (1..=3).all(|count| self.are_parted_by(&all, &slowest_first[..count]))
                && reads.iter().copied().all(comes_first))
    }
}
