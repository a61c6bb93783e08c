//! From a program to source text. Emitting is a pure function of its arguments.

mod c_entry;
mod dialect;
mod emitter;
mod expressions;
mod functions;
mod gpu_entry;
mod interior;
mod memory;
mod prelude;
mod resumable;
mod scalars;
mod source;
mod statements;
mod text;
mod whole;

pub use dialect::{DIALECTS, Dialect};
pub use source::{Binding, Checks, Source};
pub use whole::{kernel, run_of_elements};
