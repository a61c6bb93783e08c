//! A memory: one allocation, mapped range or opened range, and the claims on it.

mod claims;
mod lending;
mod state;

pub use claims::{Backing, Claim, Memory, Pin};
pub use lending::Exclusive;
