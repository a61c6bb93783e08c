//! A user's map: an expression of elements, applied over arrays of any layouts and dtypes.

use crate::kernel::{Kernel, MAX_PARAMETERS};
use crate::variants::Variants;
use nx_array_core::{Dtype, MAX_OPERANDS, Result, require};
use nx_array_kernel::body::only_when;
use nx_array_kernel::ir::{Binary, Expr, I32, Op, Position, Space, Type, Var};
use nx_array_kernel::stages::{Stage, Stages};
use nx_array_kernel::{Argument, Program};
use nx_array_ops::reduced_axes::OPERANDS;

/// What a parameter of a map is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Scalar,
    Element,
    /// The coordinate along this axis. It takes no argument.
    Index(i64),
}

pub struct Map {
    pub name: String,
    declared: Vec<(Var, Role)>,
    /// The parameters that are not scalars.
    pub operands: Vec<(Var, Role)>,
    pub scalars: Vec<Var>,
    pub results: Vec<Dtype>,
    pub stages: Stages,
    /// Whether it has a private array, whose accesses are checked.
    pub may_fault: bool,
    /// For each stage, whether it is a few instructions, with no maths, loop or private array.
    pub is_light: Vec<bool>,
    /// Its compiled code. Each key starts with the device.
    pub variants: Variants<Vec<i64>>,
}

fn is_light(program: &Program) -> bool {
    const MOST_NODES: usize = 32;
    let features = &program.features;
    program.nodes_run() <= MOST_NODES && !(features.has_loop || features.has_private_array)
}

fn result_count(name: &str, ty: &Type) -> Result<usize> {
    let members = match ty {
        Type::Composite(record) if !record.is_variant => ty.members(0).expect("a record"),
        _ => vec![ty.clone()],
    };
    require!(
        members.iter().all(|it| it.dtype().is_some()),
        "map {name:?} gives {ty}, which no array holds"
    );
    Ok(members.len())
}

fn checked_program(name: &str, stage: &Stage) -> Result<Program> {
    let program = Program::new(name, &stage.function.parameters, &stage.function.body)?;
    program.require_limits()?;
    let bodies = program.helpers.iter().map(|helper| &helper.function.body);
    let has_position = bodies
        .chain([&program.body])
        .any(|body| body.find(|part| matches!(part.op, Op::Position(..))).is_some());
    require!(
        !has_position && !program.is_cooperative(),
        "map {name:?} has no grid, so no position, barrier or threadgroup array"
    );
    Ok(program)
}

impl Map {
    pub fn new(name: &str, declared: Vec<(Var, Role)>, body: &Expr) -> Result<Map> {
        require!(
            declared.len() < MAX_PARAMETERS,
            "map {name:?} has {MAX_PARAMETERS} parameters or more"
        );
        for (var, role) in &declared {
            let fits = !var.is_mutable
                && var.ty.dtype().is_some()
                && (var.ty == I32 || !matches!(role, Role::Index(_)));
            require!(fits, "parameter {:?} is {}, not a number or a bool", var.name, var.ty);
        }
        let (scalars, operands): (Vec<_>, Vec<_>) =
            declared.iter().cloned().partition(|(_, role)| *role == Role::Scalar);
        let [scalars, varying]: [Vec<Var>; 2] =
            [&scalars, &operands].map(|all| all.iter().map(|(var, _)| var.clone()).collect());
        let stages = Stages::new(name, [&varying, &scalars], body, result_count(name, &body.ty)?)?;
        let programs = stages.stages.iter().map(|stage| checked_program(name, stage));
        let programs = programs.collect::<Result<Vec<_>>>()?;
        let results = stages.stages[stages.reductions.len()].results();
        let is_packed = |dtype: Dtype| dtype.is_packed();
        require!(
            !varying.iter().filter_map(|var| var.ty.dtype()).chain(results.clone()).any(is_packed),
            "map {name:?} computes in a type narrower than a byte"
        );
        let map = Map {
            name: name.into(),
            declared,
            operands,
            scalars,
            results,
            stages,
            may_fault: programs.iter().any(|it| it.features.has_private_array),
            is_light: programs.iter().map(is_light).collect(),
            variants: Variants::default(),
        };
        let inputs = map.operands.len();
        let limit = (MAX_OPERANDS - if map.is_plain() { 0 } else { OPERANDS })
            .saturating_sub(map.results.len());
        require!(
            inputs <= limit && limit > 0,
            "map {name:?} has {inputs} inputs, above the limit of {limit}"
        );
        Ok(map)
    }

    /// Whether it has one result, no index and no reduction.
    pub fn is_plain(&self) -> bool {
        self.stages.reductions.is_empty()
            && self.last().function.body.ty.dtype().is_some()
            && self.operands.iter().all(|(_, role)| *role == Role::Element)
    }

    /// The stage that gives the results. In a plain map, its inputs are all the operands.
    pub fn last(&self) -> &Stage {
        &self.stages.stages[self.stages.reductions.len()]
    }

    /// Whether a stage computes anything. A term may be just an input.
    pub fn has_loop_for(&self, stage: usize) -> bool {
        stage == self.stages.reductions.len() || self.stages.stages[stage].as_input().is_none()
    }

    /// The scalars' words, if the arguments fit the parameters.
    pub fn words(&self, outputs: usize, arguments: &[Argument]) -> Result<Vec<u64>> {
        let given = self.declared.iter().filter(|(_, role)| !matches!(role, Role::Index(_)));
        let (name, count, results) = (&self.name, given.clone().count(), self.results.len());
        require!(outputs == results, "~out has {outputs} arrays, but map {name:?} gives {results}");
        require!(
            arguments.len() == count,
            "map {name:?} takes {count} arguments, not {}",
            arguments.len()
        );
        let mut words = Vec::new();
        for (argument, (parameter, role)) in arguments.iter().zip(given) {
            if *role == Role::Scalar {
                words.push(argument.word(parameter)?);
            } else {
                require!(
                    matches!(argument, Argument::Array),
                    "parameter {:?} of map {name:?} needs an Array",
                    parameter.name
                );
            }
        }
        Ok(words)
    }

    /// The same as a general kernel over contiguous arrays of its own types, the output first.
    pub fn to_kernel(&self) -> Result<Kernel> {
        let (name, function) = (&self.name, &self.last().function);
        require!(self.is_plain(), "map {name:?} has a reduction, an index or several outputs");
        let array = |name: &str, ty: &Type, is_written| {
            Type::array(ty.clone(), Space::Device { is_written }).map(|ty| Var::named(name, ty))
        };
        let (out, i) =
            (array("out", &function.body.ty, true)?, Expr::position(Position::Global, 0));
        let (mut parameters, mut elements) = (vec![out.clone()], Vec::new());
        for (var, role) in &self.declared {
            if *role == Role::Scalar {
                parameters.push(var.clone());
            } else {
                parameters.push(array(&var.name, &var.ty, false)?);
                elements.push(Expr::from(&parameters[parameters.len() - 1]).at(&i)?);
            }
        }
        elements.extend(self.scalars.iter().map(Expr::from));
        let store = Expr::from(&out).at(&i)?.assign(&Expr::call(function, elements)?)?;
        let body = only_when(&i.binary(Binary::Lt, &Expr::from(&out).length(&I32)?)?, &store)?;
        Kernel::new(name, &parameters, Vec::new(), &body)
    }
}
