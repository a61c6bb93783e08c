//! The intrinsics that are the library's own maths, as entries of the prelude.
//!
//! A few have a slow way for rare arguments. A *hasty* thread never takes it, and only notes that
//! it should have: see `c_loops.rs`.

use super::dialect::Dialect;
use super::emitter::Emitter;
use super::source::Checks;
use crate::formula::{Formula, Step, is_exact};
use crate::ir::{Expr, Type, Var};
use crate::program::Program;
use nx_array_core::Dtype;

/// With more uses than this, inlining them all would take a compiler too long.
const MOST_INLINED: usize = 32;

fn uses(program: &Program) -> usize {
    program.features.intrinsics.iter().filter(|it| !is_exact(it.0)).map(|it| it.1).sum()
}

/// Whether some intrinsic has rare arguments, and is inlined.
pub(super) fn has_rare_cases(program: &Program) -> bool {
    let has_one = |name: &&str| {
        Formula::of_intrinsic(name, Dtype::Float32).is_some_and(|it| it.0.rare.is_some())
    };
    uses(program) <= MOST_INLINED && program.features.intrinsics.keys().any(has_one)
}

/// The definition of what these functions are declared with. A loop vectorises only if they are
/// inlined into it.
pub(super) fn qualifier(program: &Program, dialect: Dialect) -> String {
    let qualifier = match (uses(program), dialect) {
        (0, _) => return String::new(),
        (..=MOST_INLINED, Dialect::C) => "NX_FN __attribute__((always_inline))",
        (_, Dialect::C) => "static __attribute__((noinline))",
        (..=MOST_INLINED, _) | (_, Dialect::Metal) => "NX_FN",
        (_, Dialect::Cuda) => "static __device__ __noinline__",
    };
    format!("#define NX_MATHS {qualifier}\n\n")
}

fn function(name: &str, step: Step, parameters: &[Var], dialect: Dialect) -> Option<String> {
    let inputs: Vec<Expr> = parameters.iter().map(Expr::from).collect();
    let program = Program::new(name, parameters, &step.alone(&inputs).ok()?).ok()?;
    let mut emitter = Emitter::new(&program, dialect, Checks::Private);
    let vars: Vec<&Var> = program.parameters.iter().collect();
    emitter.define(("NX_MATHS", name), &vars, &program.body).ok()?;
    Some(emitter.lines.join("\n"))
}

/// The text of a function such as `nx_exp_f32`.
pub(super) fn entry(name: &str, dialect: Dialect) -> Option<String> {
    let (intrinsic, ty) = name.strip_prefix("nx_")?.split_once('_')?;
    let dtype = [("f32", Dtype::Float32), ("f64", Dtype::Float64)].iter().find(|it| it.0 == ty)?.1;
    let (Formula { usual, rare }, inputs) = Formula::of_intrinsic(intrinsic, dtype)?;
    let parameters: Vec<Var> = (0..inputs).map(|_| Var::named("x", Type::Scalar(dtype))).collect();
    let function = |name: &str, step| function(name, step, &parameters, dialect);
    let Some([is_rare, rare]) = rare else { return function(name, usual) };
    let parts = [("usual", usual), ("is_rare", is_rare), ("rare", rare)]
        .map(|(part, step)| function(&format!("{name}_{part}"), step));
    Some(format!(
        "{}\nNX_MATHS {ty} {name}({}nx_thread *nx, {ty} x) {{\n  \
           const bool is_rare = {name}_is_rare(nx, x);\n  \
           nx->met_rare |= is_rare;\n  \
           return is_rare && !nx->is_hasty ? {name}_rare(nx, x) : {name}_usual(nx, x);\n}}",
        parts.into_iter().collect::<Option<Vec<_>>>()?.join("\n"),
        dialect.address_space(crate::ir::Space::Private { len: 1 }),
    ))
}
