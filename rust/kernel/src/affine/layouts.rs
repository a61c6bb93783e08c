//! Converting between a form and a layout, whose strides are its coefficients.

use super::form::Form;
use super::polynomial::Polynomial;
use crate::interval::{Interval, interval};
use crate::ir::{Expr, I32};
use nx_array_core::{Layout, LayoutBuf, Result, invalid, require};

impl Form {
    /// The layout with one axis for each of `axes`, an atom and its extent, in that order.
    pub fn to_layout(&self, axes: &[(Expr, i64)], uniforms: &[(Expr, i64)]) -> Result<LayoutBuf> {
        for (k, (atom, _)) in axes.iter().enumerate().take(nx_array_core::MAX_RANK + 1) {
            require!(
                axes[..k].iter().all(|(earlier, _)| earlier != atom),
                "atom {atom} is two axes"
            );
        }
        if let Some(atom) =
            self.terms().keys().find(|atom| axes.iter().all(|(axis, _)| axis != *atom))
        {
            return Err(invalid!("atom {atom} has no extent"));
        }
        let given = |expr: &Expr| {
            uniforms.iter().find(|(uniform, _)| uniform == expr).map(|&(_, value)| value)
        };
        let known = |expr: &Expr| {
            given(expr)
                .and_then(|value| i32::try_from(value).ok())
                .map(|value| Interval::point(value.into()))
        };
        let value = |polynomial: &Polynomial| {
            let value = polynomial
                .evaluate(&|factor| given(factor).or_else(|| interval(factor, &known).as_point()));
            value.ok_or_else(|| match polynomial.to_expr(&I32) {
                Ok(shown) => invalid!("{shown} overflows, or has a uniform with no value"),
                Err(error) => error,
            })
        };
        let axes = axes.iter().map(|(atom, extent)| Ok((*extent, value(&self.coefficient(atom))?)));
        LayoutBuf::of_axes(value(self.constant())?, axes.collect::<Result<Vec<_>>>()?)
    }

    /// The positions of `layout`, with one of `atoms` for each axis.
    pub fn of_layout(layout: &Layout, atoms: &[Expr]) -> Result<Form> {
        require!(
            atoms.len() == layout.rank(),
            "{} atoms do not fit rank {}",
            atoms.len(),
            layout.rank()
        );
        let terms = atoms
            .iter()
            .cloned()
            .zip(layout.strides().iter().map(|&stride| Polynomial::constant(stride)));
        Ok(Form::of_terms(terms, Polynomial::constant(layout.offset()))
            .expect("strides are below 2^53"))
    }
}
