//! Merging in a group's shared memory, where each thread makes a few neighbouring *slots*.

use crate::hardware::GROUP;
use nx_array_core::{Dtype, Result};
use nx_array_kernel::body::{
    Body, add, both, cast, choose, either, le, lt, max, min, mul, number, position, shr, sub,
};
use nx_array_kernel::ir::{Expr, I32, Position, Type};
use nx_array_kernel::traced::{Symbolic, Traced, trace};
use nx_array_ops::order::Order;

fn rank_dtype(order: Order) -> Dtype {
    if order.dtype.bits() == 64 { Dtype::Int64 } else { Dtype::Int32 }
}

/// The most slots that a thread has. An odd number spreads them over the banks of shared memory.
pub(super) fn most_slots(order: Order) -> i64 {
    if order.dtype.bits() == 64 { 11 } else { 15 }
}

/// What the code depends on, of an order.
pub(super) fn key(order: Order) -> i64 {
    2 * order.dtype as i64 + i64::from(order.is_descending)
}

pub(super) fn rank(body: &mut Body, order: Order, code: &Expr) -> Expr {
    let code = body.bind("code", cast(code, rank_dtype(order)));
    let rank = trace(body, || match rank_dtype(order) {
        Dtype::Int64 => order.rank(Traced::<i64>::of_expr(&code)).to_expr(),
        _ => order.rank(Traced::<i32>::of_expr(&code)).to_expr(),
    });
    body.bind("rank", rank)
}

/// How many of the first `done` of a merge come from the earlier run. `at` gives the ranks of that
/// run and of the later one. Whatever they hold, the result leaves both inside their lengths.
pub(super) fn split(
    body: &mut Body,
    done: &Expr,
    [early_len, late_len]: [&Expr; 2],
    at: impl Fn(&mut Body, usize, &Expr) -> Result<Expr>,
) -> Result<Expr> {
    let (zero, one) = (number(done, 0), number(done, 1));
    let low = body.mutable("low", max(&zero, &sub(done, late_len)));
    let high = body.mutable("high", min(done, early_len));
    body.repeat_while(&lt(&low, &high), |body| {
        let middle = body.bind("middle", shr(&add(&low, &high), &one));
        let (early, late) = (at(body, 0, &middle)?, at(body, 1, &sub(&sub(done, &one), &middle))?);
        let is_taken = body.bind("is_taken", le(&early, &late));
        body.set(&low, &choose(&is_taken, &add(&middle, &one), &low));
        body.set(&high, &choose(&is_taken, &high, &middle));
        Ok(())
    })?;
    Ok(low)
}

/// An element, and the slot that it was loaded into.
#[derive(Clone)]
pub(super) struct Item {
    pub rank: Expr,
    pub origin: Expr,
}

pub(super) struct Tile {
    /// For each thread.
    pub slots: i64,
    pub local: Expr,
    pub ranks: Expr,
    pub origins: Expr,
}

impl Tile {
    pub(super) fn new(body: &mut Body, order: Order, slots: i64) -> Tile {
        // A merge that has run out goes on reading, so there is room past the end.
        let len = (GROUP + 1) * slots + 1;
        Tile {
            slots,
            local: position(Position::Local, &I32),
            ranks: body.shared("ranks", Type::Scalar(rank_dtype(order)), len),
            origins: body.shared("origins", Type::Scalar(Dtype::Uint16), len),
        }
    }

    /// The thread's own slots.
    pub(super) fn own(&self) -> impl Iterator<Item = Expr> {
        let first = mul(&self.local, &Expr::i32(self.slots as i32));
        (0..self.slots as i32).map(move |k| add(&first, &Expr::i32(k)))
    }

    /// The slots that the thread loads and stores, which are beside its neighbours'.
    pub(super) fn striped(&self) -> impl Iterator<Item = Expr> {
        (0..self.slots).map(|k| add(&self.local, &Expr::i32((k * GROUP) as i32)))
    }

    /// The thread's part of the merge of two runs that lie end to end from `start`, after the first
    /// `done`. Each origin is the slot that the item is in now.
    pub(super) fn merge(
        &self,
        body: &mut Body,
        start: &Expr,
        lens: [&Expr; 2],
        done: &Expr,
    ) -> Result<Vec<Item>> {
        let middle = body.bind("middle", add(start, lens[0]));
        let end = body.bind("end", add(&middle, lens[1]));
        let taken =
            split(body, done, lens, |_, run, k| self.ranks.at(&add([start, &middle][run], k)))?;
        let mut early = body.bind("early", add(start, &taken));
        let mut late = body.bind("late", add(&middle, &sub(done, &taken)));
        let mut heads =
            [body.bind("head", self.ranks.at(&early)?), body.bind("head", self.ranks.at(&late)?)];
        let mut next = |_| {
            let is_less = either(&le(&middle, &early), &lt(&heads[1], &heads[0]));
            let is_late = body.bind("is_late", both(&lt(&late, &end), &is_less));
            let mut pick =
                |late: &Expr, early: &Expr| body.bind("x", choose(&is_late, late, early));
            let item = Item { rank: pick(&heads[1], &heads[0]), origin: pick(&late, &early) };
            let moved = add(&item.origin, &Expr::i32(1));
            (early, late) = (pick(&early, &moved), pick(&moved, &late));
            let head = body.bind("head", self.ranks.at(&moved)?);
            let mut pick =
                |late: &Expr, early: &Expr| body.bind("head", choose(&is_late, late, early));
            heads = [pick(&heads[0], &head), pick(&head, &heads[1])];
            Ok(item)
        };
        (0..self.slots).map(&mut next).collect()
    }
}
