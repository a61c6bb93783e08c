//! One pass of a reduction.
//!
//! A group's threads are `lanes` for each of several outputs. Each folds a few elements, and the
//! lanes are joined by a tree in shared memory. So a pass leaves one partial result for each
//! *chunk* of the reduced elements, in an order that timing cannot change.

use super::operations::{apply, nothing};
use super::{
    Body, GROUP, Parameters, add, both, cast, choose, div, eq, lt, min, mul, number, position, rem,
    sub,
};
use nx_array_core::{Dtype, Result};
use nx_array_cpu::elementwise::Op;
use nx_array_kernel::ir::{BOOL, Expr, I32, I64, Position, Type};
use nx_array_kernel::program::Program;

/// Elements that one thread folds in sequence.
pub(crate) const FOLDED: i64 = 32;

#[derive(Clone, Copy)]
pub(crate) struct Pass {
    pub join: Op,
    /// An element is cast along these three: as stored, on the way, and as accumulated.
    pub path: [Dtype; 3],
    pub output: Dtype,
    pub kept_rank: usize,
    pub reduced_rank: usize,
}

/// The words: the input and the output; their first positions; the kept axes, with both steps; the
/// reduced axes, with the input's; the counts of outputs, of reduced elements and of lanes; the
/// output's step between chunks; and whether neighbouring threads are lanes of one output.
pub(crate) fn program(pass: Pass) -> Result<Program> {
    let mut parameters = Parameters::default();
    let input = parameters.array(Type::Scalar(pass.path[0]), false);
    let output = parameters.array(Type::Scalar(pass.output), true);
    let firsts = parameters.values("first", &I64, 2);
    let (kept, reduced) =
        (parameters.axes(&I64, pass.kept_rank, 2), parameters.axes(&I64, pass.reduced_rank, 1));
    let (outputs, elements) =
        (parameters.value("outputs", &I64), parameters.value("elements", &I64));
    let (lanes, chunk_step) =
        (parameters.value("lanes", &I32), parameters.value("chunk_step", &I64));
    let is_along = parameters.value("is_along", &BOOL);

    let (mut body, wide, one) =
        (Body::default(), |x: &Expr| cast(x, Dtype::Int64), number(&outputs, 1));
    let (local, per_group) = (
        position(Position::Local, &I32),
        body.bind("per_group", div(&Expr::i32(GROUP as i32), &lanes)),
    );
    let lane = body.bind("lane", choose(&is_along, &rem(&local, &lanes), &div(&local, &per_group)));
    let own = body.bind("own", choose(&is_along, &div(&local, &lanes), &rem(&local, &per_group)));
    let strips = body.bind(
        "strips",
        cast(&add(&div(&sub(&outputs, &one), &wide(&per_group)), &one), Dtype::Int32),
    );
    let (group, chunk_len) =
        (position(Position::Group, &I32), mul(&wide(&lanes), &number(&one, FOLDED)));
    let chunk = body.bind("chunk", wide(&div(&group, &strips)));
    let index = body
        .bind("output", add(&mul(&wide(&rem(&group, &strips)), &wide(&per_group)), &wide(&own)));
    let inside = body.bind("inside", min(&index, &sub(&outputs, &one)));
    let positions = body.walk(&inside, &kept, &firsts);

    let accumulator = Type::Scalar(pass.path[2]);
    let element = |body: &mut Body, r: &Expr| {
        let stored = input.at(&body.walk(r, &reduced, &positions[..1])[0])?;
        Ok(body.bind("x", cast(&cast(&stored, pass.path[1]), pass.path[2])))
    };
    // Meeting the first element twice changes no minimum or maximum.
    let start: Result<Expr> = if pass.join == Op::Add {
        nothing(&accumulator)
    } else {
        element(&mut body, &number(&one, 0))
    };
    let total = body.mutable("total", start?);
    let first = body.bind("first", add(&mul(&chunk, &chunk_len), &wide(&lane)));
    let left = div(&add(&sub(&elements, &first), &sub(&wide(&lanes), &one)), &wide(&lanes));
    body.each(
        &Expr::i32(0),
        &cast(&min(&left, &number(&one, FOLDED)), Dtype::Int32),
        |body, turn| {
            let r = body.bind("r", add(&first, &wide(&mul(turn, &lanes))));
            let x = element(body, &r)?;
            body.set(&total, &apply(pass.join, &[total.clone(), x])?);
            Ok(())
        },
    )?;

    let totals = body.shared("totals", accumulator, GROUP);
    let (mine, gap) = (totals.at(&local)?, choose(&is_along, &Expr::i32(1), &per_group));
    body.set(&mine, &total);
    let half = body.mutable("half", div(&lanes, &Expr::i32(2)));
    let round = Body::nested(|body| {
        body.run(Expr::barrier());
        body.when(&lt(&lane, &half), |body| {
            let pair = [
                body.bind("a", mine.clone()),
                body.bind("b", totals.at(&add(&local, &mul(&half, &gap)))?),
            ];
            body.set(&mine, &apply(pass.join, &pair)?);
            Ok(())
        })?;
        body.set(&half, &div(&half, &Expr::i32(2)));
        Ok(())
    })?;
    body.run(lt(&Expr::i32(0), &half).repeat_while(&round)?);
    body.when(&both(&eq(&lane, &Expr::i32(0)), &lt(&index, &outputs)), |body| {
        body.set(&output.at(&add(&positions[1], &mul(&chunk, &chunk_step)))?, &mine);
        Ok(())
    })?;
    parameters.program("reduce", body)
}
