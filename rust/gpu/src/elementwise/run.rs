//! Finding an elementwise kernel's code, and launching it.
//!
//! Each method takes views that are on this GPU, or inputs of rank 0 on the host. The output comes
//! first, and the inputs broadcast to its shape.

use super::generator::Compute;
use super::plan::plan;
use super::program::program;
use crate::gpu::{Gpu, whole_run};
use crate::host_scalar;
use crate::launch::{BuiltIn, Generated, Submission};
use nx_array_core::moves::broadcasts_to;
use nx_array_core::{AnyElement, Dtype, Result, View};
use nx_array_device::{Command, Direction, Map, Queue, Variants, identity};
use nx_array_kernel::Program;
use nx_array_kernel::formula::Formula;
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
    /// As in a `Program`.
    keeps_nans: bool,
}

/// The values of the inputs: each was loaded, or else is made of the next of the parameters.
fn with_host_scalars(
    inputs: &[View],
    loaded: &[Expr],
    mut parameters: &[Expr],
) -> Result<Vec<Expr>> {
    let mut loaded = loaded.iter().cloned();
    let value = |input: &View| {
        if !input.is_on_host() {
            return Ok(loaded.next().expect("one for each array"));
        }
        let own = parameters.split_off(..host_scalar::types(input.dtype()).len());
        host_scalar::value(input.dtype(), own.expect("the scalar's words"))
    };
    inputs.iter().map(value).collect()
}

impl Gpu {
    fn each_element(&'static self, queue: Queue, recipe: Recipe, operands: &[View]) -> Result<()> {
        let fits = |operand: &View| broadcasts_to(operand.shape(), operands[0].shape());
        assert!(
            operands[0].is_writable() && !operands[0].is_on_host() && operands.iter().all(fits)
        );
        if operands[0].numel() == 0 {
            return Ok(());
        }
        let (mut words, all) = (Vec::with_capacity(32), operands);
        words.extend(recipe.words);
        let on_host = || all.iter().filter(|operand| operand.is_on_host());
        on_host().for_each(|scalar| host_scalar::push_words(scalar, &mut words));
        let operands = &all.iter().copied().filter(|it| !it.is_on_host()).collect::<Vec<_>>()[..];
        let (walk, groups) = plan(operands, &mut words);
        let kinds = all.iter().map(|it| 2 * it.dtype() as i64 + i64::from(it.is_on_host()));
        let key = recipe.id.into_iter().chain(walk.key()).chain(kinds).collect();
        let generate = || {
            let dtypes: Vec<Dtype> = operands.iter().map(View::dtype).collect();
            let extra = on_host().flat_map(|scalar| host_scalar::types(scalar.dtype()));
            let scalars: Vec<Type> = recipe.scalars.iter().cloned().chain(extra).collect();
            let program = program(walk, &dtypes, &scalars, &|loaded, scalars| {
                let (own, extra) = scalars.split_at(recipe.scalars.len());
                (recipe.compute)(&with_host_scalars(&all[1..], loaded, extra)?, own)
            });
            Ok(Program { keeps_nans: recipe.keeps_nans, ..program? })
        };
        let kernel = Generated { variants: recipe.variants, key, generate: &generate };
        let touches: Vec<Touch> = operands.iter().map(Touch::of).collect();
        let submission = if recipe.may_fault { Submission::Checked } else { Submission::In(queue) };
        // SAFETY: the plan's words walk only the views' elements.
        unsafe { self.launch_generated(kernel, groups, &words, &touches, submission) }
    }

    fn built_in<'a>(&'a self, kind: BuiltIn, member: i64, compute: &'a Compute) -> Recipe<'a> {
        let (variants, id) = (&self.built_ins, [kind as i64, member]);
        let keeps_nans = matches!(kind, BuiltIn::Conversion);
        Recipe { variants, id, scalars: &[], words: &[], compute, may_fault: false, keeps_nans }
    }

    fn assign(&'static self, queue: Queue, dst: View, src: View) -> Result<()> {
        let recipe = self.built_in(BuiltIn::Conversion, 0, &|x, _| Ok(x[0].clone()));
        self.each_element(queue, recipe, &[dst, src])
    }

    /// Copies by a kernel, in `queue`. Unless that is the main queue, the caller keeps the views
    /// valid until it has run.
    pub(crate) fn copy_by_kernel(&'static self, queue: Queue, dst: View, src: View) -> Result<()> {
        self.assign(queue, dst.as_bits(), src.as_bits())
    }

    pub fn copy(&'static self, dst: View, src: View) -> Result<()> {
        let len = dst.dtype().bytes(dst.numel());
        match (whole_run(&dst), whole_run(&src).filter(|_| !src.is_on_host())) {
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
        self.copy(dst, AnyElement { dtype: dst.dtype(), bits: element }.view())
    }

    pub fn elementwise(&'static self, op: Op, operands: &[View]) -> Result<()> {
        let dtype = operands[operands.len() - 1].dtype();
        let (Typing { stored, .. }, formula): (_, Formula) = op.at(dtype)?;
        assert!(op.takes(dtype, operands));
        let (signature, mut views) = (op.signature(), [operands[0]; 1 + MAX_INPUTS]);
        let roles = [&signature.result].into_iter().chain(signature.inputs);
        for ((view, operand), role) in views.iter_mut().zip(operands).zip(roles) {
            *view = operand.as_dtype(role.dtype(stored));
        }
        let compute = |inputs: &[Expr], _: &[Expr]| formula.of(inputs);
        // These hand a NaN on, and change at most its sign.
        let keeps_nans = matches!(op, Op::neg | Op::abs | Op::sign);
        let recipe =
            Recipe { keeps_nans, ..self.built_in(BuiltIn::Operation, op as i64, &compute) };
        self.each_element(Queue::MAIN, recipe, &views[..operands.len()])
    }

    pub fn map(&'static self, map: &Map, operands: &[View], words: &[u64]) -> Result<()> {
        assert!(map.is_plain() && operands.len() == 1 + map.operands.len());
        assert!(words.len() == map.scalars.len());
        let compute = |inputs: &[Expr], scalars: &[Expr]| {
            let given = inputs.iter().chain(scalars).zip(&map.last().function.parameters);
            let arguments = given.map(|(value, parameter)| value.cast(&parameter.ty));
            Expr::call(&map.last().function, arguments.collect::<Result<_>>()?)
        };
        let scalars: Vec<Type> = map.scalars.iter().map(|scalar| scalar.ty.clone()).collect();
        let recipe = Recipe {
            variants: &map.variants,
            id: [identity(self.device), 0],
            scalars: &scalars,
            words,
            compute: &compute,
            may_fault: map.may_fault,
            keeps_nans: true,
        };
        self.each_element(Queue::MAIN, recipe, operands)
    }
}
