//! What each operation means, written once for every device.
//!
//! A definition is generic over the traits of [`number`]. At `f32` it is the body of one of the
//! host's loops. At a type that records what is done to it, it is the source of a GPU's kernel.
//!
//! This crate has no statics, and is **unstable**. Kernel authors depend on `nx-array`.

pub mod atomic;
mod catalogue;
mod complex;
pub mod elementwise;
pub mod family;
pub mod fold;
pub mod indexing;
pub mod maths;
pub mod native;
pub mod number;
pub mod order;
pub mod product;
pub mod progression;
pub mod reduced_axes;
pub mod reduction;
pub mod row_kernel;
pub mod scan;
mod typing;

pub use elementwise::Op;
pub use reduction::Reduction;
pub use row_kernel::RowKernel;
pub use scan::Scan;
pub use typing::{Role, Typing, computed_as};
