//! A user's map: an expression of elements, applied over arrays of any layouts and dtypes.

use crate::kernel::{Kernel, MAX_PARAMETERS};
use crate::variants::Variants;
use nx_array_core::{MAX_OPERANDS, Result, require};
use nx_array_kernel::access::Analysis;
use nx_array_kernel::ir::{Binary, Expr, Function, I32, Op, Position, Space, Type, Unique, Var};
use nx_array_kernel::{Argument, Program};

pub struct Map {
    /// Its parameters are the elements, and then the scalars.
    pub function: Unique<Function>,
    pub inputs: usize,
    /// For each parameter as it was declared, whether it is an element.
    is_element: Vec<bool>,
    pub program: Program,
    pub analysis: Analysis,
    /// Its compiled code. A GPU's key says the device, the walk and the dtypes; the host's is
    /// empty.
    pub variants: Variants<Vec<i64>>,
}

impl Map {
    /// Each parameter says whether it is an element of an array, or a scalar.
    pub fn new(name: &str, declared: &[(Var, bool)], body: &Expr) -> Result<Map> {
        let of_kind = |wanted: bool| {
            declared.iter().filter(move |(_, is)| *is == wanted).map(|(var, _)| var.clone())
        };
        let (inputs, parameters): (usize, Vec<Var>) =
            (of_kind(true).count(), of_kind(true).chain(of_kind(false)).collect());
        require!(
            inputs < MAX_OPERANDS,
            "map {name:?} has {inputs} inputs, above the limit of {}",
            MAX_OPERANDS - 1
        );
        require!(
            declared.len() < MAX_PARAMETERS,
            "map {name:?} has {MAX_PARAMETERS} parameters or more"
        );
        require!(body.ty.dtype().is_some(), "map {name:?} gives {}, which no array holds", body.ty);
        let program = Program::new(name, &parameters, body)?;
        let bodies = program.helpers.iter().map(|helper| &helper.function.body);
        let has_position = bodies
            .chain([&program.body])
            .any(|body| body.find(|part| matches!(part.op, Op::Position(..))).is_some());
        require!(
            !has_position && !program.is_cooperative(),
            "map {name:?} has no grid, so no position, barrier or threadgroup array"
        );
        Ok(Map {
            function: Unique::new(Function { name: name.into(), parameters, body: body.clone() }),
            inputs,
            is_element: declared.iter().map(|(_, is)| *is).collect(),
            analysis: Analysis::of(&program),
            program,
            variants: Variants::default(),
        })
    }

    pub fn scalars(&self) -> &[Var] {
        &self.function.parameters[self.inputs..]
    }

    /// The scalars' words, if the arguments fit the parameters.
    pub fn words(&self, arguments: &[Argument]) -> Result<Vec<u64>> {
        let (name, count) = (&self.function.name, self.is_element.len());
        require!(
            arguments.len() == count,
            "map {name:?} takes {count} arguments, not {}",
            arguments.len()
        );
        let (mut elements, mut scalars, mut words) =
            (self.function.parameters.iter(), self.scalars().iter(), Vec::new());
        for (argument, &is_element) in arguments.iter().zip(&self.is_element) {
            if is_element {
                let parameter = &elements.next().expect("counted").name;
                require!(
                    matches!(argument, Argument::Array),
                    "parameter {parameter:?} of map {name:?} needs an Array"
                );
            } else {
                words.push(argument.word(scalars.next().expect("counted"))?);
            }
        }
        Ok(words)
    }

    /// The same as a general kernel over contiguous arrays of its own types, the output first.
    pub fn to_kernel(&self) -> Result<Kernel> {
        let array = |name: &str, ty: &Type, is_written| {
            Ok(Var::named(name, Type::array(ty.clone(), Space::Device { is_written })?))
        };
        let (out, i) =
            (array("out", &self.function.body.ty, true)?, Expr::position(Position::Global, 0));
        let inputs: Vec<Var> = self.function.parameters[..self.inputs]
            .iter()
            .map(|var| array(&var.name, &var.ty, false))
            .collect::<Result<_>>()?;
        let values = inputs
            .iter()
            .map(|input| Expr::from(input).at(&i))
            .chain(self.scalars().iter().map(|var| Ok(var.into())));
        let store = Expr::from(&out)
            .at(&i)?
            .assign(&Expr::call(&self.function, values.collect::<Result<_>>()?)?)?;
        let body =
            i.binary(Binary::Lt, &Expr::from(&out).length(&I32)?)?.select(&store, &Expr::unit())?;
        let (mut arrays, mut scalars) = (inputs.iter(), self.scalars().iter());
        let declared = self
            .is_element
            .iter()
            .filter_map(|&is| if is { arrays.next() } else { scalars.next() });
        Kernel::new(
            &self.function.name,
            &[&out].into_iter().chain(declared).cloned().collect::<Vec<_>>(),
            &body,
        )
    }
}
