//! Finding an elementwise kernel's code, and launching it.
//!
//! Each method takes views that are on this GPU, and are as for the host's function of its name.

use super::plan::plan;
use super::program::{Compute, program};
use crate::definitions::Formula;
use crate::gpu::{Gpu, whole_run};
use crate::launch::{BuiltIn, in_groups};
use nx_array_core::moves::broadcasts_to;
use nx_array_core::{Dtype, Result, View};
use nx_array_device::{Command, Direction, Map, Queue, Variants, identity};
use nx_array_kernel::access::Analysis;
use nx_array_kernel::body::Body;
use nx_array_kernel::ir::{Expr, Type};
use nx_array_memory::ledger::Touch;
use nx_array_ops::elementwise::MAX_INPUTS;
use nx_array_ops::{Op, Typing};

/// What to compute, and how its code is found again.
struct Recipe<'a> {
    variants: &'a Variants<Vec<i64>>,
    /// The start of its key.
    id: [i64; 2],
    scalars: &'a [Type],
    words: &'a [u64],
    compute: &'a Compute<'a>,
    may_fault: bool,
}

fn as_bits(view: View) -> View {
    view.as_dtype(view.dtype().as_bits())
}

impl Gpu {
    fn each_element(&'static self, queue: Queue, recipe: Recipe, operands: &[View]) -> Result<()> {
        let fits = |operand: &View| broadcasts_to(operand.shape(), operands[0].shape());
        assert!(operands[0].is_writable() && operands.iter().all(fits));
        if operands[0].numel() == 0 {
            return Ok(());
        }
        let mut words = Vec::with_capacity(32);
        words.extend(recipe.words);
        let (walk, groups) = plan(operands, &mut words);
        let dtypes = || operands.iter().map(View::dtype);
        let key = recipe.id.into_iter().chain(walk.key()).chain(dtypes().map(|it| it as i64));
        let generate =
            || program(walk, &dtypes().collect::<Vec<_>>(), recipe.scalars, recipe.compute);
        let code = recipe.variants.get(key.collect(), || self.compile(&generate()?))?;
        let call = in_groups(&code, groups, &words);
        let touches: Vec<Touch> = operands.iter().map(Touch::of).collect();
        if !recipe.may_fault {
            // SAFETY: the plan's words walk only the views' elements.
            return unsafe { self.submit(queue, Command::Launch(call), &touches) };
        }
        // SAFETY: as above.
        let mut fault = unsafe { self.run_checked(call, &touches) }?;
        if !fault.has_happened() {
            return Ok(());
        }
        let program = generate()?;
        fault.report(&program, &Analysis::of(&program))
    }

    fn built_in<'a>(&'a self, kind: BuiltIn, member: i64, compute: &'a Compute) -> Recipe<'a> {
        let (variants, id) = (&self.built_ins, [kind as i64, member]);
        Recipe { variants, id, scalars: &[], words: &[], compute, may_fault: false }
    }

    fn assign(&'static self, queue: Queue, dst: View, src: View) -> Result<()> {
        let recipe = self.built_in(BuiltIn::Conversion, 0, &|x, _| Ok(x[0].clone()));
        self.each_element(queue, recipe, &[dst, src])
    }

    /// Copies by a kernel, in `queue`. Unless that is the main queue, the caller keeps the views
    /// valid until it has run.
    pub(crate) fn copy_by_kernel(&'static self, queue: Queue, dst: View, src: View) -> Result<()> {
        self.assign(queue, as_bits(dst), as_bits(src))
    }

    pub fn copy(&'static self, dst: View, src: View) -> Result<()> {
        let len = dst.dtype().bytes(dst.numel());
        match (whole_run(&dst), whole_run(&src)) {
            (Some(to), Some(from)) if to != from && len > 0 && src.shape() == dst.shape() => {
                assert!(dst.is_writable() && src.dtype() == dst.dtype());
                let copy = Command::Copy { direction: Direction::Within, to, from, len };
                // SAFETY: both views are those `len` bytes.
                unsafe { self.submit(Queue::MAIN, copy, &[&dst, &src].map(Touch::of)) }
            }
            _ => self.copy_by_kernel(Queue::MAIN, dst, src),
        }
    }

    pub fn cast(&'static self, dst: View, src: View) -> Result<()> {
        // A cast makes every true byte 1.
        match dst.dtype() == src.dtype() && dst.dtype() != Dtype::Bool {
            true => self.copy(dst, src),
            false => self.assign(Queue::MAIN, dst, src),
        }
    }

    pub fn fill(&'static self, dst: View, element: u128) -> Result<()> {
        let dst = as_bits(dst);
        let ty = Type::Scalar(dst.dtype());
        // A complex element is passed as its two parts.
        let scalars = &ty.members(0).unwrap_or(vec![Type::Scalar(Dtype::Uint64)]);
        let words = [element as u64, (element >> (dst.dtype().bits() / 2)) as u64];
        let compute = |_: &[Expr], parts: &[Expr]| match parts {
            [whole] => Ok(whole.clone()),
            _ => Expr::make(&ty, 0, parts.to_vec()),
        };
        let (words, plain) = (&words[..scalars.len()], self.built_in(BuiltIn::Fill, 0, &compute));
        self.each_element(Queue::MAIN, Recipe { scalars, words, ..plain }, &[dst])
    }

    pub fn elementwise(&'static self, op: Op, operands: &[View]) -> Result<()> {
        let dtype = operands[operands.len() - 1].dtype();
        let (Typing { stored, .. }, Formula(formula)) = op.at(dtype)?;
        assert!(op.takes(dtype, operands));
        let (signature, mut views) = (op.signature(), [operands[0]; 1 + MAX_INPUTS]);
        let roles = [&signature.result].into_iter().chain(signature.inputs);
        for ((view, operand), role) in views.iter_mut().zip(operands).zip(roles) {
            *view = operand.as_dtype(role.dtype(stored));
        }
        let compute = |inputs: &[Expr], _: &[Expr]| {
            let mut body = Body::default();
            let result = formula(&mut body, inputs);
            body.giving(result)
        };
        let recipe = self.built_in(BuiltIn::Operation, op as i64, &compute);
        self.each_element(Queue::MAIN, recipe, &views[..operands.len()])
    }

    pub fn map(&'static self, map: &Map, operands: &[View], words: &[u64]) -> Result<()> {
        assert!(operands.len() == 1 + map.inputs && words.len() == map.scalars().len());
        let compute = |inputs: &[Expr], scalars: &[Expr]| {
            let given = inputs.iter().chain(scalars).zip(&map.function.parameters);
            let arguments = given.map(|(value, parameter)| value.cast(&parameter.ty));
            Expr::call(&map.function, arguments.collect::<Result<_>>()?)
        };
        let scalars: Vec<Type> = map.scalars().iter().map(|scalar| scalar.ty.clone()).collect();
        let recipe = Recipe {
            variants: &map.variants,
            id: [identity(self.device), 0],
            scalars: &scalars,
            words,
            compute: &compute,
            may_fault: map.program.features.has_private_array,
        };
        self.each_element(Queue::MAIN, recipe, operands)
    }
}
