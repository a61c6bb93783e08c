//! What a caller lends to this crate.

use nx_array_core::{Result, View};
use nx_array_loops::Context;
use nx_array_memory::ledger::Span;

/// Returns once the work that is pending on a span has ended.
pub(crate) type Wait<'a> = &'a dyn Fn(Span) -> Result<()>;

/// What loading a file needs.
#[derive(Clone, Copy)]
pub struct Loader<'a> {
    pub context: Context<'a>,
    pub wait: Wait<'a>,
}

/// Copies the second view to the first, whatever devices they are on.
pub type Transfer = fn(View, View) -> Result<()>;
