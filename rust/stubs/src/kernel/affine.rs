//! Affine forms.

use nx_array_core::{Layout, LayoutBuf, invalid};
use nx_array_kernel::affine::{Form, Polynomial, WhyNoForm};
use nx_array_kernel::ir::{Expr, I32};

externals! {
    fn nx_ml_polynomial_constant(rt, value: i64) as "Affine.Polynomial.constant" -> Polynomial {
        Polynomial::constant(value)
    }

    /// `None` also if an OCaml `int` cannot hold it.
    fn nx_ml_polynomial_value(rt, polynomial: &Polynomial)
        as "Affine.Polynomial.to_int" -> Option<i64> {
        polynomial.as_constant().filter(|value| value.checked_mul(2).is_some())
    }

    fn nx_ml_polynomial_equal(rt, a: &Polynomial, b: &Polynomial)
        as "Affine.Polynomial.equal" -> bool {
        a == b
    }

    fn nx_ml_polynomial_mul(rt, a: &Polynomial, b: &Polynomial)
        as "Affine.Polynomial.mul" -> Polynomial {
        let too_large = || invalid!("the product overflows, or has too many terms or factors");
        a.times(b).ok_or_else(too_large)?
    }

    fn nx_ml_polynomial_div(rt, a: &Polynomial, b: &Polynomial)
        as "Affine.Polynomial.div" -> Option<Polynomial> {
        a.divided_by(b)
    }

    fn nx_ml_polynomial_to_expr(rt, polynomial: &Polynomial)
        as "Affine.Polynomial.to_expr" -> Expr {
        polynomial.to_expr(&I32)?
    }

    /// The form, or else the fault and the part that has it.
    fn nx_ml_form_of_expr(rt, uniform: Vec<Expr>, atoms: Vec<Expr>, index: &Expr)
        as "Affine.of_expr" -> (Option<Form>, Option<(WhyNoForm, Expr)>) {
        match Form::over(index, &uniform, &atoms)? {
            Ok(form) => (Some(form), None),
            Err(obstacle) => (None, Some(obstacle)),
        }
    }

    fn nx_ml_form_of_terms(rt, terms: Vec<(Expr, Polynomial)>, constant: Polynomial)
        as "Affine.of_terms" -> Form {
        Form::of_terms(terms, constant).ok_or_else(|| invalid!("a coefficient overflows"))?
    }

    fn nx_ml_form_atoms(rt, form: &Form) as "Affine.atoms" -> Vec<Expr> {
        form.terms().keys().cloned().collect()
    }

    fn nx_ml_form_coefficient(rt, form: &Form, atom: &Expr) as "Affine.coefficient" -> Polynomial {
        form.coefficient(atom)
    }

    fn nx_ml_form_constant(rt, form: &Form) as "Affine.constant" -> Polynomial {
        form.constant().clone()
    }

    fn nx_ml_form_without(rt, atoms: Vec<Expr>, form: &Form) as "Affine.without" -> Form {
        form.without(&atoms)
    }

    fn nx_ml_form_equal(rt, a: &Form, b: &Form) as "Affine.equal" -> bool {
        a == b
    }

    fn nx_ml_form_to_expr(rt, form: &Form) as "Affine.to_expr" -> Expr {
        form.to_expr(&I32)?
    }

    fn nx_ml_form_to_layout(rt, uniforms: Vec<(Expr, i64)>, axes: Vec<(Expr, i64)>, form: &Form)
        as "Affine.to_layout" -> LayoutBuf {
        form.to_layout(&axes, &uniforms)?
    }

    fn nx_ml_form_of_layout(rt, atoms: Vec<Expr>, layout: &Layout) as "Affine.of_layout" -> Form {
        Form::of_layout(layout, &atoms)?
    }
}
