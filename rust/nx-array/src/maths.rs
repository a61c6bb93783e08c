//! The library's maths, for one number. Each function gives the bits that OCaml's `Ops` does, on
//! every processor, and vectorises where the standard library's would not.
//!
//! That holds only in code that is inlined into one of this crate's loops, since only those are
//! compiled for the processor at hand. Elsewhere these are several times slower than the standard
//! library's. So mark the closure, or use [`slices`](crate::slices), which needs no such care.
//!
//! ```no_run
//! use nx_array::{In, Out, maths};
//!
//! nx_array::kernel! {
//!     fn my_swiglu(y: Out<f32>, gate: In<f32>, up: In<f32>) {
//!         y.zip((&gate, &up), #[inline(always)] |(gate, up)| maths::silu(gate) * up)
//!     }
//! }
//! # fn main() {}
//! ```

use crate::Element;
use nx_array_ops::elementwise::{self, Definition};
use nx_array_ops::native::Native;
use nx_array_ops::number::Maths;

/// `f32` or `f64`. It has the arithmetic operators; its other supertraits are not stable.
pub trait Float: Element + PartialOrd + Maths + Native<Stored = Self> {}
impl Float for f32 {}
impl Float for f64 {}

/// Calls a macro with the name and the description of each function of one argument.
macro_rules! for_each_function {
    ($define:ident) => {
        $define! {
            exp "`e^x`" exp2 "`2^x`" expm1 "`e^x - 1`"
            log "The natural logarithm" log2 "The logarithm in base 2"
            log10 "The logarithm in base 10" log1p "`log(1 + x)`"
            sin "The sine" cos "The cosine" tan "The tangent"
            asin "The inverse sine" acos "The inverse cosine" atan "The inverse tangent"
            sinh "The hyperbolic sine" cosh "The hyperbolic cosine" tanh "The hyperbolic tangent"
            erf "The error function" sigmoid "`1 / (1 + e^-x)`" silu "`x sigmoid(x)`"
            gelu "`x (1 + erf(x / sqrt 2)) / 2`"
        }
    };
}
pub(crate) use for_each_function;

#[inline(always)]
fn of_any<D: Definition<T>, T: Float>(inputs: D::Inputs) -> D::Output {
    if D::is_rare(inputs) { D::apply_rare(inputs) } else { D::apply(inputs) }
}

macro_rules! define {
    ($($name:ident $doc:literal)*) => {$(
        #[doc = concat!($doc, ".")]
        #[inline(always)]
        pub fn $name<T: Float>(x: T) -> T {
            of_any::<elementwise::$name, T>((x,))
        }
    )*};
}
for_each_function!(define);

/// `x^y`.
#[inline(always)]
pub fn pow<T: Float>(x: T, y: T) -> T {
    of_any::<elementwise::pow, T>((x, y))
}

/// The angle of the point `(x, y)`.
#[inline(always)]
pub fn atan2<T: Float>(y: T, x: T) -> T {
    of_any::<elementwise::atan2, T>((y, x))
}
