//! What every walk needs in order to write its kernel. Operand 0 is the output.

use crate::parameters::Parameters;
use nx_array_core::{Dtype, Result};
use nx_array_kernel::body::{Body, Sure};
use nx_array_kernel::ir::Expr;

/// What one element of the output is, given the inputs' as they are stored, and the scalars.
pub(crate) type Compute<'a> = dyn Fn(&[Expr], &[Expr]) -> Result<Expr> + 'a;

pub(super) struct Generator<'a> {
    pub parameters: Parameters,
    pub dtypes: &'a [Dtype],
    pub arrays: Vec<Expr>,
    pub scalars: Vec<Expr>,
    pub compute: &'a Compute<'a>,
}

impl Generator<'_> {
    pub(super) fn load(&self, body: &mut Body, k: usize, position: &Expr) -> Expr {
        body.bind("x", self.arrays[k].at(position).sure())
    }

    pub(super) fn store(&self, body: &mut Body, position: &Expr, inputs: &[Expr]) -> Result<()> {
        body.run(self.arrays[0].at(position)?.assign(&(self.compute)(inputs, &self.scalars)?)?);
        Ok(())
    }
}
