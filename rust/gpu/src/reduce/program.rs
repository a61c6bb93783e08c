//! The kernel of one pass.

use crate::definitions::Steps;
use crate::parameters::{GROUP, Parameters, walk};
use nx_array_core::{Dtype, Result};
use nx_array_kernel::Program;
use nx_array_kernel::body::{
    Body, Sure, add, both, cast, choose, div, eq, lt, min, mul, number, position, rem, sub,
};
use nx_array_kernel::ir::{BOOL, Expr, I32, I64, Position, Type};

/// Elements that one thread folds in sequence.
pub(super) const FOLDED: i64 = 32;

pub(super) struct Pass<'a> {
    pub steps: &'a Steps,
    /// The dtypes that an element is converted along, from its own on. `None` to read the states
    /// that the pass before left.
    pub input: Option<&'a [Dtype]>,
    /// The result's dtype, or `None` to leave states for the next pass.
    pub output: Option<Dtype>,
    pub kept_rank: usize,
    pub reduced_rank: usize,
}

/// Stores each value in its place. The values are variables, so no store changes a later one.
fn set_all(body: &mut Body, places: &[Expr], values: &[Expr]) {
    places.iter().zip(values).for_each(|(place, value)| body.set(place, value));
}

fn at_all(arrays: &[Expr], index: &Expr) -> Vec<Expr> {
    arrays.iter().map(|array| array.at(index).sure()).collect()
}

/// The words are:
/// - the inputs, then the outputs, with an array for each field where they are states;
/// - the first positions in the input and in the output, and the first index;
/// - the kept axes, with the input's and the output's steps;
/// - the reduced axes, with the input's and the index's steps;
/// - the counts of outputs, of reduced elements and of a squad's members;
/// - whether neighbouring threads are members of one squad.
pub(super) fn program(pass: Pass) -> Result<Program> {
    let (steps, mut parameters) = (pass.steps, Parameters::default());
    let mut arrays = |dtype: Option<Dtype>, is_written| -> Vec<Expr> {
        let dtypes = dtype.map_or(steps.fields.to_vec(), |dtype| vec![dtype]);
        dtypes.into_iter().map(|it| parameters.array(Type::Scalar(it), is_written)).collect()
    };
    let (sources, targets) =
        (arrays(pass.input.map(|path| path[0]), false), arrays(pass.output, true));
    let firsts = parameters.values("first", &I64, 3);
    let kept = parameters.axes(&I64, pass.kept_rank, 2);
    let reduced = parameters.axes(&I64, pass.reduced_rank, 2);
    let (outputs, elements) =
        (parameters.value("outputs", &I64), parameters.value("elements", &I64));
    let (squad, is_along) = (parameters.value("squad", &I32), parameters.value("is_along", &BOOL));

    // Which member of which squad this thread is, and so which output and segment it works on.
    let (mut body, one) = (Body::default(), number(&outputs, 1));
    let (wide, narrow) = (|x: &Expr| cast(x, Dtype::Int64), |x: &Expr| cast(x, Dtype::Int32));
    let (local, group) = (position(Position::Local, &I32), position(Position::Group, &I32));
    let squads = body.bind("squads", div(&Expr::i32(GROUP as i32), &squad));
    let member =
        body.bind("member", choose(&is_along, &rem(&local, &squad), &div(&local, &squads)));
    let own = body.bind("own", choose(&is_along, &div(&local, &squad), &rem(&local, &squads)));
    let strips =
        body.bind("strips", narrow(&add(&div(&sub(&outputs, &one), &wide(&squads)), &one)));
    let segment = body.bind("segment", wide(&div(&group, &strips)));
    let output = add(&mul(&wide(&rem(&group, &strips)), &wide(&squads)), &wide(&own));
    let output = body.bind("output", output);
    // A thread past the last output repeats it, so that every thread reaches the barriers.
    let inside = body.bind("inside", min(&output, &sub(&outputs, &one)));
    let positions = walk(&mut body, &inside, &kept, &firsts[..2]);

    let identity = (steps.identity)(&mut body);
    let total: Vec<Expr> = identity.into_iter().map(|x| body.mutable("total", x)).collect();
    let segment_len = mul(&wide(&squad), &number(&one, FOLDED));
    let first = body.bind("first", add(&mul(&segment, &segment_len), &wide(&member)));
    let left = div(&add(&sub(&elements, &first), &sub(&wide(&squad), &one)), &wide(&squad));
    body.each(&Expr::i32(0), &narrow(&min(&left, &number(&one, FOLDED))), |body, turn| {
        let r = body.bind("r", add(&first, &wide(&mul(turn, &squad))));
        let place = walk(body, &r, &reduced, &[positions[0].clone(), firsts[2].clone()]);
        let mut state = at_all(&sources, &place[0]);
        if let Some(path) = pass.input {
            let element = path.iter().fold(state.remove(0), |x, &dtype| cast(&x, dtype));
            state = (steps.lift)(body, &element, &place[1]);
        }
        let joined = (steps.join)(body, &total, &state);
        set_all(body, &total, &joined);
        Ok(())
    })?;

    let shared: Vec<Expr> =
        steps.fields.iter().map(|&it| body.shared("totals", Type::Scalar(it), GROUP)).collect();
    let (mine, gap) = (at_all(&shared, &local), choose(&is_along, &Expr::i32(1), &squads));
    set_all(&mut body, &mine, &total);
    let half = body.mutable("half", div(&squad, &Expr::i32(2)));
    let round = Body::nested(|body| {
        body.run(Expr::barrier());
        body.when(&lt(&member, &half), |body| {
            let theirs = at_all(&shared, &add(&local, &mul(&half, &gap)));
            let joined = (steps.join)(body, &mine, &theirs);
            set_all(body, &mine, &joined);
            Ok(())
        })?;
        body.set(&half, &div(&half, &Expr::i32(2)));
        Ok(())
    })?;
    body.run(lt(&Expr::i32(0), &half).repeat_while(&round)?);

    body.when(&both(&eq(&member, &Expr::i32(0)), &lt(&output, &outputs)), |body| {
        let places = at_all(&targets, &add(&positions[1], &mul(&segment, &outputs)));
        let values = if pass.output.is_some() { vec![(steps.finish)(body, &mine)] } else { mine };
        set_all(body, &places, &values);
        Ok(())
    })?;
    parameters.program("reduce", body)
}
