//! Triple-buffered passes over the rows of arrays.
//!
//! Chunk k of an array lives in buffer k mod 3. While the team works on chunk k, chunk k + 1 is
//! being fetched and chunk k - 1 written back. Every transfer is pending work on its buffer, so the
//! ledger itself keeps a buffer from being reused before its last transfer has ended.
//!
//! The *team* is the callers that work on a pass together. Each *member* gets a *share* of each
//! chunk's rows, and member 0, the *driver*, also starts the transfers.

mod barrier;
mod pass;
mod plan;
mod team;

pub use pass::{Kind, Pass};
pub use team::begin;
