//! A loop that joins a light stage's terms as it computes them, in registers.
//!
//! Storing such terms and reading them again would take longer than computing them does. It leaves
//! a few partial totals for each row of the reduction, which the library's own loops then fold.

use nx_array_core::{Dtype, Result};
use nx_array_device::Map;
use nx_array_kernel::Program;
use nx_array_kernel::body::{Body, add, cast, min, mul, ne, number, position, sub};
use nx_array_kernel::ir::{Binary, Expr, I32, I64, Position, Space, Type, Var};
use nx_array_kernel::stages::Input;
use nx_array_loops::simd::CACHE_LINE;
use nx_array_ops::Reduction;

/// Neighbouring elements of a tile's row, each of which goes into a total of its own in a *round*.
pub(crate) const LANES: usize = 64;

/// Along rows, a set's lanes are joined down to so many before they are stored.
pub(crate) const STORED_LANES: usize = LANES / 4;

/// The most rounds that go into one set of totals. Rounding errors grow with it. Down columns each
/// is a stream from memory, and a processor follows only a few.
pub(crate) fn most_rounds(is_along: bool) -> usize {
    if is_along { 32 } else { 8 }
}

/// How a stage's terms are joined, if it is worth such a loop.
pub(crate) fn join_of(map: &Map, stage: usize) -> Option<Binary> {
    let is_used_again = map.stages.stages.iter().any(|it| it.inputs.contains(&Input::Term(stage)));
    (map.is_light[stage] && map.has_loop_for(stage) && !is_used_again).then_some(())?;
    match map.stages.reductions.get(stage)? {
        Reduction::sum | Reduction::mean => Some(Binary::Add),
        Reduction::prod => Some(Binary::Mul),
        Reduction::min => Some(Binary::Min),
        Reduction::max => Some(Binary::Max),
        _ => None,
    }
}

struct Operand {
    array: Expr,
    pitch: Expr,
    /// 1, or else 0 if each of its rows is `LANES` copies of one element.
    step: Expr,
    /// How many elements further on to prefetch, or 0 not to.
    ahead: Expr,
}

/// Its parameters are an [`Operand`] for each input and for the totals; the tile's count of rows
/// and their length; and the scalars.
///
/// Along rows, thread (x, y) makes set x of totals for row y, from whole rounds. Down columns, each
/// row is a round, and it makes set y for columns from `LANES` x on.
pub(crate) fn program(map: &Map, stage: usize, is_along: bool) -> Result<Program> {
    let (own, join) = (&map.stages.stages[stage], join_of(map, stage).expect("a partial loop"));
    let (mut parameters, mut body, dtype) = (Vec::new(), Body::default(), own.results()[0]);
    let mut declare = |name: &str, ty: Type| {
        parameters.push(Var::named(name, ty));
        Expr::from(&parameters[parameters.len() - 1])
    };
    let mut operand = |dtype, is_written| -> Result<Operand> {
        let array =
            declare("rows", Type::array(Type::Scalar(dtype), Space::Device { is_written })?);
        let [pitch, step, ahead] = ["pitch", "step", "ahead"].map(|name| declare(name, I64));
        Ok(Operand { array, pitch, step, ahead })
    };
    let inputs = own.dtypes().map(|dtype| operand(dtype, false)).collect::<Result<Vec<_>>>()?;
    let totals = operand(dtype, true)?;
    let (count, len) = (declare("count", I64), declare("len", I64));
    parameters.extend(map.scalars.iter().cloned());

    let n = |value: usize| number(&len, value as i64);
    let (x, y) = (
        position(Position::Global, &I64),
        cast(&Expr::position(Position::Global, 1), Dtype::Int64),
    );
    let (set, rounds) =
        if is_along { (&x, len.binary(Binary::Div, &n(LANES))?) } else { (&y, count) };
    let first = body.bind("first", mul(set, &n(most_rounds(is_along))));
    let end = body.bind("end", min(&add(&first, &n(most_rounds(is_along))), &rounds));
    let stored = if is_along { STORED_LANES } else { LANES };
    let column = mul(&x, &n(stored));
    // The last columns step back to stay inside the row, and so are done twice.
    let column =
        body.bind("column", if is_along { column } else { min(&column, &sub(&len, &n(LANES))) });
    let lanes = body.private("lanes", Type::Scalar(dtype), LANES);
    let each_lane = |body: &mut Body, count, work: &dyn Fn(&mut Body, &Expr) -> Result<()>| {
        let bounds = [0, count as i64].map(|bound| Expr::integer(&I32, bound).expect("small"));
        body.each(&bounds[0], &bounds[1], |body, lane| work(body, &cast(lane, Dtype::Int64)))
    };
    let round = |body: &mut Body, k: &Expr, is_first: bool| {
        let (row, from) = if is_along { (&y, mul(k, &n(LANES))) } else { (k, column.clone()) };
        let mut starts = Vec::new();
        for ((input, it), dtype) in own.inputs.iter().zip(&inputs).zip(own.dtypes()) {
            if let Input::Total(_) = input {
                starts.push((!is_along).then(|| column.clone()));
                continue;
            }
            let start = body.bind("start", add(&mul(row, &it.pitch), &mul(&from, &it.step)));
            body.when(&ne(&it.ahead, &n(0)), |body| {
                for line in (0..LANES).step_by(CACHE_LINE / dtype.width()) {
                    body.run(it.array.prefetch(&add(&add(&start, &it.ahead), &n(line)))?);
                }
                Ok(())
            })?;
            starts.push(Some(start));
        }
        each_lane(body, LANES, &|body, lane| {
            let load = |(it, start): (&Operand, &Option<Expr>)| {
                it.array.at(&start.as_ref().map_or(y.clone(), |start| add(start, lane)))
            };
            let mut arguments = inputs.iter().zip(&starts).map(load).collect::<Result<Vec<_>>>()?;
            arguments.extend(map.scalars.iter().map(Expr::from));
            let (term, place) = (body.inline(&own.function, arguments), lanes.at(lane)?);
            body.set(&place, &if is_first { term } else { place.binary(join, &term)? });
            Ok(())
        })
    };
    round(&mut body, &first, true)?;
    body.each(&add(&first, &n(1)), &end, |body, k| round(body, k, false))?;
    each_lane(&mut body, stored, &|body, lane| {
        let index = add(&add(&mul(&y, &totals.pitch), &column), lane);
        let mut others = (stored..LANES).step_by(stored);
        let joined = |all: Expr, k| all.binary(join, &lanes.at(&add(lane, &n(k)))?);
        body.set(&totals.array.at(&index)?, &others.try_fold(lanes.at(lane)?, joined)?);
        Ok(())
    })?;
    Program::new(&map.name, &parameters, &body.giving(Expr::unit())?)
}
