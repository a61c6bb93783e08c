//! Cutting a large kernel into small C functions.
//!
//! A C compiler's time grows with the square of a function's size, or worse. So in a large kernel,
//! each few statements become a *piece*: a function that is never inlined.

use super::c_loops::MOST_COPIED_NODES;
use super::dialect::Dialect;
use super::emitter::Emitter;
use super::functions::declarations;
use super::source::Checks;
use crate::ir::{Expr, Op, Type, Var};
use nx_array_core::Result;
use std::collections::BTreeSet;

/// A piece has about so many nodes, or else is one statement.
const PIECE_NODES: usize = 256;

/// A statement of a chain, with the variable that it is bound to.
pub(super) type Link<'e> = (Option<&'e Var>, &'e Expr);

pub(super) fn may_move((var, first): &Link) -> bool {
    first.size <= MOST_COPIED_NODES
        && var.is_none_or(|var| var.ty.is_storable())
        && first.find(|part| part.op == Op::Return).is_none()
}

/// The links in runs, each with whether it is a piece.
fn runs<'l, 'e>(mut links: &'l [Link<'e>]) -> Vec<(&'l [Link<'e>], bool)> {
    let mut all = Vec::new();
    while !links.is_empty() {
        let mut nodes = 0;
        let fits = |link: &&Link| {
            let is_first = nodes == 0;
            nodes += link.1.size;
            (is_first || nodes <= PIECE_NODES) && may_move(link)
        };
        let len = links.iter().take_while(fits).count();
        all.push((links.split_off(..len.max(1)).expect("so many"), len > 0));
    }
    all
}

impl Emitter<'_> {
    pub(super) fn is_cut(&self, chain: &Expr) -> bool {
        self.dialect == Dialect::C
            && self.program.features.nodes > MOST_COPIED_NODES
            && chain.size > PIECE_NODES
            && !(self.is_in_piece || self.has_frames())
    }

    /// The variables that its text names. That of a proved index comes from its form.
    fn named_in(&self, statement: &Expr) -> BTreeSet<Var> {
        let (mut named, mut counters) = (statement.free_variables(), Vec::new());
        statement.find(|part| {
            match (&part.op, self.checks) {
                (Op::For(var), _) => counters.push(var.clone()),
                (Op::Element(k), Checks::Unproved(_, analysis)) if self.helper.is_none() => {
                    let access = Some(&analysis.accesses[*k]).filter(|it| it.has_forms());
                    let coordinates = access.iter().flat_map(|it| &it.coordinates);
                    coordinates.for_each(|it| named.append(&mut it.index.free_variables()));
                }
                _ => {}
            }
            false
        });
        counters.iter().for_each(|var| _ = named.remove(var));
        named.into_iter().filter(|var| var.ty != Type::Unit).collect()
    }

    /// Emits the links, of which `rest` may use the variables.
    pub(super) fn in_pieces(&mut self, links: &[Link], rest: &Expr) -> Result<()> {
        let (mut later, mut planned) = (self.named_in(rest), Vec::new());
        for (run, is_piece) in runs(links).into_iter().rev() {
            let bound: BTreeSet<Var> = run.iter().filter_map(|link| link.0.cloned()).collect();
            let given: BTreeSet<Var> = run.iter().flat_map(|link| self.named_in(link.1)).collect();
            let (given, kept) = (&given - &bound, &bound & &later);
            later.extend(given.iter().cloned());
            planned.push((run, is_piece.then_some((given, kept))));
        }
        planned.into_iter().rev().try_for_each(|(run, variables)| match variables {
            Some((given, kept)) => self.piece(run, &given, &kept),
            None => self.link(run[0]),
        })
    }

    /// It works on copies of the mutable variables, and stores those and the `kept` ones at its
    /// end.
    fn piece(&mut self, links: &[Link], given: &BTreeSet<Var>, kept: &BTreeSet<Var>) -> Result<()> {
        let (changed, fixed): (Vec<&Var>, Vec<&Var>) =
            given.iter().partition(|var| var.is_mutable && var.ty.is_storable());
        let mut parameters =
            [vec![("nx_thread *".into(), "nx".into())], self.all_parameters(fixed)?].concat();
        let mut arguments: Vec<String> = parameters.iter().map(|(_, name)| name.clone()).collect();
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for var in changed.into_iter().chain(kept) {
            let (ty, name) = (self.type_name(&var.ty, &var.name)?, self.name(var));
            match kept.contains(var) {
                true => self.line(format!("{ty} {name};")),
                false => loads.push(format!("{ty} {name} = *at_{name};")),
            }
            stores.push(format!("*at_{name} = {name};"));
            parameters.push((format!("{ty} *"), format!("at_{name}")));
            arguments.push(format!("&{name}"));
        }
        let name = self.fresh("piece");
        let head = format!(
            "static __attribute__((noinline)) void {name}({})",
            declarations(&parameters).join(", ")
        );
        self.is_in_piece = true;
        let (definition, ()) = self.apart(|this| {
            this.block(&head, |this| {
                this.lines.append(&mut loads);
                links.iter().try_for_each(|&link| this.link(link))?;
                this.lines.append(&mut stores);
                Ok(())
            })
        })?;
        self.is_in_piece = false;
        self.pieces.extend(definition);
        self.line(format!("{name}({});", arguments.join(", ")));
        Ok(())
    }

    /// Runs `define`, and puts the pieces of that function before it.
    pub(super) fn after_its_pieces<T>(
        &mut self,
        define: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (definition, result) = self.apart(define)?;
        self.lines.extend(self.pieces.drain(..).chain(definition));
        Ok(result)
    }
}
