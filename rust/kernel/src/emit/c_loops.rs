//! Loops in C, written so that a compiler vectorises them. Each counts a variable or, for `None`,
//! the threads along x. A loop may be emitted several times, and each copy does some of its rounds.

use super::emitter::Emitter;
use super::maths::has_rare_cases;
use super::source::Checks;
use crate::access::Access;
use crate::facts::{Loop, counter, is_linear_in};
use crate::ir::{Expr, Op, Space, Var};
use nx_array_core::Result;
use std::collections::BTreeSet;

/// A larger kernel has one copy of each loop, to keep it quick to compile.
pub(super) const MOST_COPIED_NODES: usize = 4096;
/// The rounds that are unpacked, or probed, together.
const BLOCK: usize = 512;
const MOST_UNPACKED: usize = 8;
/// No processor has the registers for more.
const MOST_TILE_ROWS: i64 = 16;

fn is_store(expr: &Expr) -> bool {
    expr.op == Op::Assign && expr.args[0].root_of_place().as_var().is_none()
}

fn has_store(expr: &Expr) -> bool {
    expr.find(is_store).is_some()
}

/// Whether a thread touches no array after a store, but by stores to other arrays. GCC, once told
/// that a loop's iterations are independent, also reorders the accesses within one.
fn stores_only_at_the_end(body: &Expr) -> bool {
    let (links, last) = body.chain();
    let statements = links.iter().map(|link| &link.args[0]).chain([last]);
    let mut stores: Vec<&Expr> = statements.skip_while(|it| !has_store(it)).collect();
    stores.retain(|it| it.as_literal().is_none());
    let touches = |part: &Expr| matches!(part.op, Op::Element(_) | Op::Call(_));
    let mut arrays = BTreeSet::new();
    let is_plain = |(k, it): (usize, &&Expr)| {
        let (true, Op::Element(_)) = (is_store(it), &it.args[0].op) else { return false };
        let (array, mut others) =
            (&it.args[0].args[0], it.args[0].args[1..].iter().chain(&it.args[1..]));
        arrays.insert(array.clone())
            && others.all(|part| !has_store(part) && (k == 0 || part.find(touches).is_none()))
    };
    match stores[..] {
        [branch] if branch.op == Op::If => {
            !has_store(&branch.args[0]) && branch.args[1..].iter().all(stores_only_at_the_end)
        }
        _ => stores.iter().all(|it| it.op == Op::Assign) && stores.iter().enumerate().all(is_plain),
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn may_copy(&self) -> bool {
        !self.copy.is_at_edge && self.program.features.nodes <= MOST_COPIED_NODES
    }

    fn writes_packed(&self) -> bool {
        self.program.parameters.iter().filter_map(|var| var.ty.as_array()).any(|array| {
            array.space == Space::Device { is_written: true }
                && array.element.dtype().is_some_and(|dtype| dtype.is_packed())
        })
    }

    /// Whether the threads share nothing but arrays, and only their last steps have an effect.
    fn are_threads_simple(&self) -> bool {
        let features = &self.program.features;
        features.private_bytes == 0
            && features.atomic_arrays.is_empty()
            && !self.writes_packed()
            && !self.has_checks()
            && stores_only_at_the_end(&self.program.body)
            && !self.program.helpers.iter().any(|helper| has_store(&helper.function.body))
    }

    /// The proved loads of packed elements that step through their arrays as this loop counts.
    fn packed_runs(&self, var: Option<&Var>) -> Vec<(usize, &'a Access)> {
        let Checks::Unproved(variant, analysis) = self.checks else { return Vec::new() };
        let (number, counter) = (var.map(|var| analysis.loop_numbers[var]), counter(var));
        let range = number.and_then(|k| analysis.loops[k].fixed_range());
        if !self.may_copy() || self.writes_packed() || range.is_some_and(|it| it.1 - it.0 < 15) {
            return Vec::new();
        }
        let is_a_run = |&(k, access): &(usize, &Access)| {
            let steps_by_one = |unit: usize| {
                access.coordinates.iter().enumerate().all(|(axis, coordinate)| {
                    coordinate.form.as_ref().is_ok_and(|form| {
                        let step = form.coefficient(&counter).as_constant();
                        is_linear_in(form, var) && step == Some((axis == unit).into())
                    })
                })
            };
            variant.proved[k]
                && access.element.ty.dtype().is_some_and(|dtype| dtype.is_packed())
                && access.array().ty.is_device_array()
                && !access.context.is_in_helper
                && access.context.loops.last().copied() == number
                && self.unit_axis(access.array()).is_some_and(steps_by_one)
        };
        analysis.accesses.iter().enumerate().filter(is_a_run).take(MOST_UNPACKED).collect()
    }

    /// Before each block of rounds, packed elements are unpacked. If some maths has a rare case, a
    /// copy that stores nothing finds whether the block meets it.
    pub(super) fn in_blocks(
        &mut self,
        var: Option<&Var>,
        [first, end]: [&str; 2],
        body: &Expr,
    ) -> Result<()> {
        let runs = self.packed_runs(var);
        let probes = var.is_none()
            && self.may_copy()
            && !self.program.features.has_while
            && has_rare_cases(self.program)
            && self.are_threads_simple();
        if runs.is_empty() && !probes {
            return self.rounds(var, [first, end], body, ["", ""]);
        }
        let [from, to] = ["block", "block_end"].map(|it| self.fresh(it));
        let (outer, range) = (self.copy.clone(), [from.as_str(), &to]);
        self.block(
            &format!("for (i32 {from} = {first}, {to}; {from} < {end}; {from} = {to})"),
            |this| {
                this.line(format!("{to} = nx_min_i64((i64){from} + {BLOCK}, {end});"));
                runs.iter().try_for_each(|&(k, access)| this.unpack(var, range, k, access))?;
                if !probes {
                    return this.rounds(var, range, body, ["", ""]);
                }
                this.line("i32 met_rare = 0;");
                this.copy.is_probe = true;
                this.rounds(
                    var,
                    range,
                    body,
                    ["self.is_hasty = 1;", "met_rare |= self.met_rare;"],
                )?;
                this.copy.is_probe = false;
                this.block("if (met_rare)", |this| this.rounds(var, range, body, ["", ""]))?;
                this.block("else", |this| this.rounds(var, range, body, ["self.is_hasty = 1;", ""]))
            },
        )?;
        self.copy = outer;
        Ok(())
    }

    fn unpack(
        &mut self,
        var: Option<&Var>,
        [from, to]: [&str; 2],
        k: usize,
        access: &Access,
    ) -> Result<()> {
        let [room, run] = ["room", "run"].map(|it| self.fresh(it));
        let (array, bits) = (access.array(), access.element.ty.dtype().expect("packed").bits());
        self.line(format!("u8 {room}[{BLOCK} + 16] __attribute__((aligned(64))), *{run};"));
        let i = var.map_or("x".into(), |var| self.name(var));
        self.block("", |this| {
            this.line(format!("const i32 {i} = {from};"));
            if var.is_none() {
                this.start_c_thread(&i);
            }
            let position = this.exact_position(access)?;
            let (name, length) = (this.name(array), this.length(&array.into()));
            this.line(format!(
                "{run} = nx_unpack({room}, {name}, {length}, {bits}, {position}, {to} - {from});"
            ));
            Ok(())
        })?;
        self.copy.unpacked.insert(k, format!("{run}[(i64){i} - {from}]"));
        Ok(())
    }

    /// Whether the loop has a few rounds, and one directly inside it has as many or more.
    fn counts_rows_of_a_tile(&self, var: &Var) -> bool {
        let Checks::Unproved(_, analysis) = self.checks else { return false };
        let rounds = |it: &Loop| it.fixed_range().map(|(first, last)| last - first + 1);
        let (number, is_small) =
            (analysis.loop_numbers[var], self.program.features.nodes <= MOST_COPIED_NODES);
        let Some(rows) = rounds(&analysis.loops[number]).filter(|_| is_small) else { return false };
        let inside = analysis.loops.iter().filter(|it| it.parent == Some(number));
        rows <= MOST_TILE_ROWS && inside.filter_map(rounds).any(|columns| columns >= rows)
    }

    /// `around` is a line for before each thread's statements, and one for after them.
    fn rounds(
        &mut self,
        var: Option<&Var>,
        [first, end]: [&str; 2],
        body: &Expr,
        around: [&str; 2],
    ) -> Result<()> {
        let i = var.map_or("x".into(), |var| self.name(var));
        let head = format!("for (i32 {i} = {first}; {i} < {end}; {i}++)");
        if let Some(var) = var {
            // Left alone, Clang unrolls only the columns, and then makes scalar code or gathers.
            if self.counts_rows_of_a_tile(var) {
                self.line("#ifdef __clang__\n#pragma clang loop unroll(full)\n#endif");
            }
            return self.block(&head, |this| this.statement(body));
        }
        if self.are_threads_simple() {
            self.line(
                "#if defined(__clang__)\n#pragma clang loop vectorize(assume_safety)\n\
                 #else\n#pragma GCC ivdep\n#endif",
            );
        }
        let label = self.fresh("done");
        self.copy.label = Some(label.clone());
        self.block(&head, |this| {
            this.start_c_thread("x");
            this.block(around[0], |this| this.statement(body))?;
            this.line(format!("{label}:; {}", around[1]));
            Ok(())
        })
    }
}
