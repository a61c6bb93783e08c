//! Indices as `Σ cᵢ·aᵢ + c₀`.
//!
//! An *atom* aᵢ is a loop variable, or a piece that varies by thread. A coefficient is a polynomial
//! of things that are the same for every thread and iteration. Atoms are equal when their trees
//! are, so this decides nothing deeper: `t / n * n + t % n` is not `t`.
//!
//! A form is exact, and the expression is that value wrapped to 32 bits.

mod form;
mod layouts;
mod lets;
mod polynomial;

pub(crate) use form::Variation;
pub use form::{Form, Obstacle, WHY_NO_FORMS, WhyNoForm};
pub(crate) use lets::{Lets, is_opaque};
pub use polynomial::Polynomial;
