//! The one record of pending and failed work, by byte span.
//!
//! Work on the host holds a [`Ticket`], and is ready when no conflicting span has an earlier one.
//! A GPU runs its kernels in order, so each is recorded with a [`Fence`] that the GPU will pass.
//! A [`Wait`] outlasts both kinds.
//!
//! Work *ahead* of a ticket is earlier, and work *behind* it is later. When work fails, the spans
//! that it was to write are *lost*: waiting on them is an error, until their memory is given back
//! or their file is no longer in use.

mod bell;
mod book;
mod fences;
mod global;
mod shared;
mod span;
mod span_set;
mod wait;

pub use fences::{Fence, Timeline, Touch};
pub use global::LEDGER;
pub use shared::Ledger;
pub use span::{Account, Span, Ticket};
pub use wait::{GpuWait, Progress, Wait};
