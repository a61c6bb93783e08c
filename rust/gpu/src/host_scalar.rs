//! A host array of rank 0 that is an input of a GPU's kernel. It travels in the launch's words.

use nx_array_core::element::Scalar;
use nx_array_core::view::load;
use nx_array_core::{AnyElement, Dtype, Kind, Result, View, with_scalar};
use nx_array_kernel::ir::{Expr, Type};

/// The types of its words, which hold it exactly.
pub(crate) fn types(dtype: Dtype) -> Vec<Type> {
    let whole = match dtype.kind() {
        Kind::Float if dtype.bits() < 64 => Dtype::Float32,
        Kind::Float | Kind::Complex => dtype,
        _ => Dtype::Int64,
    };
    Type::Scalar(whole).members(0).unwrap_or(vec![Type::Scalar(whole)])
}

pub(crate) fn push_words(scalar: &View, words: &mut Vec<u64>) {
    assert!(scalar.is_on_host() && scalar.shape().is_empty());
    let dtype = scalar.dtype();
    with_scalar!(dtype, T => {
        // SAFETY: it is the view's one element, on the host.
        let element: T = unsafe { load(scalar.base(), scalar.offset()) };
        match dtype.kind() {
            Kind::Complex => {
                let bits = AnyElement::of(element).bits;
                words.extend([bits as u64, (bits >> (dtype.bits() / 2)) as u64]);
            }
            Kind::Float if dtype.bits() < 64 => {
                words.push(element.convert::<f32>().to_bits().into());
            }
            Kind::Float => words.push(element.convert::<f64>().to_bits()),
            _ => words.push(element.convert::<i64>() as u64),
        }
    });
}

/// Its value, from the parameters that have its [`types`].
pub(crate) fn value(dtype: Dtype, parameters: &[Expr]) -> Result<Expr> {
    match parameters {
        [whole] => whole.cast(&Type::Scalar(dtype)),
        parts => Expr::make(&Type::Scalar(dtype), 0, parts.to_vec()),
    }
}
