//! From a program to source text. Emitting is a pure function of its arguments.

mod c_edges;
mod c_entry;
mod c_loops;
mod declarations;
mod dialect;
mod emitter;
mod expressions;
mod functions;
mod gpu_entry;
mod maths;
mod memory;
mod pieces;
mod prelude;
mod resumable;
mod scalars;
mod source;
mod statements;
mod text;
mod whole;

pub use dialect::{DIALECTS, Dialect};
pub use source::{Binding, Checks, Source, Variant};
pub use whole::kernel;
