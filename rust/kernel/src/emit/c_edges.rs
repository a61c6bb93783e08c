//! Cutting a loop in C at its edge guards, so that most rounds have no test. See `edges.rs`.

use super::emitter::{Emitter, LoopCopy};
use super::source::Checks;
use crate::edges::{Edge, Side};
use crate::ir::{Expr, Var};
use nx_array_core::Result;
use std::collections::BTreeSet;

impl Emitter<'_> {
    /// The loop from `first` up to `end`, which are variables or literals. Its interior, where no
    /// edge is near, has a copy of its own.
    pub(super) fn c_loop(
        &mut self,
        var: Option<&Var>,
        [first, end]: [&str; 2],
        body: &Expr,
    ) -> Result<()> {
        let Checks::Unproved(_, analysis) = self.checks else {
            return self.in_blocks(var, [first, end], body);
        };
        let may_clip = self.copy.is_at_edge && !self.copy.is_wrapping;
        if let Some(clips) = var.and_then(|var| analysis.clips.get(var)).filter(|_| may_clip) {
            return self.clipped(var, [first, end], body, clips);
        }
        let Some(edges) = analysis.edges.get(&var.cloned()).filter(|_| self.may_copy()) else {
            return self.in_blocks(var, [first, end], body);
        };
        let [low, high, side, from, to] =
            ["inner_first", "inner_end", "side", "from", "to"].map(|it| self.fresh(it));
        self.line(format!("i64 {low} = {first}, {high} = {end};"));
        let mut said = BTreeSet::new();
        for edge in edges {
            for (slope, surplus) in self.conditions(edge)? {
                if said.insert((slope.clone(), surplus.clone())) {
                    self.line(format!("nx_keep(&{low}, &{high}, {slope}, {surplus});"));
                }
            }
        }
        self.line(format!("if ({low} >= {high}) {low} = {high} = {end};"));
        let outer = self.copy.clone();
        self.block(&format!("for (i32 {side} = 0;; {side}++)"), |this| {
            this.line(format!(
                "const i32 {from} = {side} ? {high} : {first}, {to} = {side} ? {end} : {low};"
            ));
            this.copy.is_at_edge = true;
            this.in_blocks(var, [&from, &to], body)?;
            this.line(format!("if ({side}) break;"));
            this.copy.is_at_edge = false;
            this.copy.assumed.extend(edges.iter().map(|edge| (edge.comparison, edge.outcome)));
            this.in_blocks(var, [&format!("(i32){low}"), &format!("(i32){high}")], body)
        })?;
        self.copy = outer;
        Ok(())
    }

    /// Only the rounds in which all the edges hold. If one's side wraps, those need not be a single
    /// stretch, and a copy with the tests does the loop.
    fn clipped(
        &mut self,
        var: Option<&Var>,
        [first, end]: [&str; 2],
        body: &Expr,
        clips: &[Edge],
    ) -> Result<()> {
        let [low, high, from, to] =
            ["kept_first", "kept_end", "from", "to"].map(|it| self.fresh(it));
        self.line(format!("i64 {low} = {first}, {high} = {end};"));
        let mut unwrapped = BTreeSet::new();
        for edge in clips {
            let [(slope, surplus), ..] = self.conditions(edge)?;
            self.line(format!("nx_keep(&{low}, &{high}, {slope}, {surplus});"));
            for side in [&edge.lesser, &edge.greater] {
                let (slope, rest) = self.slope_and_rest(side)?;
                let ends = [first.to_owned(), format!("({end} - 1)")];
                let values = ends.map(|round| format!("({slope} * {round} + {rest})"));
                unwrapped.extend(values.map(|value| format!("({value} == (i32){value})")));
            }
        }
        let outer = self.copy.clone();
        self.block(&format!("if ({})", Vec::from_iter(unwrapped).join(" & ")), |this| {
            // An empty stretch may have its ends anywhere, even beyond 32 bits.
            this.line(format!("const i32 {from} = nx_min_i64({low}, {end});"));
            this.line(format!("const i32 {to} = {low} < {high} ? {high} : {from};"));
            this.copy.assumed.extend(clips.iter().map(|edge| (edge.comparison, edge.outcome)));
            this.in_blocks(var, [&from, &to], body)
        })?;
        self.copy = LoopCopy { is_wrapping: true, ..outer.clone() };
        self.block("else", |this| this.in_blocks(var, [first, end], body))?;
        self.copy = outer;
        Ok(())
    }

    fn slope_and_rest(&mut self, side: &Side) -> Result<(String, String)> {
        let (slope, rest) = (self.value(&side.slope)?, self.value(&side.rest)?);
        Ok((format!("(i64){slope}"), format!("(i64){rest}")))
    }

    /// The slope and the surplus of each inequality that must hold: the edge's own, and that
    /// neither of its sides wraps.
    fn conditions(&mut self, edge: &Edge) -> Result<[(String, String); 3]> {
        let ((slope, rest), (other_slope, other_rest)) =
            (self.slope_and_rest(&edge.lesser)?, self.slope_and_rest(&edge.greater)?);
        let ((low, high), (other_low, other_high)) = (edge.lesser.spread, edge.greater.spread);
        let margin = other_low - high - edge.gap;
        Ok([
            (format!("{other_slope} - {slope}"), format!("{other_rest} - {rest} + {margin}")),
            (slope, format!("{rest} + {}", low - i64::from(i32::MIN))),
            (
                format!("-{other_slope}"),
                format!("{} - {other_rest}", i64::from(i32::MAX) - other_high),
            ),
        ])
    }
}
