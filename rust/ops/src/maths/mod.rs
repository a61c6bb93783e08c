//! Elementary functions, from primitives that round alike on every processor.
//!
//! Each is written once for `f32` and `f64`. It reduces its argument to a short interval and
//! evaluates a polynomial there. None branches or reads a table by its argument, so loops over them
//! vectorise. `derive_coefficients.py` derives the numbers, and `docs/maths.md` lists the errors.

mod coefficients;
mod cube_root;
mod error_function;
mod exponential;
mod float_parts;
mod hyperbolic;
mod inverse_trigonometric;
mod logarithm;
mod power;
mod quarter_turns;
mod table;
mod trigonometric;

pub use cube_root::cbrt;
pub use error_function::{erf, gelu};
pub use exponential::{exp, exp_of_negative, exp2, expm1, sigmoid, silu};
pub use float_parts::{is_finite, with_sign_of};
pub use hyperbolic::{cosh, sinh, tanh};
pub use inverse_trigonometric::{acos, asin, atan2};
pub use logarithm::{Octaves, is_abnormal, log, log_of_any, log1p, log2, log10};
pub use power::pow;
pub use quarter_turns::{QuarterTurns, is_huge};
pub use trigonometric::{cos, sin, tan};
